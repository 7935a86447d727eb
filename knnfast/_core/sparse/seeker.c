#include "sparse/seeker.h"

// Covers the rounding of key_at.
#define KEY_SLACK 0x1p-40
// Covers the rounding of a float32 sum of up to MOST_SCREENED_ENTRIES terms.
#define ROUNDED_SUM 1.125

void tighten(Seeker *seeker, const Inverted *index, double bound) {
  if (bound < seeker->bound) {
    seeker->bound = bound;
    seeker->hurdle = hurdle_for(index, &seeker->gauge, bound);
  }
}

static void tighten_to_collector(Seeker *seeker, const Inverted *index) {
  double key = key_at(index, &seeker->gauge, seeker->collector.bound);
  tighten(seeker, index, key * (key < 0 ? 1 - KEY_SLACK : 1 + KEY_SLACK));
}

// Returns the most by which the column's rounding changes an overlap.
static double add_common(Seeker *seeker, Screen screen, const Common *column, float weight) {
  bool is_bytes = column->step != 0, is_product = screen != BY_MINIMA && screen != BY_UNSHARED;
  seeker->common[is_bytes][seeker->common_count[is_bytes]++] = (CommonColumn){
      column->values, is_bytes && is_product ? weight * column->step : weight, column->step};
  double own = fabsf(weight), largest = (double)column->largest + column->error;
  seeker->reach += ROUNDED_SUM * (is_product ? own * largest : own + largest);
  return ROUNDED_SUM * column->error * (is_product ? own : 2);
}

// Returns the error of the common columns.
static double find_columns(Seeker *seeker, const Inverted *index, const Entries *scaled) {
  bool is_positive = index->is_positive;
  double error = seeker->reach = 0;
  seeker->listed_count = seeker->common_count[0] = seeker->common_count[1] = 0;
  for (size_t i = 0; i < scaled->count; i++) {
    int32_t list = list_of(index, scaled->columns[i]);
    if (list < 0 || index->starts[list] == index->starts[list + 1])
      continue;
    const Posting *first = index->postings + index->starts[list];
    const Posting *end = index->postings + index->starts[list + 1];
    float weight = as_stored(scaled->values[i]) * (index->screen == BY_SQUARES ? 2 : 1);
    is_positive &= weight > 0;
    if (first->row >= 0)
      seeker->listed[seeker->listed_count++] = (ListedColumn){first, end, weight};
    else
      error += add_common(seeker, index->screen, index->common + (-1 - first->row), weight);
  }
  // Overlaps start at -0, and no sum of other terms comes back to that. A common column adds +0 to
  // the rows that lack it, which tells as much if no terms can cancel.
  is_positive |= index->screen == BY_SETS || index->screen == BY_UNSHARED;
  seeker->apart = word_of(has_common_columns(seeker) && is_positive ? 0.0f : -0.0f);
  return error;
}

bool aim(Seeker *seeker, Workspace *space, Sought sought) {
  const Inverted *index = space->index;
  const Entries *query = &seeker->query;
  if (index->screen == NO_SCREEN || query->count > MOST_SCREENED_ENTRIES)
    return false;
  Entries scaled = {space->ruler.a, query->columns, query->count};
  bool is_whole = index->is_whole;
  for (size_t i = 0; i < query->count; i++) {
    scaled.values[i] = query->values[i];
    is_whole = is_whole && is_whole_number(query->values[i]);
  }
  double size = scale_entries(index, &scaled);
  if (!(size <= LARGEST_SCREENED_SIZE))
    return false;
  double error = find_columns(seeker, index, &scaled);
  seeker->sought = sought;
  seeker->count = 0;
  if (sought == ALL_ROWS) {
    seeker->gauge = gauge_for(index, query->count, size, is_whole && error == 0);
    seeker->gauge.base_error += error;
    seeker->bound = INFINITY;
    seeker->hurdle = hurdle_for(index, &seeker->gauge, INFINITY);
    tighten_to_collector(seeker, index);
  }
  return true;
}

static void drop_beyond_the_kth(Seeker *seeker, Workspace *space) {
  size_t count = seeker->count, wanted = seeker->collector.wanted, kept = 0;
  Prospect *prospects = seeker->prospects;
  if (seeker->collector.request->goal != NEAREST || count <= wanted)
    return;
  for (size_t i = 0; i < count; i++)
    space->words[i] = ordered(word_of(prospects[i].high));
  float kth = float_of(ordered(select_word(space->words, count, wanted - 1, space->words)));
  for (size_t i = 0; i < count; i++) {
    Prospect prospect = prospects[i];
    prospects[kept] = prospect;
    kept += prospect.low <= kth;
  }
  seeker->count = kept;
  // Rows come in order, so a later one with the very same sum would lose the tie.
  tighten(seeker, space->index, kth - (seeker->gauge.is_exact ? seeker->gauge.unit / 2 : 0));
}

// Whether every row apart is at the same distance.
INLINE bool ties_when_apart(const Seeker *seeker, const Inverted *index) {
  Screen screen = index->screen;
  return screen == BY_ANGLES || screen == BY_PRODUCTS || (screen == BY_SETS && seeker->query.count);
}

static double measured(Seeker *seeker, Workspace *space, size_t row) {
  read_entries(&space->index->rows, row, space->index->metric.directions, &space->row);
  return distance_between(&space->ruler, &seeker->query, &space->row);
}

static double distance_of(Seeker *seeker, Workspace *space, const Prospect *prospect) {
  const Inverted *index = space->index;
  if (index->screen == BY_SETS)
    return jaccard_of(seeker, index, prospect->row, prospect->overlap);
  if (seeker->gauge.is_exact)
    return root_of(&index->metric, prospect->low / seeker->gauge.unit);
  if (is_apart(seeker, prospect->overlap) && ties_when_apart(seeker, index))
    return index->screen == BY_ANGLES ? 1 : 0;
  return measured(seeker, space, (size_t)prospect->row);
}

// Up to a block of distances, on their way to a collector.
typedef struct {
  double distances[BLOCK];
  int32_t rows[BLOCK];
  size_t count;
} Offer;

static void make_offer(Offer *offer, Collector *collector) {
  vi rows = vi_load(offer->rows);
  collector_offer(collector, load_block_values(offer->distances), rows, rows,
                  first_lanes(offer->count));
  offer->count = 0;
}

INLINE void add_to_offer(Offer *offer, Collector *collector, double distance, int32_t row) {
  offer->distances[offer->count] = distance;
  offer->rows[offer->count++] = row;
  if (offer->count == BLOCK)
    make_offer(offer, collector);
}

// The key below which a row is surely within the radius, if its distance is not asked for.
static double sure_key(const Seeker *seeker, const Inverted *index) {
  const Request *request = seeker->collector.request;
  if (request->goal == NEAREST || (request->goal == WITHIN && request->list->order != ROWS_ALONE))
    return -INFINITY;
  double key = key_at(index, &seeker->gauge, seeker->collector.radius);
  return key * (key < 0 ? 1 + KEY_SLACK : 1 - KEY_SLACK);
}

static void prefetch_prospects(const Seeker *seeker, const SparseRows *rows, double sure) {
  size_t size = dtype_size(rows->dtype);
  for (size_t i = 0; i < seeker->count; i++) {
    size_t row = (size_t)seeker->prospects[i].row, first = (size_t)rows->offsets[row];
    size_t count = LESSER(entry_count(rows, row), 4 * BLOCK);
    if (count && seeker->prospects[i].high >= sure) {
      prefetch_bytes(rows->columns + first, count * sizeof *rows->columns);
      prefetch_bytes((const char *)rows->values + first * size, count * size);
    }
  }
}

void measure_prospects(Seeker *seeker, Workspace *space) {
  const Inverted *index = space->index;
  Collector *collector = &seeker->collector;
  drop_beyond_the_kth(seeker, space);
  double sure = sure_key(seeker, index);
  if (!seeker->gauge.is_exact && index->screen != BY_SETS)
    prefetch_prospects(seeker, &index->rows, sure);
  Offer offer = {.count = 0};
  for (size_t i = 0; i < seeker->count; i++) {
    const Prospect *each = seeker->prospects + i;
    double distance = each->high < sure ? collector->radius : distance_of(seeker, space, each);
    add_to_offer(&offer, collector, distance, each->row);
  }
  make_offer(&offer, collector);
  seeker->count = 0;
  tighten_to_collector(seeker, index);
}

static void leave_rows_apart(Seeker *seeker) {
  size_t kept = 0;
  for (size_t i = 0; i < seeker->count; i++)
    if (!is_apart(seeker, seeker->prospects[i].overlap))
      seeker->prospects[kept++] = seeker->prospects[i];
  if (kept < seeker->count)
    seeker->sought = OVERLAPPING_ROWS;
  seeker->count = kept;
}

void cut_prospects(Seeker *seeker, Workspace *space) {
  size_t few = (space->limit + seeker->collector.wanted) / 2;
  bool is_nearest = seeker->collector.request->goal == NEAREST;
  if (seeker->sought == ROWS_APART && ties_when_apart(seeker, space->index)) {
    seeker->sought = NO_ROWS; // these are more than k, and the rest would lose to them
    return;
  }
  drop_beyond_the_kth(seeker, space);
  // Until the collector has had an offer, no row apart can be offered twice.
  bool may_leave = is_nearest && !seeker->gauge.is_exact && !seeker->has_offered;
  if (seeker->count > few && seeker->sought == ALL_ROWS && may_leave)
    leave_rows_apart(seeker);
  if (seeker->count > few) {
    measure_prospects(seeker, space);
    seeker->has_offered = true;
  }
}

INLINE double value_in_column(const SparseRows *rows, size_t row, int32_t column) {
  size_t count = entry_count(rows, row), at = (size_t)rows->offsets[row];
  if (!count)
    return 0;
  at += last_at_most(rows->columns + at, count, column);
  return rows->columns[at] == column ? value_at(rows->values, rows->dtype, at) : 0;
}

// Whether the gap at one of the query's entries rules a row out under Chebyshev. Rows come in
// order, so it would lose a tie.
INLINE bool has_wide_gap(const Seeker *seeker, const Inverted *index, size_t row, size_t entry) {
  const Collector *collector = &seeker->collector;
  double value = value_in_column(&index->rows, row, seeker->query.columns[entry]);
  double gap = fabs(seeker->query.values[entry] - value);
  return gap > collector->bound || (collector->careful && gap >= collector->kth_distance);
}

void measure_every_row(Seeker *seeker, Workspace *space) {
  Collector *collector = &seeker->collector;
  const Entries *query = &seeker->query;
  size_t largest = 0;
  for (size_t i = 1; i < query->count; i++)
    largest = fabs(query->values[i]) > fabs(query->values[largest]) ? i : largest;
  bool is_chebyshev = space->index->metric.power == LARGEST;
  Offer offer = {.count = 0};
  for (size_t first = 0, count = space->index->rows.count; first < count; first += BLOCK) {
    Lanes lanes = admitted(collector, vi_count_from((int32_t)first), first_lanes(count - first));
    for (; lanes; lanes &= lanes - 1) {
      size_t row = first + (size_t)lowest_bit(lanes);
      if (!is_chebyshev || !has_wide_gap(seeker, space->index, row, largest))
        add_to_offer(&offer, collector, measured(seeker, space, row), (int32_t)row);
    }
  }
  make_offer(&offer, collector);
}
