// The distance from every query to every point of the data.
//
// The table is filled a *patch* at a time: a *band* of queries against a *panel* of the data. Both
// are widened into buffers that fit the cache, so neither matrix is ever copied whole. With too few
// queries to repay that, the data is *streamed*: transposed in registers and measured at once.
#pragma once

#include "request.h"

typedef struct {
  Metric metric; // with no periods. For cosine, the points are not yet unit vectors
  Points queries, data;
  double *distances;
  size_t query_step, data_step; // through the distances
  bool streamed;
  size_t band, panel; // in rows
  size_t panels, patches;
  double seconds_a_patch; // a guess
} AllPairs;

enum {
  LONGEST_BAND = 128, // packing a panel costs about as much as measuring two queries against it
  SHORTEST_BAND = 8,
  MOST_STREAMED = 2,
  BAND_VALUES = 1 << 17,
  PANEL_VALUES = 1 << 14, // for the second-level cache
};

// Plans a C-ordered table with a row for each of `a`. Neither matrix may be empty.
INLINE AllPairs plan_all_pairs(Metric metric, Points a, Points b, double *distances) {
  // Distances are symmetric, so `a` serves as the data if `b` would leave a block mostly empty.
  AllPairs plan = {metric, a, b, distances, .query_step = b.count, .data_step = 1};
  if (b.count < BLOCK / 2 && a.count > b.count)
    plan = (AllPairs){metric, b, a, distances, .query_step = 1, .data_step = b.count};

  bool slow = metric.power == REAL_POWER; // its patches must stay brief, however long the rows
  size_t band = GREATER(LESSER(BAND_VALUES / a.dims, LONGEST_BAND), slow ? 1 : SHORTEST_BAND);
  plan.streamed = slow || plan.queries.count <= MOST_STREAMED;
  plan.band = LESSER(band, plan.queries.count);
  size_t panel = (plan.band <= 2 * SHORTEST_BAND ? PANEL_VALUES / 8 : PANEL_VALUES) / a.dims;
  plan.panel =
      round_up(GREATER(LESSER(panel, plan.data.count), 1), plan.streamed ? BLOCK / 2 : BLOCK);
  plan.panels = (plan.data.count + plan.panel - 1) / plan.panel;
  plan.patches = plan.panels * ((plan.queries.count + plan.band - 1) / plan.band);
  double term = slow ? 1e-8 : 4e-11, root = metric.root < PTH_ROOT ? 3e-10 : 1e-8;
  plan.seconds_a_patch = (double)plan.panel * ((double)(plan.band + 2) * (double)a.dims * term +
                                               (double)plan.band * root);
  return plan;
}

// The points need not have been checked: a value that is not finite, or a zero vector under
// cosine, is reported as DISTANCE_OVERFLOW too.
KERNEL(Status, measure_patches, (const AllPairs *plan, size_t start, size_t stop));
