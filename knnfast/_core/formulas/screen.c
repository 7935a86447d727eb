// Going through the stripes by their codes. codes.h proves which rows may be passed over.
//
// The rows that pass wait in a list. Most rows that pass early are beaten later, so where a score
// gives a floor under the distance, a review measures only the k most promising, which tightens the
// bound, and then drops the rows whose floors are beyond it.
#include "formulas/search.h"

// Covers the roundings of the lengths and products in a proof.
#define SLACK (1 + 0x1p-20)

// With more passes than this, a stripe is measured whole, together with other such queries.
enum { CROWD = STRIPE / 4 };

// A query that is going through the stripes.
typedef struct {
  Collector *collector;
  int32_t *rows;  // those that wait
  double *floors; // under their distances, less `offset`
  size_t waiting;
  double offset;           // INNER_PRODUCT: a.centre; NAN_EUCLIDEAN: what the scores leave out
  double base, slope;      // in this stripe, a floor is base + slope * score
  double length, error;    // |a| and |e|
  double unit, weight_sum; // t and sum(V)
  double weighted_for;     // NAN_EUCLIDEAN: the bound that the weights suit
} Member;

typedef struct {
  Gauge *gauge;
  const FormulaCodes *codes;
  size_t count, review_at, stride;
  double centre_length;
  Member members[MOST_TOGETHER];
  int32_t limits[MOST_TOGETHER];
  int32_t *weights; // [member][stride]
  int32_t *words, *chosen;
  StripeLanes passed[MOST_TILE_QUERIES];
  int32_t scores[MOST_TILE_QUERIES * STRIPE];
} Screen;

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
    member->base = -INFINITY;
    return true;
  }
  double reach = stripe->reach * SLACK + SHORTEST_CODED;
  // The distance, a.centre, y, e and f have up to a rounding for each axis.
  double rounding = (double)(screen->codes->data.dims + 8) * 0x1p-46 * member->length *
                    (screen->centre_length + reach);
  double bound = member->collector->bound - member->offset;
  if (-member->length * reach - rounding > bound)
    return false;
  double doubt = (member->length + member->error) * (stripe->error * SLACK + SHORTEST_CODED) +
                 member->error * reach + rounding;
  member->base = member->unit * stripe->low * member->weight_sum - doubt;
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

// Keeps the rows whose floors are within the bound.
static void drop_beyond_bound(Member *member) {
  double bound = member->collector->bound - member->offset;
  size_t count = member->waiting, kept = 0;
  for (size_t i = 0; i < count; i += BLOCK) {
    BlockValues floors = load_block_values(member->floors + i);
    Lanes lanes = at_most(floors, bound) & first_lanes(count - i);
    vi_store_chosen(member->rows + kept, vi_load(member->rows + i), lanes);
    store_chosen_values(member->floors + kept, floors, lanes);
    kept += count_bits(lanes);
  }
  member->waiting = kept;
}

INLINE void measure_and_tighten(Screen *screen, Collector *collector, const int32_t *rows,
                                size_t count) {
  measure_listed(screen->gauge, collector, rows, count);
  if (collector->request->goal == NEAREST && collector->count >= collector->wanted)
    collector_cut(collector);
}

static void measure_most_promising(Screen *screen, Member *member, size_t how_many) {
  size_t count = member->waiting, chosen = 0;
  int32_t *words = screen->words;
  for (size_t i = 0; i < count; i += VI_LANES) {
    vi high = vi_load_high_words((const int64_t *)member->floors + i);
    vi_store(words + i, vi_xor(high, vi_shift_right(vi_signs(high), 1)));
  }
  vi last = vi_set(select_word(words, count, how_many - 1, screen->chosen));
  for (size_t i = 0; i < count; i += VI_LANES) {
    Lanes lanes = vi_le(vi_load(words + i), last) & first_lanes(count - i);
    vi_store_chosen(screen->chosen + chosen, vi_load(member->rows + i), lanes);
    chosen += count_bits(lanes);
    for (; lanes; lanes &= lanes - 1)
      member->floors[i + lowest_bit(lanes)] = NAN; // which no bound keeps
  }
  measure_and_tighten(screen, member->collector, screen->chosen, chosen);
  drop_beyond_bound(member);
}

// Leaves no more than `most` rows waiting.
static void review(Screen *screen, Member *member, size_t most) {
  Collector *collector = member->collector;
  if (screen->codes->kind == INNER_PRODUCT && collector->request->goal == NEAREST) {
    drop_beyond_bound(member);
    size_t promising = round_up(collector->wanted, BLOCK);
    if (member->waiting > promising)
      measure_most_promising(screen, member, promising);
  }
  if (member->waiting > most) {
    measure_and_tighten(screen, collector, member->rows, member->waiting);
    member->waiting = 0;
  }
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
  bool has_floors = codes->kind == INNER_PRODUCT;
  bool seeks_a_bound = has_floors && start == 0 && collector->request->goal == NEAREST;
  if (count > CROWD && !seeks_a_bound)
    return false;
  for (; busy; busy &= busy - 1) {
    size_t block = (size_t)lowest_bit(busy), position = start + block * BLOCK;
    vi rows = codes->order ? vi_load(codes->order + position) : vi_count_from((int32_t)position);
    Lanes lanes = passed->block[block] & first_lanes(stop - position);
    if (collector->filtered)
      lanes = admitted(collector, rows, lanes);
    vi_store_chosen(member->rows + member->waiting, rows, lanes);
    double *floors = member->floors + member->waiting;
    member->waiting += count_bits(lanes);
    for (; has_floors && lanes; lanes &= lanes - 1)
      *floors++ = member->base + member->slope * scores[block * BLOCK + lowest_bit(lanes)];
  }
  if (member->waiting >= screen->review_at)
    review(screen, member, screen->review_at / 2);
  return true;
}

// Sets the limits for a stripe. Members that are done leave, and the last takes their place.
static void aim(Screen *screen, size_t stripe) {
  for (size_t i = screen->count; i--;) {
    Member *member = &screen->members[i];
    if (screen->codes->kind == NAN_EUCLIDEAN) {
      if (member->weighted_for != member->collector->bound)
        weigh_for_missing(screen, i);
    } else if (!aim_at_products(screen, i, &screen->codes->stripes[stripe])) {
      review(screen, member, 0);
      size_t last = --screen->count;
      *member = screen->members[last];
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
  for (size_t first = 0; first < screen->count; first += work.count) {
    work.count = LESSER(screen->count - first, codes->tile->queries);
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

Status screen_all(Gauge *gauge, const FormulaCodes *codes, Collector *const *collectors,
                  size_t count) {
  size_t dims = codes->data.dims, rows = codes->data.count, stride = query_stride(codes->words);
  size_t review_at = codes->kind == INNER_PRODUCT ? 6 * collectors[0]->wanted + 4 * BLOCK : BLOCK;
  size_t room = round_up(review_at + STRIPE + BLOCK, BLOCK);
  size_t weights = (count + MOST_TILE_QUERIES) * stride;
  Screen *screen = malloc(sizeof *screen + count * room * sizeof(double) +
                          ((count + 2) * room + weights) * sizeof(int32_t));
  if (!screen)
    return OUT_OF_MEMORY;
  double *floors = (double *)(screen + 1), squares = 0;
  for (size_t axis = 0; axis < dims; axis++)
    squares += codes->centre[axis] * codes->centre[axis];
  screen->gauge = gauge, screen->codes = codes, screen->centre_length = sqrt(squares);
  screen->count = count, screen->review_at = review_at, screen->stride = stride;
  screen->words = (int32_t *)(floors + count * room);
  screen->chosen = screen->words + room;
  screen->weights = memset(screen->chosen + room, 0, weights * sizeof(int32_t));
  memset(screen->passed, 0, sizeof screen->passed);
  for (size_t i = 0; i < count; i++) {
    int32_t *listed = screen->weights + weights + i * room;
    screen->members[i] = (Member){collectors[i], listed, floors + i * room, .weighted_for = NAN};
    if (codes->kind == INNER_PRODUCT)
      weigh_for_products(screen, i);
  }
  for (size_t start = 0; start < rows && screen->count; start += STRIPE) {
    aim(screen, start / STRIPE);
    screen_stripe(screen, start, LESSER(start + STRIPE, rows));
  }
  for (size_t i = 0; i < screen->count; i++)
    review(screen, &screen->members[i], 0);
  free(screen);
  return SUCCESS;
}
