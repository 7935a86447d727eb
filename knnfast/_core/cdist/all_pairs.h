// The distance from every query to every point of the data.
//
// The table is filled a *patch* at a time: a *band* of queries against a *panel* of the data. Both
// are widened into buffers that fit the cache, so neither matrix is ever copied whole. With too few
// queries to repay that, the data is *streamed*: transposed in registers and measured at once.
#pragma once

#include "bytetile/code_tile.h"
#include "platform/status.h"

typedef struct {
  Metric metric; // with no periods. For cosine, the points are not yet unit vectors
  Points queries, data;
  double *distances;
  size_t query_step, data_step; // through the distances
  bool streamed;
  const CodeTile *tile; // NULL unless the patches are measured in whole numbers
  size_t band, panel;   // in rows
  size_t panels, patches;
  double seconds_a_patch; // a guess
} AllPairs;

enum {
  LONGEST_BAND = 128, // packing a panel costs about as much as measuring two queries against it
  SHORTEST_BAND = 8,
  LONGEST_BYTE_BAND = 256,
  FEWEST_BYTES = 12,       // in a row, for the code tile...
  FEWEST_QUERY_BYTES = 64, // ...and in all the queries, to repay coding the data
  MOST_STREAMED = 2,
  BAND_VALUES = 1 << 17,
  PANEL_VALUES = 1 << 14, // for the second-level cache
};

// Whether the code tile could take these matrices as they are, and would be quicker.
INLINE bool are_codes(Metric metric, Points a, Points b) {
  bool whole = a.dtype == UINT8 && b.dtype == UINT8 && !metric.directions;
  return whole && is_summed_plainly(metric.power) &&
         (metric.root == NO_ROOT || metric.root == SQUARE_ROOT) && a.dims >= FEWEST_BYTES &&
         a.dims <= MOST_CODED_DIMS && LESSER(a.count, b.count) * a.dims >= FEWEST_QUERY_BYTES;
}

INLINE void size_byte_patches(AllPairs *plan) {
  size_t dims = plan->data.dims, panel = LESSER(PANEL_VALUES * sizeof(double) / dims, STRIPE);
  size_t band = LESSER(BAND_VALUES * sizeof(double) / dims, LONGEST_BYTE_BAND);
  plan->band = LESSER(band, plan->queries.count);
  plan->panel = round_up(LESSER(panel, plan->data.count), 2 * BLOCK);
}

INLINE void size_patches(AllPairs *plan) {
  bool slow = plan->metric.power == REAL_POWER; // its patches must stay brief
  size_t dims = plan->data.dims;
  size_t band = GREATER(LESSER(BAND_VALUES / dims, LONGEST_BAND), slow ? 1 : SHORTEST_BAND);
  plan->streamed = slow || plan->queries.count <= MOST_STREAMED;
  plan->band = LESSER(band, plan->queries.count);
  size_t panel = (plan->band <= 2 * SHORTEST_BAND ? PANEL_VALUES / 8 : PANEL_VALUES) / dims;
  plan->panel =
      round_up(GREATER(LESSER(panel, plan->data.count), 1), plan->streamed ? BLOCK / 2 : BLOCK);
}

// Plans a C-ordered table with a row for each of `a`. Neither matrix may be empty, and `tile` must
// be NULL unless they are codes.
INLINE AllPairs plan_all_pairs(Metric metric, Points a, Points b, const CodeTile *tile,
                               double *distances) {
  // Distances are symmetric, so `a` serves as the data if `b` would leave a block mostly empty.
  AllPairs plan = {metric, a, b, distances, .query_step = b.count, .data_step = 1};
  if (b.count < BLOCK / 2 && a.count > b.count)
    plan = (AllPairs){metric, b, a, distances, .query_step = 1, .data_step = b.count};

  // Some tiles multiply only seven bits, and all of them take two blocks at a time.
  if (tile && (metric.power != SQUARE || tile->top == UINT8_MAX) && plan.data.count >= BLOCK)
    plan.tile = tile;
  (plan.tile ? size_byte_patches : size_patches)(&plan);
  plan.panels = (plan.data.count + plan.panel - 1) / plan.panel;
  plan.patches = plan.panels * ((plan.queries.count + plan.band - 1) / plan.band);
  double term = metric.power == REAL_POWER ? 1e-8 : plan.tile ? 4e-12 : 4e-11;
  double root = metric.root == NO_ROOT || metric.root == SQUARE_ROOT ? 3e-10 : 1e-8,
         packing = 8e-11;
  plan.seconds_a_patch = (double)plan.panel * ((double)a.dims * packing +
                                               (double)plan.band * ((double)a.dims * term + root));
  return plan;
}

// The points need not have been checked: a value that is not finite is reported as
// DISTANCE_OVERFLOW too.
KERNEL(Status, measure_patches, (const AllPairs *plan, size_t start, size_t stop));
