#include "bits/coefficients.h"
#include "collect/collector.h"
#include "platform/simd/popcount.h"

// Some queries on their way through the panels.
typedef struct {
  BitWork work;
  int32_t *queries;
  BitScreen screens[MOST_BIT_QUERIES];
  int32_t sizes[MOST_BIT_QUERIES];
} BitGroup;

// Makes room for `count` queries. The caller frees `work.passed`, which is NULL if there is none.
static bool open_group(BitGroup *group, const Bits *bits, size_t count) {
  size_t words = count * words_a_query(bits);
  Passed *passed = malloc(count * sizeof *passed + (words + bits->words) * sizeof(int32_t));
  group->work = (BitWork){
      .bits = bits, .screens = group->screens, .shift = screen_shift(bits), .passed = passed};
  if (!passed)
    return false;
  group->work.queries = group->queries = (int32_t *)(passed + count);
  if (needs_sizes(bits->coefficient))
    group->work.zeros = memset(group->queries + words, 0, bits->words * sizeof(int32_t));
  return true;
}

static void load_group(BitGroup *group, const Points *queries, size_t start, size_t count) {
  const Bits *bits = group->work.bits;
  group->work.count = count;
  group->work.has_strangers = false;
  for (size_t i = 0; i < count; i++) {
    int32_t *query = group->queries + i * words_a_query(bits), size = 0;
    group->work.has_strangers |= pack_query(bits, queries, start + i, query);
    for (size_t word = 0; group->work.zeros && word < bits->words; word++)
      size += count_bits((unsigned)query[word]);
    group->sizes[i] = size;
    group->screens[i] = (BitScreen){0, INT32_MAX};
  }
}

// The distances of a block of the last panel. Each case is a loop that the compiler vectorises.
static void block_distances(const BitGroup *group, const Passed *passed, size_t lane,
                            double *restrict distances) {
  const int32_t *mismatches = passed->mismatches + lane, *sizes = group->work.sizes + lane;
  const int32_t columns = (int32_t)group->work.bits->columns, own = group->sizes[passed->query];
  switch (group->work.bits->coefficient) {
#define AS_CASE(coefficient)                                                                       \
  case coefficient:                                                                                \
    KEEP_ROLLED                                                                                    \
    for (int i = 0; i < BLOCK; i++)                                                                \
      distances[i] = bit_distance(coefficient, columns, mismatches[i], own, sizes[i]);             \
    return;
    EVERY_COEFFICIENT(AS_CASE)
  }
}

// Rows come in order, so one that ties with the k-th best loses to it.
INLINE double bound_of(const Collector *collector) {
  double kth = collector->kth_distance;
  return !collector->careful ? collector->bound : kth > 0 ? double_of(bits_of(kth) - 1) : -1;
}

INLINE Lanes passing(const BitGroup *group, const Passed *passed, size_t lane) {
  BitScreen screen = group->screens[passed->query];
  vi keys = vi_shift_left(vi_load(passed->mismatches + lane), group->work.shift);
  vi sizes = vi_load(group->work.sizes + lane);
  EACH_PART (vi)
    keys.part[i] = pi_sub(keys.part[i], pi_mul(sizes.part[i], pi_set(screen.slope)));
  return vi_lt(keys, vi_set(screen.limit));
}

static void offer_panel(BitGroup *group, const Passed *passed, size_t panel, Collector *collector) {
  const Bits *bits = group->work.bits;
  const size_t first = panel * PANEL, rows = LESSER(bits->count - first, PANEL);
  const double before = bound_of(collector);
  uint64_t lanes = 0; // found together, which spares a branch for each block
  UNROLL
  for (size_t lane = 0; lane < PANEL; lane += BLOCK)
    lanes |= (uint64_t)passing(group, passed, lane) << lane;
  lanes &= UINT64_MAX >> (PANEL - rows);
  unsigned blocks = 0;
  UNROLL
  for (int block = 0; block < PANEL / BLOCK; block++)
    blocks |= (unsigned)((lanes >> block * BLOCK & ALL_VI_LANES) != 0) << block;
  for (; blocks; blocks &= blocks - 1) {
    size_t lane = (size_t)lowest_bit(blocks) * BLOCK;
    double each[BLOCK];
    block_distances(group, passed, lane, each);
    BlockValues distances = load_block_values(each);
    Lanes near = at_most(distances, bound_of(collector)) & (Lanes)(lanes >> lane);
    vi numbers = vi_count_from((int32_t)(first + lane));
    if (near)
      collector_offer(collector, distances, numbers, numbers, near);
  }
  if (bound_of(collector) < before)
    group->screens[passed->query] =
        screen_within(bits, group->sizes[passed->query], bound_of(collector));
}

Status TARGETED(search_bits)(const Bits *bits, BitTile *tile, const Request *request,
                             const Points *queries, size_t start, size_t stop) {
  const Points data = {.count = bits->count};
  size_t count = stop - start, opened = 0, panels = panel_count(bits);
  BitGroup group;
  Collector *collectors = malloc(count * sizeof *collectors);
  Status status = open_group(&group, bits, count) && collectors ? SUCCESS : OUT_OF_MEMORY;
  if (status == SUCCESS)
    load_group(&group, queries, start, count);
  for (; opened < count && status == SUCCESS; opened++) {
    Collector *collector = collectors + opened;
    collector_open(collector, request, &data);
    status = collector_begin(collector, NULL, start + opened);
    group.screens[opened] = screen_within(bits, group.sizes[opened], bound_of(collector));
  }
  size_t next = request->skip == SKIP_UP_TO_OWN_ROW ? start / PANEL : 0;
  while (next < panels && status == SUCCESS) {
    next = tile(&group.work, next, panels);
    for (size_t i = 0; i < group.work.passed_count; i++) {
      const Passed *passed = group.work.passed + i;
      offer_panel(&group, passed, next - 1, collectors + passed->query);
    }
  }
  for (size_t i = 0; i < opened; i++) {
    status = status == SUCCESS ? collector_finish(collectors + i) : status;
    collector_close(collectors + i);
  }
  free(collectors);
  free(group.work.passed);
  return status;
}

// `distances` is the table's row for the group's first query.
static void write_panel(const BitGroup *group, size_t panel, double *distances) {
  const size_t points = group->work.bits->count, first = panel * PANEL;
  for (size_t query = 0; query < group->work.count; query++) {
    double last[PANEL], *row = distances + query * points + first;
    double *to = first + PANEL > points ? last : row;
    for (size_t lane = 0; lane < PANEL; lane += BLOCK)
      block_distances(group, group->work.passed + query, lane, to + lane);
    if (to == last)
      memcpy(row, last, (points - first) * sizeof *row);
  }
}

Status TARGETED(fill_bit_patches)(const Bits *bits, BitTile *tile, const Points *queries,
                                  double *distances, size_t start, size_t stop) {
  size_t panels = panel_count(bits), across = (panels + PANELS_A_PATCH - 1) / PANELS_A_PATCH;
  BitGroup group;
  if (!open_group(&group, bits, LESSER(queries->count, QUERIES_A_PATCH)))
    return OUT_OF_MEMORY;
  for (size_t patch = start; patch < stop; patch++) {
    size_t first = patch / across * QUERIES_A_PATCH, panel = patch % across * PANELS_A_PATCH;
    load_group(&group, queries, first, LESSER(queries->count - first, QUERIES_A_PATCH));
    for (size_t end = LESSER(panel + PANELS_A_PATCH, panels); panel < end; panel++) {
      tile(&group.work, panel, panel + 1); // every row passes
      write_panel(&group, panel, distances + first * bits->count);
    }
  }
  free(group.work.passed);
  return SUCCESS;
}
