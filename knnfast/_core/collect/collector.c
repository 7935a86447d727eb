#include "collect/collector.h"

// Room past the limit: for the block that reaches it, and for vectors that overhang that block.
enum { HEADROOM = 3 * BLOCK };
// How many doubtful points COUNT and WITHIN put by before they settle them.
enum { SETTLE_EVERY = 256 };

INLINE bool is_as_given(const Collector *collector) {
  return collector->request->metric.root == AS_GIVEN;
}

void collector_open(Collector *collector, const Request *request, const Points *data) {
  bool hides_own_row = request->skip == SKIP_OWN_ROW && request->metric.root == AS_GIVEN;
  *collector = (Collector){
      .request = request,
      .data = data,
      .margin = margin_for(&request->metric, data->dims),
      .filtered = request->mask || request->skip == SKIP_UP_TO_OWN_ROW || hides_own_row,
      .hides_own_row = hides_own_row,
      .wanted = request->k + (request->skip == SKIP_OWN_ROW && !hides_own_row),
  };
}

void collector_close(Collector *collector) { free(collector->keys); }

// How many candidates come between cuts. Cutting often tightens the bound, and cutting in
// proportion to k keeps the work linear.
INLINE size_t cut_interval(const Collector *collector) { return collector->wanted / 2 + 1; }

// A cut that leaves more than this has met ties.
INLINE size_t most_after_cut(const Collector *collector) {
  return collector->wanted + collector->wanted / 4 + 8;
}

INLINE size_t highest_limit(const Collector *collector) {
  return most_after_cut(collector) + cut_interval(collector) + MOST_SURPLUS;
}

// Keeps the candidates. The pages of the spare pairs are touched only if they are used.
static bool reserve(Collector *collector, size_t limit) {
  if (limit + HEADROOM <= collector->capacity)
    return true;
  size_t capacity = round_up(limit + HEADROOM, BLOCK);
  double *keys = malloc(capacity * (2 * sizeof(double) + 3 * sizeof(int32_t)));
  if (!keys)
    return false;
  Pairs spare = {(int64_t *)(keys + capacity), (int32_t *)(keys + 2 * capacity)};
  int32_t *ids = spare.rows + capacity;
  if (collector->count) {
    memcpy(keys, collector->keys, collector->count * sizeof *keys);
    memcpy(ids, collector->ids, collector->count * sizeof *ids);
  }
  free(collector->keys);
  collector->keys = keys;
  collector->spare = spare;
  collector->ids = ids;
  collector->words = ids + capacity;
  collector->capacity = capacity;
  return true;
}

// Tightens the bound to admit no more than the points within `distance`, and returns their sum.
static double bound_to_distance(Collector *collector, double distance) {
  const Metric *metric = &collector->request->metric;
  const Margin *margin = &collector->margin;
  double sum = sum_at_distance(metric, margin, distance);
  double bound = bound_above(margin, sum);
  collector->bound = LESSER(collector->bound, bound);
  collector->out_of_range = distance > 0 && is_out_of_range(metric, margin, sum);
  return sum;
}

static void restart(Collector *collector) {
  Goal goal = collector->request->goal;
  collector->count = collector->settled = collector->tally = 0;
  collector->limit = goal == NEAREST ? collector->wanted : SETTLE_EVERY;
  collector->careful = collector->out_of_range = false;
  collector->bound = collector->sure_bound = INFINITY;
  collector->status = SUCCESS;
  if (collector->radius < 0 && !is_as_given(collector)) {
    collector->bound = collector->sure_bound = -1;
  } else if (collector->radius < INFINITY) {
    double sum = bound_to_distance(collector, collector->radius);
    if (goal == COUNT)
      collector->sure_bound = bound_below(&collector->margin, sum);
  }
}

Status collector_begin(Collector *collector, const double *query, size_t slot) {
  const Request *request = collector->request;
  if (RARELY(collector->margin.fidelity == LOWER_BOUNDS))
    collector->margin = margin_for(&request->metric, collector->data->dims);
  if (!is_as_given(collector) && RARELY(!are_finite(query, collector->data->dims)))
    return INPUT_CHANGED;
  collector->query = query;
  collector->slot = slot;
  collector->radius = request->radii[slot * request->radius_step];
  restart(collector);
  size_t limit = request->goal == NEAREST ? highest_limit(collector) : collector->limit;
  return reserve(collector, limit) ? SUCCESS : OUT_OF_MEMORY;
}

void collector_use_largest_gap(Collector *collector) {
  collector->margin = margin_by_largest_gap(&collector->request->metric);
  restart(collector);
}

// Drops the candidates from `start` on whose key is above `limit`.
INLINE void keep_at_most(Collector *collector, size_t start, double limit) {
  size_t count = collector->count;
  collector->count = start;
  for (size_t i = start; i < count; i += BLOCK) {
    BlockValues keys = load_block_values(collector->keys + i);
    Lanes kept = at_most(keys, limit) & first_lanes(count - i);
    collector_append(collector, keys, vi_load(collector->ids + i), kept);
  }
}

// Turns the waiting sums into distances, and drops those beyond the radius.
static void settle(Collector *collector) {
  const Metric *metric = &collector->request->metric;
  const Points *data = collector->data;
  size_t start = collector->settled, count = collector->count;
  double *keys = collector->keys;
  int32_t *ids = collector->ids;
  if (!is_as_given(collector))
    sums_to_distances(metric, &collector->margin, data, collector->query, keys + start, ids + start,
                      count - start);
  if (collector->radius < INFINITY)
    keep_at_most(collector, start, collector->radius);
  count = collector->settled = collector->count;
  if (data->rows)
    for (size_t i = start; i < count; i++)
      ids[i] = data->rows[ids[i]];
}

// Gives negative keys the order of integers, and undoes that when called again.
static void flip_negative_keys(Collector *collector) {
  int64_t *keys = (int64_t *)collector->keys;
  for (size_t i = 0, count = collector->count; i < count; i++)
    keys[i] ^= keys[i] < 0 ? INT64_MAX : 0;
}

INLINE void sort_settled(Collector *collector) {
  Pairs pairs = {(int64_t *)collector->keys, collector->ids};
  if (is_as_given(collector))
    flip_negative_keys(collector);
  sort_pairs(pairs, collector->count, collector->spare, collector->words);
  if (is_as_given(collector))
    flip_negative_keys(collector);
}

static void keep_nearest(Collector *collector) {
  settle(collector);
  sort_settled(collector);
  collector->count = collector->settled = LESSER(collector->count, collector->wanted);
}

static void cut_by_sums(Collector *collector) {
  size_t count = collector->count;
  int32_t *words = collector->words;
  for (size_t i = 0; i < count; i += VI_LANES)
    vi_store(words + i, vi_load_high_words((const int64_t *)collector->keys + i));
  if (is_as_given(collector))
    for (size_t i = 0; i < count; i++)
      words[i] ^= words[i] < 0 ? INT32_MAX : 0;
  int32_t word = select_word(words, count, collector->wanted - 1, words);
  double bound = word < 0 ? double_of((uint64_t)(word ^ INT32_MAX) << 32)
                          : bound_above_word(&collector->margin, word);
  collector->bound = LESSER(collector->bound, bound);
  keep_at_most(collector, 0, collector->bound);
}

INLINE bool cuts_by_sums(const Collector *collector) {
  return !collector->settled && collector->margin.fidelity != LOWER_BOUNDS;
}

static void cut_nearest(Collector *collector) {
  if (cuts_by_sums(collector)) {
    cut_by_sums(collector);
    if (collector->count <= most_after_cut(collector))
      return;
  }
  keep_nearest(collector);
  if (collector->count == collector->wanted) {
    collector->careful = true;
    collector->kth_distance = collector->keys[collector->count - 1];
    collector->kth_row = collector->ids[collector->count - 1];
    bound_to_distance(collector, collector->kth_distance);
  }
}

static void cut_count(Collector *collector) {
  settle(collector);
  collector->tally += collector->count;
  collector->count = collector->settled = 0;
}

// Makes room for as many hits again, or else stops taking any.
static void cut_within(Collector *collector) {
  HitList *list = collector->request->list;
  settle(collector);
  size_t limit = 2 * collector->count + SETTLE_EVERY;
  list->overfull |= collector->count > list->most_allowed;
  if (!list->overfull && reserve(collector, limit)) {
    collector->limit = limit;
    return;
  }
  collector->status = list->overfull ? SUCCESS : OUT_OF_MEMORY;
  collector->count = collector->settled = 0;
  collector->bound = is_as_given(collector) ? -INFINITY : -1;
}

void collector_cut(Collector *collector) {
  switch (collector->request->goal) {
  case NEAREST:
    cut_nearest(collector);
    collector->limit = GREATER(collector->count + cut_interval(collector), collector->wanted);
    return;
  case COUNT:
    cut_count(collector);
    return;
  case WITHIN:
    cut_within(collector);
    return;
  }
  abort();
}

bool collector_guess(Collector *collector, double bound) {
  if (!(bound < collector->bound) || !cuts_by_sums(collector) || collector->out_of_range)
    return false;
  collector->bound = collector->guess = bound;
  collector->limit = highest_limit(collector);
  return true;
}

bool collector_confirm(Collector *collector) {
  if (collector->count >= collector->wanted)
    cut_nearest(collector);
  if (collector->bound < collector->guess)
    return true;
  restart(collector);
  return false;
}

// Takes the query's own row out of the settled, if it is to be left out and is there.
INLINE void drop_own_row(Collector *collector) {
  size_t place = meets_own_row(collector->request, collector->slot) ? 0 : collector->count;
  while (place < collector->count && (size_t)collector->ids[place] != collector->slot)
    place++;
  if (place == collector->count)
    return;
  size_t later = --collector->count - place;
  memmove(collector->keys + place, collector->keys + place + 1, later * sizeof(double));
  memmove(collector->ids + place, collector->ids + place + 1, later * sizeof(int32_t));
}

static Status finish_nearest(Collector *collector) {
  if (cuts_by_sums(collector) &&
      collector->count > GREATER(round_up(collector->wanted, VI_LANES), 2 * VI_LANES))
    cut_by_sums(collector);
  keep_nearest(collector);
  drop_own_row(collector);
  size_t k = collector->request->k, found = LESSER(collector->count, k);
  const double *keys = collector->keys;
  const int32_t *rows = collector->ids;
  double *restrict distances = collector->request->distances + collector->slot * k;
  intptr_t *restrict indices = collector->request->indices + collector->slot * k;
  for (size_t rank = 0; rank < found; rank++) {
    distances[rank] = keys[rank];
    indices[rank] = rows[rank];
  }
  for (size_t rank = found; rank < k; rank++) {
    distances[rank] = INFINITY;
    indices[rank] = MISSING;
  }
  bool overflowed = found && (keys[found - 1] == INFINITY || keys[0] == -INFINITY);
  return overflowed ? DISTANCE_OVERFLOW : SUCCESS;
}

static Status finish_count(Collector *collector) {
  const Request *request = collector->request;
  size_t slot = collector->slot;
  if (collector->count)
    cut_count(collector);
  bool found_itself = meets_own_row(request, slot) && collector->radius >= 0;
  if (found_itself && !collector->tally)
    return INPUT_CHANGED;
  request->indices[slot] = (intptr_t)(collector->tally - found_itself);
  return SUCCESS;
}

// Trades each row with the high word of its distance, and back again when called again.
static void trade_rows_for_high_words(Collector *collector) {
  uint64_t *keys = (uint64_t *)collector->keys;
  int32_t *ids = collector->ids;
  for (size_t i = 0, count = collector->count; i < count; i++) {
    uint64_t key = keys[i];
    keys[i] = (uint64_t)ids[i] << 32 | (uint32_t)key;
    ids[i] = (int32_t)(key >> 32);
  }
}

// As they usually do after a scan.
static bool rows_ascend(const Collector *collector) {
  const int32_t *rows = collector->ids;
  for (size_t i = 1; i < collector->count; i += VI_LANES)
    if (vi_lt(vi_load(rows + i), vi_load(rows + i - 1)) & first_lanes(collector->count - i))
      return false;
  return true;
}

static Status finish_within(Collector *collector) {
  HitList *list = collector->request->list;
  if (collector->status != SUCCESS)
    return collector->status;
  settle(collector);
  drop_own_row(collector);
  if (list->order == BY_DISTANCE) {
    sort_settled(collector);
  } else if (!rows_ascend(collector)) {
    trade_rows_for_high_words(collector);
    sort_settled(collector);
    trade_rows_for_high_words(collector);
  }
  size_t count = collector->count;
  if (collector->request->indices)
    collector->request->indices[collector->slot] = (intptr_t)count;
  if (list->order != ROWS_ALONE && !are_finite(collector->keys, count))
    return DISTANCE_OVERFLOW;
  return count ? append_to_list(list, collector->slot, collector->ids, collector->keys, count)
               : SUCCESS;
}

Status collector_finish(Collector *collector) {
  switch (collector->request->goal) {
  case NEAREST:
    return finish_nearest(collector);
  case COUNT:
    return finish_count(collector);
  case WITHIN:
    return finish_within(collector);
  }
  abort();
}
