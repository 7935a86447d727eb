// The stages of products, for what one frame cannot tell apart: queries far outside the data, rows
// of very different lengths, and thousands of columns. They keep nothing of the data.
//
// Each point is rounded on a scale of its own (split.h), to bytes in one stage and to 16 bits in
// the next. For points of lengths a and b, which are rounded to X and Q with errors e and f,
//
//   |x - q|^2 = a^2 + b^2 - 2 x.q,   where |x.q - X.Q| <= e (b + f) + a f.
//
// The queries lie across the lanes, so that rows can be read as they are stored.
#include "platform/simd/shorts.h"
#include "scan/group.h"
#include "scan/split.h"

enum {
  LEAST_DIMS = 16,             // with fewer of these...
  LEAST_QUERIES = 12,          // ...or of these, the direct scan is as quick
  ROWS_FOR_EACH_NEIGHBOUR = 8, // and so it is with fewer of these
  MOST_DIMS = 1 << 18,
  LEAST_BYTE_DIMS = 96,  // with fewer, the product is not what takes the time
  MOST_BYTE_DIMS = 2048, // with more, bytes tell too few rows apart
  DEARNESS = 6,          // of a candidate
  BYTES_AHEAD = 2048,    // very long queries come from beyond the L2 cache
  // The sums of this many rows and blocks of queries stay in registers.
  ROWS = vi_PARTS == 1 ? 8 : 4,
  BLOCKS = vi_PARTS == 1 ? 2 : 1,
  QUERIES = BLOCKS * BLOCK,
};

// This share of a^2 + b^2 covers every rounding in float64, that of the one distance included: each
// is under dims * 2^-51 of it. It also covers taking a row to be at the centre, unless the query is
// shorter than the least below.
#define ROUNDING 0x1p-28
#define LEAST_QUERY_SQUARE (LEAST_SQUARE * 0x1p100)

// Rows that a query may want, with the high words of bounds on their sums.
typedef struct {
  Shortlist list; // its words are the lower bounds
  int32_t *uppers;
  size_t review_at;
} Candidates;

typedef struct {
  Group *group;
  Splitter splitter;
  size_t padded, longest, seen;
  int32_t *queries, *biases;                           // [block][word][lane], and [padded query]
  double *squares, *lengths, *steps, *errors, *bounds; // [padded query]
  int32_t *rows, *products;                            // [row][word], and [row][STRIPE]
  StripeLanes *unread;                                 // what the code tile says passed
  Candidates *candidates;                              // [query]
  int32_t *lists, *scratch;
} Multiplier;

bool products_serve(const Group *group, size_t queries) {
  const Metric *metric = &group->request->metric;
  const Points *points = &group->data->points;
  return metric->power == SQUARE && !metric->periods && !group->share->unchecked &&
         queries >= LEAST_QUERIES && points->dims >= LEAST_DIMS && points->dims <= MOST_DIMS &&
         points->count >= GREATER(group->request->k, BLOCK) * ROWS_FOR_EACH_NEIGHBOUR;
}

bool byte_products_serve(const Group *group, size_t queries) {
  size_t dims = group->data->points.dims;
  return group->codes && products_serve(group, queries) && dims >= LEAST_BYTE_DIMS &&
         dims <= MOST_BYTE_DIMS;
}

// The code tile takes bytes in the lanes with one shift, and multiplies them by bytes with another.
INLINE int lane_shift(const Multiplier *multiplier) {
  return multiplier->splitter.packing == BYTES ? multiplier->splitter.highest : 0;
}

INLINE int row_shift(const Multiplier *multiplier) {
  if (multiplier->splitter.packing != BYTES)
    return 0;
  return multiplier->group->codes->whole.tile->pivot - lane_shift(multiplier);
}

INLINE size_t list_room(const Multiplier *multiplier) { return multiplier->longest + 2 * VI_LANES; }

static void admit_queries(const Multiplier *multiplier) {
  Group *group = multiplier->group;
  Source placed = placed_queries(group);
  size_t words = multiplier->splitter.words, room = list_room(multiplier);
  int shift = lane_shift(multiplier);
  for (size_t query = 0; query < multiplier->padded; query++) {
    Split split = split_row(&multiplier->splitter, &placed, LESSER(query, group->count - 1), shift,
                            multiplier->rows);
    int32_t *lane = multiplier->queries + (query - query % BLOCK) * words + query % BLOCK;
    for (size_t word = 0; word < words; word++)
      lane[word * BLOCK] = multiplier->rows[word];
    multiplier->squares[query] = split.square;
    multiplier->lengths[query] = split.length;
    multiplier->steps[query] = split.step;
    multiplier->errors[query] = split.error;
    multiplier->biases[query] = -row_shift(multiplier) * (split.total + shift * BYTES * (int)words);
    multiplier->bounds[query] = NAN; // which nothing passes
    if (query >= group->count || (group->declined[query] = !(split.square >= LEAST_QUERY_SQUARE)))
      continue;
    int32_t *lists = multiplier->lists + 3 * query * room;
    multiplier->bounds[query] = group->collectors[query].bound;
    multiplier->candidates[query] = (Candidates){.list = {.rows = lists, .words = lists + room},
                                                 .uppers = lists + 2 * room,
                                                 .review_at = 2 * group->request->k + 2 * BLOCK};
  }
}

INLINE int32_t high_word(double sum) { return (int32_t)(bits_of(GREATER(sum, 0)) >> 32); }

// Lowers a query's bound to its k-th upper bound, and drops the candidates that are then too far.
static void thin(const Multiplier *multiplier, size_t query) {
  const Collector *collector = &multiplier->group->collectors[query];
  Candidates *candidates = &multiplier->candidates[query];
  Shortlist *list = &candidates->list;
  if (collector->request->goal != NEAREST || list->count < collector->wanted)
    return;
  int32_t kth =
      select_word(candidates->uppers, list->count, collector->wanted - 1, multiplier->scratch);
  double bound = bound_above_word(&collector->margin, kth);
  bound = multiplier->bounds[query] = LESSER(multiplier->bounds[query], bound);
  memcpy(multiplier->scratch, list->words, list->count * sizeof *list->words);
  keep_below(multiplier->scratch, candidates->uppers, list->count, high_word(bound) + 1);
  list->count = keep_below(list->words, list->rows, list->count, high_word(bound) + 1);
}

// Measures the k likeliest candidates first, whose true bound spares most of the others.
static void measure_candidates(const Multiplier *multiplier, size_t query) {
  Group *group = multiplier->group;
  Collector *collector = &group->collectors[query];
  Candidates *candidates = &multiplier->candidates[query];
  Shortlist *list = &candidates->list;
  if (!affords(group, query, list->count, multiplier->seen, DEARNESS)) {
    multiplier->bounds[query] = NAN;
    return;
  }
  size_t likely = round_up(collector->wanted, VD_LANES);
  if (collector->request->goal == NEAREST && list->count > likely + VD_LANES) {
    int32_t split = select_word(list->words, list->count, likely, multiplier->scratch);
    Shortlist first = {.rows = candidates->uppers};
    for (size_t i = 0; i < list->count; i++)
      if (list->words[i] < split) {
        first.rows[first.count++] = list->rows[i];
        list->words[i] = INT32_MAX;
      }
    measure_rows(group, collector, &first, first.count);
    tighten(collector);
    list->count = keep_below(list->words, list->rows, list->count, high_word(collector->bound) + 1);
  }
  measure_rows(group, collector, list, list->count);
  tighten(collector);
  list->count = list->done = 0;
  multiplier->bounds[query] = LESSER(multiplier->bounds[query], collector->bound);
}

static void add_candidate(const Multiplier *multiplier, size_t query, int32_t row, double lower,
                          double upper) {
  const Collector *collector = &multiplier->group->collectors[query];
  Candidates *candidates = &multiplier->candidates[query];
  Shortlist *list = &candidates->list;
  if (collector->request->skip == SKIP_UP_TO_OWN_ROW && (size_t)row <= collector->slot)
    return;
  list->rows[list->count] = row;
  list->words[list->count] = high_word(lower);
  candidates->uppers[list->count++] = high_word(upper);
  if (list->count < candidates->review_at)
    return;
  thin(multiplier, query);
  if (list->count > multiplier->longest / 2)
    measure_candidates(multiplier, query);
  candidates->review_at = GREATER(2 * list->count, list->count + 2 * BLOCK);
}

// Writes the products of the rows with the QUERIES from `first`.
OUTLINE void multiply_shorts(const Multiplier *multiplier, size_t first) {
  enum { PARTS = BLOCKS * vi_PARTS };
  size_t words = multiplier->splitter.words;
  const int32_t *queries = multiplier->queries + first * words, *rows = multiplier->rows;
  pi sums[ROWS][PARTS];
  UNROLL
  for (int i = 0; i < ROWS * PARTS; i++)
    sums[i / PARTS][i % PARTS] = pi_set(0);
  size_t word = 0;
  do {
    pi asked[PARTS];
    UNROLL
    for (int part = 0; part < PARTS; part++) {
      size_t lane = part * PI_LANES;
      const int32_t *some = queries + (lane / BLOCK * words + word) * BLOCK + lane % BLOCK;
      if (lane % BLOCK == 0)
        PREFETCH((const void *)((size_t)some + BYTES_AHEAD));
      asked[part] = pi_load(some);
    }
    UNROLL
    for (int row = 0; row < ROWS; row++) {
      pi values = pi_set(rows[row * words + word]);
      UNROLL
      for (int part = 0; part < PARTS; part++)
        sums[row][part] = pi_add_short_products(sums[row][part], asked[part], values);
    }
  } while (++word < words);
  UNROLL
  for (int i = 0; i < ROWS * PARTS; i++)
    pi_store(multiplier->products + i / PARTS * STRIPE + first + i % PARTS * PI_LANES,
             sums[i / PARTS][i % PARTS]);
}

static void multiply_bytes(const Multiplier *multiplier, size_t first) {
  static const int32_t no_limits[ROWS] = {0};
  size_t words = multiplier->splitter.words;
  multiplier->group->codes->whole.tile->score(&(TileWork){
      .power = SQUARE,
      .words = words,
      .blocks = 2,
      .codes = multiplier->queries + first * words,
      .biases = multiplier->biases + first,
      .count = ROWS,
      .queries = multiplier->rows,
      .limits = no_limits,
      .scores = multiplier->products + first,
      .passed = multiplier->unread,
  });
}

// Screens some rows for the eight queries from `first`.
INLINE void screen_rows(const Multiplier *multiplier, size_t first, const int32_t *rows,
                        const Split *splits, size_t count) {
  vd squares = vd_mul(vd_load(multiplier->squares + first), vd_set((1 - ROUNDING) / 2));
  vd lengths = vd_load(multiplier->lengths + first), errors = vd_load(multiplier->errors + first);
  vd steps = vd_load(multiplier->steps + first);
  double shift = lane_shift(multiplier);
  for (size_t i = 0; i < count; i++) {
    const Split *row = &splits[i];
    vd products = vd_load_words(multiplier->products + i * STRIPE + first);
    products =
        vd_mul(vd_sub(products, vd_set(shift * row->total)), vd_mul(steps, vd_set(row->step)));
    vd doubts = vd_add(vd_mul(lengths, vd_set(row->error)),
                       vd_mul(errors, vd_set(row->error + row->length)));
    vd halves = vd_sub(vd_add(squares, vd_set(row->square * ((1 - ROUNDING) / 2))), doubts);
    vd lowers = vd_add(vd_sub(halves, products), vd_sub(halves, products));
    Lanes passed = vd_le(lowers, vd_load(multiplier->bounds + first));
    if (!RARELY(passed))
      continue;
    double lower[VD_LANES], doubt[VD_LANES];
    vd_store(lower, lowers);
    vd_store(doubt, doubts);
    for (; passed; passed &= passed - 1) {
      size_t lane = lowest_bit(passed);
      double rounding = ROUNDING * (row->square + multiplier->squares[first + lane]);
      double upper = row->square < 0 ? INFINITY : lower[lane] + 4 * doubt[lane] + 2 * rounding;
      add_candidate(multiplier, first + lane, rows[i], lower[lane], upper);
    }
  }
}

// Short rows give the CPU too little time to see that the next are wanted.
INLINE void prefetch_share(const Points *points, size_t row, size_t part, size_t parts) {
  size_t size = points->dims * dtype_size(points->dtype), some = ROWS * size / parts;
  if (row + ROWS <= points->count && ROWS * size <= 1 << 16)
    prefetch_bytes((const char *)points->values + row * size + part * some, some);
}

static void pass_through(Multiplier *multiplier) {
  Group *group = multiplier->group;
  const uint8_t *mask = group->request->mask;
  Span span = share_of(group, (Span){NULL, 0, group->data->points.count});
  size_t words = multiplier->splitter.words, row = span.start,
         pairs = multiplier->padded / (2 * BLOCK);
  memset(multiplier->rows, 0, ROWS * words * sizeof(int32_t));
  while (row < span.stop && memchr(group->declined, false, group->count) &&
         keep_going(group, ROWS * words * (group->count + 32) / 2)) {
    Split splits[ROWS];
    int32_t rows[ROWS];
    size_t count = 0;
    for (; row < span.stop && count < ROWS; row++)
      if (!mask || mask[row]) {
        splits[count] = split_row(&multiplier->splitter, group->data, row, row_shift(multiplier),
                                  multiplier->rows + count * words);
        rows[count++] = (int32_t)row;
      }
    multiplier->seen = row - span.start;
    for (size_t pair = 0, first = 0; pair < pairs; pair++, first += 2 * BLOCK) {
      prefetch_share(&group->data->points, row, pair, pairs);
      if (multiplier->splitter.packing == BYTES)
        multiply_bytes(multiplier, first);
      else
        for (size_t some = first; some < first + 2 * BLOCK; some += QUERIES)
          multiply_shorts(multiplier, some);
      for (size_t some = first; some < first + 2 * BLOCK; some += VD_LANES)
        screen_rows(multiplier, some, rows, splits, count);
    }
  }
}

static void take_multiplier(Multiplier *multiplier, Arena *arena) {
  size_t words = multiplier->splitter.words, padded = multiplier->padded, word = sizeof(int32_t);
  size_t count = multiplier->group->count;
  multiplier->splitter.centre = take(arena, multiplier->splitter.packing * words * sizeof(double));
  multiplier->queries = take(arena, padded * words * word);
  multiplier->biases = take(arena, padded * word);
  multiplier->squares = take(arena, padded * sizeof(double));
  multiplier->lengths = take(arena, padded * sizeof(double));
  multiplier->steps = take(arena, padded * sizeof(double));
  multiplier->errors = take(arena, padded * sizeof(double));
  multiplier->bounds = take(arena, padded * sizeof(double));
  multiplier->rows = take(arena, MOST_TILE_QUERIES * words * word);
  multiplier->products = take(arena, (MOST_TILE_QUERIES + 1) * STRIPE * word);
  multiplier->unread = take(arena, MOST_TILE_QUERIES * sizeof(StripeLanes));
  multiplier->candidates = take(arena, count * sizeof(Candidates));
  multiplier->lists = take(arena, count * 3 * list_room(multiplier) * word);
  multiplier->scratch = take(arena, list_room(multiplier) * word);
}

static bool screen_by_products(Group *group, Packing packing, int highest) {
  Multiplier multiplier = {
      .group = group,
      .splitter = {.packing = packing,
                   .words = split_words(group->data->points.dims, packing),
                   .highest = highest},
      .padded = round_up(group->count, 2 * BLOCK),
      .longest = 6 * group->request->k + STRIPE,
  };
  Arena arena = {0};
  FILL_ARENA(arena, take_multiplier(&multiplier, &arena));
  if (!arena.memory)
    return false;
  choose_centre(&multiplier.splitter, group->data);
  admit_queries(&multiplier);
  pass_through(&multiplier);
  for (size_t query = 0; query < group->count && !group->interrupted; query++)
    if (!group->declined[query]) {
      thin(&multiplier, query);
      measure_candidates(&multiplier, query);
    }
  free(arena.memory);
  return true;
}

bool screen_by_byte_products(Group *group) {
  return screen_by_products(group, BYTES, group->codes->whole.tile->top / 2);
}

bool screen_by_short_products(Group *group) { return screen_by_products(group, SHORTS, INT16_MAX); }
