// What a wave holds. wave.c explains its steps.
#pragma once

#include "tree/wave.h"

enum {
  MOST_WANTED = 64, // beyond this, the leaves of one node give too loose a bound
  MOST_BLOCKS = 64, // with points to gather, for one query
  MOST_CAUGHT = WAVE * MOST_BLOCKS,
  TAGS = MOST_BLOCKS * BLOCK,
  MOST_MINIMA = 8 * VI_LANES,
  WORD_RANGE = 1 << 25, // of the high words of sums: 32 octaves below the bound
  WORD_SHIFT = 6,       // from that range to the 31 bits of a word
  SEEDS_PER_WANTED = 4,
  // From here on, the leaves near home give so loose a bound that it pays to spread twice, first to
  // a fraction of it.
  LEAST_REFINED_DIMS = 5,
  LEAVES_WORTH_REFINING = 5, // for each query of the last wave, beyond its seeds
  // From here on, a query with the wrong home reaches most of the tree. Its bound gives it away.
  LEAST_DIMS_FOR_STRAYS = 8,
  STRAY_RATIO = 32,
  // After this many waves in a row that share no node, so many more do not look for one.
  MOST_MISSES = 4,
  WAVES_APART = 16,
  CACHED_DEPTH = 3, // the nodes above it need no prefetch
  VISITS_AHEAD = 8, // how far down a list the prefetch runs
};
// Of the bound, by the number of spreads that are left. The least is for a query that just misses
// the leaf of its near copy.
static const double FRACTIONS[] = {0, 1, 0.15, 1.0 / 256};
// Under a bound this small, the steps of words may be finer than the floor of the margin.
#define SMALLEST_STEPPED 0x1p-900
#define NOWHERE SIZE_MAX
#define INFINITE_WORD 0x7ff00000

// A link, with a query's number in the wave in its spare bits. One to a node has a set of its
// children in place of a count.
typedef Link Visit;

typedef struct {
  Visit *items;
  size_t count;
} Visits;

// A word is a point's sum, coarsened, with a *tag* in its lowest bits: a block here, and a lane.
typedef struct {
  int32_t words[TAGS + VI_LANES];
  // For each block, what to add to a tag for its point's position and for its place in the sums.
  int32_t to_position[MOST_BLOCKS], to_sum[MOST_BLOCKS];
} Haul;

// A block that has points to gather.
typedef struct {
  int32_t position;
  uint16_t query, lanes;
} Catch;

typedef struct {
  double bound; // -1 once the query is left
  double radius;
  size_t slot;
  int32_t least_word;     // the high word that words count from
  uint32_t blocks, count; // gathered
  double best_sum;        // for k = 1
  size_t best;            // its position, or NOWHERE
} Member;

struct Wave {
  BlockValues sums[MOST_CAUGHT + 1];
  int32_t minima[WAVE][MOST_MINIMA];
  Haul haul[WAVE];
  Catch caught[MOST_CAUGHT + 1];
  Member members[WAVE];
  size_t count;
  uint32_t left;

  void *memory;
  Tree tree;
  const Batch *batch;
  const Request *request;
  Collector *collector;
  Margin margin;
  size_t wanted, query_bytes;
  bool uncached;
  size_t share; // of a list of visits, for each query
  Visit *lists[3];
  Visit homes[WAVE + VD_LANES];
  uint64_t last_steps[WAVE + VD_LANES]; // on the way to each: eight times a first step, plus a lane
  Visits steps;                         // the nodes on the ways home
  double *turns;                        // for each, a key that names the child that is next
  vd *paths;                            // for each, the sums to all its children
  Visits shared;                        // the nodes above those, which are on every query's way
  double *low, *high;                   // the box around the queries
  size_t seeds;                         // leaves that hold a few times k points
  bool refine;
  int misses, apart; // waves in a row that shared no node, and waves that are not to try
  double *queries;
};

INLINE void leave(Wave *wave, size_t query) {
  wave->left |= 1u << query;
  wave->members[query].bound = -1;
}

INLINE void measure(const Wave *wave, Form form, size_t query, size_t position, BlockValues *sums) {
  measure_block(form, &wave->margin, block_at(&wave->tree, form.dims, position),
                wave->tree.points.dtype, wave->queries + query * form.dims, 1, sums);
}
