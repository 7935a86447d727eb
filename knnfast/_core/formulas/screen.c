// Going through the stripes by their codes. codes.h proves which rows may be passed over.
//
// The rows that pass wait in a list. Most that pass early are beaten later, so inner products are
// measured as late as can be. Each waiting row has a proved *floor* under its distance and a
// *ceiling* over it, and a row whose floor is above the k-th ceiling is dropped. Errors are seldom
// near their proved size, so the first attempt lowers the ceilings. If fewer than k rows are then
// under the k-th, the query starts again with proved ones.
#include <float.h>

#include "formulas/search.h"

// Covers the roundings of the lengths and products in a proof.
#define SLACK (1 + 0x1p-20)

// With more passes than this, a stripe is measured whole, together with other such queries.
enum { CROWD = STRIPE / 4 };

// A first attempt's ceilings allow for this many times the error of unrelated roundings.
#define USUAL_ERRORS 2.5

// A query that is going through the stripes.
typedef struct {
  Collector *collector;
  int32_t *rows;             // those that wait
  double *floors, *ceilings; // less `offset`
  size_t waiting, review_at;
  double weighted_for; // NAN_EUCLIDEAN: the bound that the weights suit

  // INNER_PRODUCT
  double offset;           // a.centre
  double kth_ceiling;      // less `offset`
  double length, error;    // |a| and |e|
  double unit, weight_sum; // t and sum(V)
  double base, slope;      // in this stripe, a floor is base + slope * score...
  double height;           // ...and a ceiling is this much more
} Member;

typedef struct {
  Gauge *gauge;
  const FormulaCodes *codes;
  size_t active, most_waiting, stride;
  double caution; // the share of the proved error that ceilings allow for
  double centre_length;
  Member members[MOST_TOGETHER];
  int32_t limits[MOST_TOGETHER];
  int32_t *weights; // [member][stride]
  int32_t *words;
  StripeLanes passed[MOST_TILE_QUERIES];
  int32_t scores[MOST_TILE_QUERIES * STRIPE];
} Screen;

// No row with a higher floor is wanted.
INLINE double highest_floor(const Member *member) {
  return LESSER(member->collector->bound - member->offset, member->kth_ceiling);
}

INLINE uint8_t *weights_of(const Screen *screen, size_t member) {
  return (uint8_t *)(screen->weights + member * screen->stride);
}

// A limit that passes every score up to this.
INLINE int32_t limit_for(double score) {
  return !(score < INT32_MAX - 4) ? INT32_MAX : score > INT32_MIN ? (int32_t)score + 2 : INT32_MIN;
}

static void weigh_for_products(Screen *screen, size_t number) {
  const FormulaCodes *codes = screen->codes;
  Member *member = &screen->members[number];
  const double *query = member->collector->query;
  size_t dims = codes->data.dims;
  double largest = SHORTEST_CODED, squares = 0, errors = 0, offset = 0, weight_sum = 0;
  for (size_t axis = 0; axis < dims; axis++) {
    largest = GREATER(largest, fabs(query[axis]));
    squares += query[axis] * query[axis];
    offset -= query[axis] * codes->centre[axis];
  }
  member->length = sqrt(squares) * SLACK + SHORTEST_CODED;
  if (!(member->length < LONGEST_CODED))
    return;
  double unit = largest / mid_of(codes->tile), gain = -1 / unit;
  uint8_t *weights = weights_of(screen, number);
  for (size_t axis = 0; axis < dims; axis++) {
    double weight = query[axis] * gain + 0x1.8p52 - 0x1.8p52, error = query[axis] + unit * weight;
    weights[axis] = (uint8_t)(zero_weight(codes->tile) + (int)weight);
    weight_sum += weight;
    errors += error * error;
  }
  member->offset = offset, member->unit = unit, member->weight_sum = weight_sum;
  member->error = sqrt(errors) * SLACK + SHORTEST_CODED;
}

// Sets the member's limit for a stripe. Returns false if no row from there on can be wanted.
INLINE bool aim_at_products(Screen *screen, size_t number, const Spread *stripe) {
  Member *member = &screen->members[number];
  if (RARELY(!(member->length < LONGEST_CODED))) {
    screen->limits[number] = INT32_MAX;
    member->base = -DBL_MAX, member->height = INFINITY;
    return true;
  }
  double reach = stripe->reach * SLACK + SHORTEST_CODED;
  // The distance, a.centre, y, e and f have up to a rounding for each axis.
  double rounding = (double)(screen->codes->data.dims + 8) * 0x1p-46 * member->length *
                    (screen->centre_length + reach);
  double bound = highest_floor(member);
  if (-member->length * reach - rounding > bound)
    return false;
  double doubt = (member->length + member->error) * (stripe->error * SLACK + SHORTEST_CODED) +
                 member->error * reach + rounding;
  member->base = member->unit * stripe->low * member->weight_sum - doubt;
  member->height = doubt * (1 + screen->caution);
  member->slope = member->unit * step_of(screen->codes->tile, stripe);
  screen->limits[number] = limit_for((bound - member->base) / member->slope);
  return true;
}

// The penalty is best as high as the bound allows, so the weights follow the bound.
static void weigh_for_missing(Screen *screen, size_t number) {
  const FormulaCodes *codes = screen->codes;
  const CodeTile *tile = codes->tile;
  Member *member = &screen->members[number];
  const double *query = member->collector->query;
  size_t dims = codes->data.dims, part = round_up(dims, 4);
  int mid = mid_of(tile), zero = zero_weight(tile), twice_unit = 2 * missing_unit(tile);
  double bound = member->weighted_for = member->collector->bound;
  double gap = (GREATER(bound, 0) * mid / codes->half_width / sqrt((double)dims) + 1) * SLACK;
  int penalty = gap < mid ? (int)(gap * gap) : mid * mid;
  uint8_t *weights = weights_of(screen, number);
  double doubled = 0; // twice the highest score that a wanted row can have
  for (size_t first = 0; first < dims; first += VD_LANES) {
    double values[VD_LANES] = {0}, centres[VD_LANES] = {0};
    size_t count = LESSER(dims - first, VD_LANES);
    for (size_t i = 0; i < count; i++)
      values[i] = query[first + i], centres[i] = codes->centre[first + i];
    vd_store(values, clamped_codes(codes, vd_load(values), vd_load(centres)));
    for (size_t i = 0, axis = first; i < count; i++, axis++) {
      int code = (int)values[i];
      bool known = !isnan(query[axis]);
      // This rounds down. The shift keeps what is divided positive.
      int for_missing = (penalty - code * code + 2 * mid * twice_unit) / twice_unit - 2 * mid;
      weights[axis] = (uint8_t)(zero - code);
      weights[part + axis] = (uint8_t)(zero - (known ? 0 : square_unit(tile)));
      weights[2 * part + axis] = (uint8_t)(zero + (known ? for_missing : 0));
      doubled += known ? gap * gap - code * code - 2 * code * mid : 0;
    }
  }
  screen->limits[number] = bound < 0 ? INT32_MIN : limit_for(doubled / 2);
}

INLINE void append_waiting(Member *member, vi rows, BlockValues floors, BlockValues ceilings,
                           Lanes lanes) {
  vi_store_chosen(member->rows + member->waiting, rows, lanes);
  store_chosen_values(member->floors + member->waiting, floors, lanes);
  store_chosen_values(member->ceilings + member->waiting, ceilings, lanes);
  member->waiting += count_bits(lanes);
}

// Lowers the k-th ceiling, and drops the rows that it rules out.
static void drop_beaten(Screen *screen, Member *member) {
  size_t count = member->waiting, k = member->collector->wanted;
  if (count >= k) {
    for (size_t i = 0; i < count; i += VI_LANES) { // high words, in the order of their values
      vi high = vi_load_high_words((const int64_t *)member->ceilings + i);
      vi_store(screen->words + i, vi_xor(high, vi_shift_right(vi_signs(high), 1)));
    }
    int32_t word = select_word(screen->words, count, k - 1, screen->words);
    double ceiling = double_of((uint64_t)(word < 0 ? word ^ INT32_MAX : word + 1) << 32);
    member->kth_ceiling = LESSER(ceiling, member->kth_ceiling); // infinity became NaN, and loses
  }
  double highest = highest_floor(member);
  member->waiting = 0;
  for (size_t i = 0; i < count; i += BLOCK) {
    BlockValues floors = load_block_values(member->floors + i);
    append_waiting(member, vi_load(member->rows + i), floors,
                   load_block_values(member->ceilings + i),
                   at_most(floors, highest) & first_lanes(count - i));
  }
}

static void measure_waiting(Screen *screen, Member *member) {
  Collector *collector = member->collector;
  measure_listed(screen->gauge, collector, member->rows, member->waiting);
  member->waiting = 0;
  if (collector->request->goal == NEAREST && collector->count >= collector->wanted)
    collector_cut(collector);
}

INLINE bool has_ceilings(const Screen *screen) { return screen->caution > 0; }

static void review(Screen *screen, Member *member) {
  if (has_ceilings(screen))
    drop_beaten(screen, member);
  if (member->waiting > screen->most_waiting / 2)
    measure_waiting(screen, member);
  member->review_at = LESSER(member->waiting * 3 / 2 + BLOCK / 2, screen->most_waiting);
  member->review_at = has_ceilings(screen) ? member->review_at : screen->most_waiting;
}

// Lists the rows that passed, and returns true; or false if they are a crowd.
INLINE bool list_passed(Screen *screen, Member *member, const StripeLanes *passed,
                        const int32_t *scores, size_t start, size_t stop) {
  const FormulaCodes *codes = screen->codes;
  Collector *collector = member->collector;
  size_t blocks = (stop - start + BLOCK - 1) / BLOCK, count = 0;
  uint32_t busy = 0;
  for (size_t block = 0; block < STRIPE_BLOCKS; block += VI_LANES)
    busy |= (uint32_t)vi_lt(vi_set(0), vi_load_u16(passed->block + block)) << block;
  if (!(busy &= UINT32_MAX >> (STRIPE_BLOCKS - blocks)))
    return true;
  if (count_bits(busy) * BLOCK > CROWD)
    for (size_t block = 0; block < blocks; block++)
      count += count_bits(passed->block[block]);
  if (count > CROWD + 2 * collector->wanted * has_ceilings(screen) &&
      (start || !has_ceilings(screen)))
    return false;
  for (; busy; busy &= busy - 1) {
    size_t block = (size_t)lowest_bit(busy), position = start + block * BLOCK;
    vi rows = codes->order ? vi_load(codes->order + position) : vi_count_from((int32_t)position);
    Lanes lanes = passed->block[block] & first_lanes(stop - position);
    if (collector->filtered)
      lanes = admitted(collector, rows, lanes);
    double floors[BLOCK], ceilings[BLOCK], base = member->base, slope = member->slope;
    for (size_t lane = 0; lane < BLOCK; lane++) {
      floors[lane] = base + slope * scores[block * BLOCK + lane];
      ceilings[lane] = floors[lane] + member->height;
    }
    append_waiting(member, rows, load_block_values(floors), load_block_values(ceilings), lanes);
  }
  if (member->waiting >= member->review_at)
    review(screen, member);
  return true;
}

// Sets the limits for a stripe. A member that is done trades places with the last active one.
static void aim(Screen *screen, size_t stripe) {
  for (size_t i = screen->active; i--;) {
    Member *member = &screen->members[i];
    if (screen->codes->kind == NAN_EUCLIDEAN) {
      if (member->weighted_for != member->collector->bound)
        weigh_for_missing(screen, i);
    } else if (!aim_at_products(screen, i, &screen->codes->stripes[stripe])) {
      size_t last = --screen->active;
      Member done = *member;
      *member = screen->members[last];
      screen->members[last] = done;
      screen->limits[i] = screen->limits[last];
      memmove(weights_of(screen, i), weights_of(screen, last), screen->stride * sizeof(int32_t));
    }
  }
}

static void screen_stripe(Screen *screen, size_t start, size_t stop) {
  const FormulaCodes *codes = screen->codes;
  TileWork work = {
      .power = SQUARE,
      .words = codes->words,
      .blocks = round_up(stop - start, 2 * BLOCK) / BLOCK,
      .codes = codes->codes + start * codes->words,
      .biases = codes->biases + start,
      .scores = screen->scores,
      .passed = screen->passed,
  };
  Collector *crowded[MOST_TOGETHER];
  size_t crowds = 0;
  for (size_t first = 0; first < screen->active; first += work.count) {
    work.count = LESSER(screen->active - first, codes->tile->queries);
    work.queries = screen->weights + first * screen->stride;
    work.limits = screen->limits + first;
    codes->tile->score(&work);
    for (size_t i = 0; i < work.count; i++) {
      Member *member = &screen->members[first + i];
      if (!list_passed(screen, member, work.passed + i, work.scores + i * STRIPE, start, stop))
        crowded[crowds++] = member->collector;
    }
  }
  if (crowds)
    measure_span(screen->gauge, crowded, crowds, codes->order, start, stop);
}

// The rows that are measured first, and that gathering would not fetch ahead.
INLINE void prefetch_waiting(const Points *data, const Member *member) {
  size_t size = data->dims * dtype_size(data->dtype);
  for (size_t i = 0; i < LESSER(member->waiting, rows_ahead(data)); i++)
    prefetch_bytes((const char *)data->values + (size_t)member->rows[i] * size,
                   LESSER(size, ROW_BYTES_AHEAD / VD_LANES));
}

// Whether k rows proved to be under the ceiling by which others were dropped.
static bool is_confirmed(const Member *member) {
  const Collector *collector = member->collector;
  size_t under = 0;
  for (size_t i = 0; i < collector->count; i++)
    under += collector->keys[i] - member->offset <= member->kth_ceiling;
  return under >= collector->wanted || collector->radius - member->offset <= member->kth_ceiling;
}

// Returns how many queries must start again. Their members are left first.
static size_t attempt(Screen *screen, size_t count) {
  const FormulaCodes *codes = screen->codes;
  for (size_t i = 0; i < count; i++) {
    Member *member = &screen->members[i];
    member->weighted_for = NAN, member->kth_ceiling = INFINITY;
    if (codes->kind == INNER_PRODUCT)
      weigh_for_products(screen, i);
  }
  screen->active = count;
  for (size_t start = 0; start < codes->data.count && screen->active; start += STRIPE) {
    aim(screen, start / STRIPE);
    screen_stripe(screen, start, LESSER(start + STRIPE, codes->data.count));
  }
  for (size_t i = 0; i < count && has_ceilings(screen); i++)
    drop_beaten(screen, &screen->members[i]);
  size_t failed = 0;
  for (size_t i = 0; i < count; i++) {
    prefetch_waiting(&codes->data, &screen->members[LESSER(i + 1, count - 1)]);
    Member *member = &screen->members[i];
    measure_waiting(screen, member);
    if (!is_confirmed(member))
      screen->members[failed++] = *member;
  }
  return failed;
}

Status screen_all(Gauge *gauge, const FormulaCodes *codes, Collector *const *collectors,
                  size_t count) {
  size_t dims = codes->data.dims, stride = query_stride(codes->words);
  bool ceilings = codes->kind == INNER_PRODUCT && collectors[0]->request->goal == NEAREST;
  size_t most_waiting = ceilings ? 8 * collectors[0]->wanted + STRIPE / 2 : BLOCK;
  size_t room = round_up(most_waiting + STRIPE + BLOCK, BLOCK);
  size_t weights = (count + MOST_TILE_QUERIES) * stride;
  Screen *screen = malloc(sizeof *screen + 2 * count * room * sizeof(double) +
                          ((count + 1) * room + weights) * sizeof(int32_t));
  if (!screen)
    return OUT_OF_MEMORY;
  double *floors = (double *)(screen + 1), squares = 0;
  for (size_t axis = 0; axis < dims; axis++)
    squares += codes->centre[axis] * codes->centre[axis];
  screen->gauge = gauge, screen->codes = codes, screen->centre_length = sqrt(squares);
  screen->most_waiting = most_waiting, screen->stride = stride;
  screen->caution = ceilings ? LESSER(USUAL_ERRORS / sqrt((double)dims), 1) : 0;
  screen->words = (int32_t *)(floors + 2 * count * room);
  screen->weights = memset(screen->words + room, 0, weights * sizeof(int32_t));
  memset(screen->passed, 0, sizeof screen->passed);
  for (size_t i = 0; i < count; i++, floors += 2 * room)
    screen->members[i] =
        (Member){collectors[i], screen->weights + weights + i * room, floors, floors + room};

  Status status = SUCCESS;
  size_t failed = attempt(screen, count);
  for (size_t i = 0; i < failed && status == SUCCESS; i++) {
    Collector *collector = screen->members[i].collector;
    status = collector_begin(collector, collector->query, collector->slot);
    screen->members[i].review_at = 0;
  }
  if (failed && status == SUCCESS) {
    screen->caution = 1;
    attempt(screen, failed);
  }
  free(screen);
  return status;
}
