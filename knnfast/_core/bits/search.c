// A query's *tally* for a row is the count of its picks. Where only mismatches matter and the picks
// are set bits, half the row's blanks are added. Then twice the tally, plus the odd blank, is the
// columns plus the query's size less the mismatches. So one comparison screens for every metric.
#include "bits/coefficients.h"
#include "bits/count.h"
#include "collect/collector.h"

typedef struct {
  Picks picks;
  bool adds_blanks;
  int32_t size;
  vi *tally; // between its runs
  // The digits of the least that twice the tally, plus the odd blank, must be, by `unless_bit`.
  int32_t least[MOST_DIGITS + 1];
  Overlap overlap;
} Asker;

// Some queries on their way through the stripes. They go to collectors, or else to a table.
typedef struct {
  Bits bits;
  size_t count, longest;
  size_t picks, runs; // of them all
  Asker *askers;
  Collector *collectors;
  double *table;

  size_t first_row; // of the stripe, and its slices
  const int32_t *slices, *blanks;
  uint32_t sized; // a bit for each block whose rows' sizes have been read
  int32_t sizes[BIT_STRIPE];
} BitGroup;

static const int32_t NOTHING[VI_LANES];

INLINE size_t words_a_query(const Bits *bits) { return (bits->planes + 1) * bits->words; }

INLINE size_t entries_a_query(const Bits *bits) {
  size_t picks = bits->words * WORD_BITS + VI_LANES;
  return bits->reading == CATEGORIES ? (bits->planes + 1) * picks : picks;
}

static void pick_set_bits(const Bits *bits, const int32_t *words, int32_t *entries, Asker *asker) {
  int32_t first[VI_LANES], lanes = (int32_t)bits->lanes, count = 0;
  for (int i = 0; i < VI_LANES; i++)
    first[i] = i * lanes;
  vi offsets = vi_load(first);
  for (size_t half = 0; half < 2 * bits->words; half++) {
    Lanes set = (uint32_t)words[half / 2] >> half % 2 * VI_LANES & ALL_VI_LANES;
    vi_store_chosen(entries + count, offsets, set);
    count += count_bits(set);
    offsets = vi_add(offsets, vi_set(VI_LANES * lanes));
  }
  vi_store(entries + count, vi_set((int32_t)(words_a_stripe(bits) - bits->lanes))); // all zeros
  asker->picks = (Picks){entries, round_up((size_t)GREATER(count, 1), SLICES_A_STEP), false};
  asker->size = count;
  asker->adds_blanks = !needs_sizes(bits->coefficient);
}

static void pick_codes(const Bits *bits, const int32_t *words, int32_t *entries, Asker *asker) {
  *asker = (Asker){.picks = {entries, round_up(bits->columns, SLICES_A_STEP), true}};
  for (size_t column = 0; column < asker->picks.length; column++) {
    const int32_t *word = words + column / WORD_BITS;
    int32_t is_known = unless_bit(word[bits->planes * bits->words], column % WORD_BITS);
    *entries++ = column < bits->columns ? is_known : 0;
    for (size_t plane = 0; plane < bits->planes; plane++)
      *entries++ = unless_bit(word[plane * bits->words], column % WORD_BITS);
  }
}

static bool has_strangers(const Bits *bits, const int32_t *words) {
  int32_t any = 0;
  for (size_t word = 0; word < bits->words; word++)
    any |= words[bits->planes * bits->words + word];
  return any;
}

// Returns false if it is out of memory. The caller frees `askers`.
static bool open_group(BitGroup *group, const Bits *bits, const Points *queries, size_t start,
                       size_t count) {
  const size_t stride = words_a_query(bits), room = entries_a_query(bits);
  size_t each = sizeof(Asker) + bits->digits * sizeof(vi) + (stride + room) * sizeof(int32_t);
  *group = (BitGroup){.bits = *bits, .count = count, .askers = malloc(count * each + CACHE_LINE)};
  if (!group->askers)
    return false;
  vi *tallies = (vi *)round_up((uintptr_t)(group->askers + count), CACHE_LINE);
  int32_t *words = (int32_t *)(tallies + count * bits->digits), *entries = words + count * stride;
  memset(words, 0, count * stride * sizeof *words);
  if (!queries) {
    intptr_t rows[MOST_BIT_QUERIES] = {0};
    for (size_t i = 0; i < count; i++)
      rows[i] = (intptr_t)(start + i);
    TARGETED(unpack_rows)(bits, rows, count, words, stride);
  }
  for (size_t i = 0; i < count; i++, words += stride) {
    Asker *asker = group->askers + i;
    if (queries)
      pack_query(bits, queries, start + i, words);
    bool by_codes = bits->planes > 1 || has_strangers(bits, words);
    (by_codes ? pick_codes : pick_set_bits)(bits, words, entries, asker);
    entries += asker->picks.length * (by_codes ? bits->planes + 1 : 1);
    asker->tally = tallies + i * bits->digits;
    group->picks += asker->picks.length;
    group->runs += (asker->picks.length + SLICES_A_RUN - 1) / SLICES_A_RUN;
    group->longest = GREATER(group->longest, asker->picks.length);
  }
  return true;
}

// Makes the query pass every row within `bound`.
static void set_screen(const Bits *bits, Asker *asker, double bound) {
  const int32_t columns = (int32_t)bits->columns;
  int32_t least = 2 * columns + 1;
  asker->overlap = (Overlap){0};
  if (bound >= 0 && needs_sizes(bits->coefficient)) {
    asker->overlap = overlap_within(bits, asker->size, bound);
    least = 2 * asker->overlap.least;
  } else if (bound >= 0) {
    int32_t matches = GREATER(columns - most_mismatches(bits->coefficient, columns, bound), 0);
    least = asker->adds_blanks ? matches + asker->size : 2 * matches;
  }
  for (size_t digit = 0; digit <= MOST_DIGITS; digit++)
    asker->least[digit] = (int32_t)((uint32_t)least >> digit & 1) - 1;
}

// The rows whose tallies are high enough. From the lowest digit up, a digit that differs decides.
INLINE vi reaching(const BitGroup *group, const Asker *asker, const vi *tally) {
  vi rows = vi_or(vi_load(group->blanks), vi_set(asker->least[0]));
  UNROLL
  for (size_t digit = 0; digit < RUN_DIGITS; digit++)
    rows = vi_majority(rows, tally[digit], vi_set(asker->least[digit + 1]));
  KEEP_ROLLED
  for (size_t digit = RUN_DIGITS; digit < group->bits.digits; digit++)
    rows = vi_majority(rows, tally[digit], vi_set(asker->least[digit + 1]));
  return rows;
}

// The rows that meet an overlap's limit, by long multiplication.
static vi overlapping(const BitGroup *group, const Overlap *overlap, const vi *tally) {
  const size_t digits = group->bits.digits, lanes = group->bits.lanes;
  vi sums[MOST_DIGITS + FRACTION_DIGITS + 1], rows = vi_set(-1), carry = vi_set(0);
  for (size_t digit = 0; digit < digits + FRACTION_DIGITS; digit++)
    sums[digit] = vi_set(0);
  for (unsigned slope = (unsigned)overlap->slope; slope; slope &= slope - 1) {
    vi *shifted = sums + lowest_bit(slope);
    for (size_t digit = 0; digit < digits; digit++)
      carry = vi_add_to_digit(shifted + digit, vi_load(group->blanks + digit * lanes), carry);
    shifted[digits] = carry;
    carry = vi_set(0);
  }
  for (size_t digit = 0; digit < digits + FRACTION_DIGITS; digit++) {
    vi sum = sums[digit];
    if (digit >= FRACTION_DIGITS)
      carry = vi_add_to_digit(&sum, tally[digit - FRACTION_DIGITS], carry);
    rows = vi_majority(rows, sum, vi_set(unless_bit(overlap->limit, digit)));
  }
  return vi_or(rows, carry);
}

INLINE vi sizes_of_block(BitGroup *group, size_t block) {
  const Bits *bits = &group->bits;
  if (!(group->sized >> block & 1)) {
    vi blanks = counts_of_block(group->blanks, bits->lanes, bits->digits, block);
    vi_store(group->sizes + block * BLOCK, vi_sub(vi_set((int32_t)bits->columns), blanks));
    group->sized |= 1u << block;
  }
  return vi_load(group->sizes + block * BLOCK);
}

INLINE vi mismatches_of_block(BitGroup *group, const Asker *asker, const vi *tally, size_t block) {
  vi counts = counts_of_block((const int32_t *)tally, VI_LANES, group->bits.digits, block);
  vi columns = vi_set((int32_t)group->bits.columns);
  if (asker->picks.by_codes)
    return vi_sub(columns, counts);
  vi rest = asker->adds_blanks ? vi_sub(columns, counts_of_block(group->blanks, 0, 1, block))
                               : sizes_of_block(group, block);
  return vi_sub(vi_add(rest, vi_set(asker->size)), vi_add(counts, counts));
}

// Each case is a loop that the compiler vectorises.
INLINE void block_distances(BitGroup *group, const Asker *asker, const vi *tally, size_t block,
                            double *restrict distances) {
  const Bits *bits = &group->bits;
  const int32_t columns = (int32_t)bits->columns, own_size = asker->size;
  const int32_t *sizes = group->sizes + block * BLOCK;
  int32_t mismatches[BLOCK];
  vi_store(mismatches, mismatches_of_block(group, asker, tally, block));
  switch (bits->coefficient) {
#define AS_CASE(coefficient)                                                                       \
  case coefficient:                                                                                \
    KEEP_ROLLED                                                                                    \
    for (int i = 0; i < BLOCK; i++)                                                                \
      distances[i] = bit_distance(coefficient, columns, mismatches[i], own_size, sizes[i]);        \
    return;
    EVERY_COEFFICIENT(AS_CASE)
  }
}

// Rows come in order, so one that ties with the k-th best loses to it.
INLINE double bound_of(const Collector *collector) {
  double kth = collector->kth_distance;
  return !collector->careful ? collector->bound : kth > 0 ? double_of(bits_of(kth) - 1) : -1;
}

// A bit for each block that has any of the rows.
INLINE uint32_t blocks_with(vi rows) {
  uint32_t blocks = vi_nonzero(vi_and(rows, vi_set(0xffff))) |
                    vi_nonzero(vi_shift_right(rows, BLOCK)) << VI_LANES;
  // Interleaves the halves, as in Warren's Hacker's Delight.
  static const uint32_t MOVED[] = {0x0000ff00, 0x00f000f0, 0x0c0c0c0c, 0x22222222};
  UNROLL
  for (int i = 0; i < 4; i++) {
    uint32_t changes = (blocks ^ blocks >> (8 >> i)) & MOVED[i];
    blocks ^= changes ^ changes << (8 >> i);
  }
  return blocks;
}

INLINE size_t count_rows(vi rows) {
  int32_t words[VI_LANES], count = 0;
  vi_store(words, rows);
  for (int lane = 0; lane < VI_LANES; lane++)
    count += count_bits((unsigned)words[lane]);
  return (size_t)count;
}

// The `wanted` rows with the highest tallies and all that tie with them, found from the top digit
// down.
static vi highest(const BitGroup *group, const vi *tally, vi open, size_t wanted) {
  vi sure = vi_set(0);
  for (size_t digit = group->bits.digits; digit--;) {
    vi higher = vi_and(open, tally[digit]);
    vi are_enough = vi_set(-(int32_t)(count_rows(vi_or(sure, higher)) >= wanted));
    sure = vi_or(sure, vi_xor(higher, vi_and(higher, are_enough)));
    open = vi_xor(vi_xor(open, higher), vi_and(open, are_enough));
  }
  return vi_or(sure, open);
}

// Whether a row is sure not to be wanted once enough in its stripe have higher tallies.
INLINE bool tallies_rank(const BitGroup *group, const Request *request) {
  bool hides_many = request->mask || request->skip == SKIP_UP_TO_OWN_ROW;
  bool is_full = group->first_row + BIT_STRIPE <= group->bits.count;
  Coefficient coefficient = group->bits.coefficient;
  return request->goal == NEAREST && !hides_many && is_full && !needs_sizes(coefficient);
}

OUTLINE void offer_stripe(BitGroup *group, size_t query, const vi *tally, vi rows) {
  Asker *asker = group->askers + query;
  Collector *collector = group->collectors + query;
  if (asker->overlap.slope)
    rows = vi_and(rows, overlapping(group, &asker->overlap, tally));
  double bound = bound_of(collector);
  if (bound == INFINITY && tallies_rank(group, collector->request))
    rows = highest(group, tally, rows, collector->wanted + collector->hides_own_row);
  uint32_t lanes[VI_LANES];
  vi_store((int32_t *)lanes, rows);
  for (uint32_t blocks = blocks_with(rows); blocks;) {
    size_t block = (size_t)lowest_bit(blocks), first = group->first_row + block * BLOCK;
    if (first >= group->bits.count)
      return;
    blocks &= blocks - 1;
    double each[BLOCK];
    block_distances(group, asker, tally, block, each);
    BlockValues distances = load_block_values(each);
    Lanes near = at_most(distances, bound) & first_lanes(group->bits.count - first);
    near &= lanes[block / 2] >> block % 2 * BLOCK;
    vi numbers = vi_count_from((int32_t)first);
    if (near)
      collector_offer(collector, distances, numbers, numbers, near);
    if (bound_of(collector) < bound) {
      set_screen(&group->bits, asker, bound = bound_of(collector));
      blocks &= blocks_with(reaching(group, asker, tally));
    }
  }
}

OUTLINE void write_stripe(BitGroup *group, size_t query, const vi *tally) {
  const size_t rows = LESSER(group->bits.count - group->first_row, BIT_STRIPE);
  double last[BLOCK], *to = group->table + query * group->bits.count + group->first_row;
  for (size_t row = 0; row < rows; row += BLOCK)
    block_distances(group, group->askers + query, tally, row / BLOCK,
                    row + BLOCK > rows ? last : to + row);
  memcpy(to + rows / BLOCK * BLOCK, last, rows % BLOCK * sizeof *to);
}

OUTLINE void add_run_of_codes(const BitGroup *group, const Picks *picks, size_t start,
                              const int32_t *before, size_t step, vi *sums) {
  add_run(true, &group->bits, group->slices, picks, start, before, step, sums);
}

static void count_stripes(BitGroup *group, size_t start, size_t stop) {
  const Bits *bits = &group->bits;
  // The CPU cannot foresee the picks. If they cover most of a stripe, each run fetches some of the
  // next.
  const size_t lines = words_a_stripe(bits) / VI_LANES;
  const size_t lines_a_run = group->picks > bits->columns ? lines / group->runs + 1 : 0;
  for (size_t stripe = start; stripe < stop; stripe++) {
    group->sized = 0;
    group->first_row = stripe * BIT_STRIPE;
    group->slices = bits->stripes + stripe * words_a_stripe(bits);
    group->blanks = group->slices + blanks_offset(bits);
    const int32_t *next = group->slices + words_a_stripe(bits);
    size_t fetched = stripe + 1 < stop ? 0 : lines;
    for (size_t pick = 0; pick < group->longest; pick += SLICES_A_RUN)
      for (size_t query = 0; query < group->count; query++) {
        const Asker *asker = group->askers + query;
        if (pick >= asker->picks.length)
          continue;
        for (size_t end = LESSER(fetched + lines_a_run, lines); fetched < end; fetched++)
          PREFETCH(next + fetched * VI_LANES);
        const bool is_last = pick + SLICES_A_RUN >= asker->picks.length;
        const int32_t *before = pick                 ? (const int32_t *)asker->tally
                                : asker->adds_blanks ? group->blanks + bits->lanes
                                                     : NOTHING;
        const size_t step = pick ? VI_LANES : asker->adds_blanks ? bits->lanes : 0;
        vi finished[MOST_DIGITS], *tally = is_last ? finished : asker->tally;
        if (asker->picks.by_codes)
          add_run_of_codes(group, &asker->picks, pick, before, step, tally);
        else
          add_run(false, bits, group->slices, &asker->picks, pick, before, step, tally);
        if (is_last && group->table) {
          write_stripe(group, query, finished);
        } else if (is_last) {
          vi rows = reaching(group, asker, finished);
          if (RARELY(vi_nonzero(rows)))
            offer_stripe(group, query, finished, rows);
        }
      }
  }
}

Status TARGETED(search_bits)(const Bits *bits, const Request *request, const Points *queries,
                             size_t start, size_t stop) {
  const Points data = {.count = bits->count};
  size_t count = stop - start, opened = 0;
  BitGroup group;
  bool is_open = open_group(&group, bits, queries, start, count);
  Collector *collectors = group.collectors = malloc(count * sizeof *collectors);
  Status status = is_open && collectors ? SUCCESS : OUT_OF_MEMORY;
  for (; opened < count && status == SUCCESS; opened++) {
    collector_open(collectors + opened, request, &data);
    status = collector_begin(collectors + opened, NULL, start + opened);
    set_screen(bits, group.askers + opened, bound_of(collectors + opened));
  }
  size_t first = request->skip == SKIP_UP_TO_OWN_ROW ? start / BIT_STRIPE : 0;
  if (status == SUCCESS)
    count_stripes(&group, first, stripe_count(bits));
  for (size_t i = 0; i < opened; i++) {
    status = status == SUCCESS ? collector_finish(collectors + i) : status;
    collector_close(collectors + i);
  }
  free(collectors);
  free(group.askers);
  return status;
}

Status TARGETED(fill_bit_patches)(const Bits *bits, const Points *queries, double *distances,
                                  size_t start, size_t stop) {
  const size_t stripes = stripe_count(bits), height = queries_together(bits, QUERIES_A_PATCH);
  const size_t across = (stripes + STRIPES_A_PATCH - 1) / STRIPES_A_PATCH;
  for (size_t patch = start; patch < stop; patch++) {
    size_t query = patch / across * height, stripe = patch % across * STRIPES_A_PATCH;
    BitGroup group;
    if (!open_group(&group, bits, queries, query, LESSER(queries->count - query, height)))
      return OUT_OF_MEMORY;
    group.table = distances + query * bits->count;
    count_stripes(&group, stripe, LESSER(stripe + STRIPES_A_PATCH, stripes));
    free(group.askers);
  }
  return SUCCESS;
}
