#include "all_pairs.h"

#include <float.h>
#include <stdlib.h>

#include "gather.h"
#include "tile.h"

// How many queries the tile takes at once: as many as leave their sums in registers.
enum { GROUP = vd_PARTS == 1 ? 4 : 2 };

typedef struct {
  const AllPairs *plan;
  Screen screen; // only for its p: these sums are never estimates
  size_t first_query, queries, first_point, points;
  double *band, *panel;
} Patch;

INLINE double *distance_at(const Patch *patch, size_t query, size_t point) {
  const AllPairs *plan = patch->plan;
  return plan->distances + (patch->first_query + query) * plan->query_step +
         (patch->first_point + point) * plan->data_step;
}

INLINE Source source_of(const AllPairs *plan, Points points) {
  return (Source){points, .directions = plan->metric.root == HALVED};
}

static void load_band(const Patch *patch) {
  Source source = source_of(patch->plan, patch->plan->queries);
  read_rows(&source, patch->first_query, patch->first_query + patch->queries, patch->band);
}

static void load_panel(const Patch *patch) {
  Source source = source_of(patch->plan, patch->plan->data);
  for (size_t point = 0; point < patch->points; point += BLOCK)
    gather_block(&source, NULL, patch->first_point + point, patch->points - point,
                 patch->panel + point * source.points.dims);
}

// Redoes the distances of a block's `doubtful` lanes. Returns whether they are finite.
OUTLINE bool rescue(const Patch *patch, size_t query, size_t point, Lanes doubtful) {
  const AllPairs *plan = patch->plan;
  size_t dims = plan->data.dims;
  const double *values = patch->band + query * dims;
  // Equal points are the usual cause. Their distance is right already, and the tile finds them.
  BlockValues largest_gaps;
  measure_block((Form){LARGEST, dims, false}, &patch->screen, patch->panel + point * dims, FLOAT64,
                values, 1, &largest_gaps);
  for (doubtful &= ~at_most(largest_gaps, 0); doubtful; doubtful &= doubtful - 1) {
    size_t at = point + lowest_bit(doubtful);
    double distance = distance_to(&plan->metric, &plan->data, patch->first_point + at, values);
    if (!((*distance_at(patch, query, at) = distance) <= DBL_MAX))
      return false;
  }
  return true;
}

// Writes the distances from a query to a block. Returns whether they are finite.
INLINE bool report(const Patch *patch, const Metric *metric, size_t query, size_t point,
                   BlockValues sums) {
  size_t count = LESSER(patch->points - point, BLOCK), step = patch->plan->data_step;
  Lanes present = first_lanes(count);
  double spill[BLOCK], *distances = distance_at(patch, query, point);
  double *to = count == BLOCK && step == 1 ? distances : spill;
  vd_store(to, roots_of(metric, sums.half[0], present & ALL_VD_LANES));
  vd_store(to + VD_LANES, roots_of(metric, sums.half[1], present >> VD_LANES));
  if (to == spill)
    for (size_t lane = 0; lane < count; lane++)
      distances[lane * step] = spill[lane];

  Lanes doubtful = needing_rescue(metric, sums.half[0]) | needing_rescue(metric, sums.half[1])
                                                              << VD_LANES;
  if (!RARELY((doubtful | ~at_most(sums, DBL_MAX)) & present))
    return true;
  bool has_nan = ~at_most(sums, INFINITY) & present;
  return rescues(metric) && !has_nan && rescue(patch, query, point, doubtful & present);
}

INLINE bool measure_queries(Form form, const Patch *patch, size_t query, int count) {
  const Metric metric = patch->plan->metric;
  for (size_t point = 0; point < patch->points; point += BLOCK) {
    BlockValues sums[GROUP];
    measure_block(form, &patch->screen, patch->panel + point * form.dims, FLOAT64,
                  patch->band + query * form.dims, count, sums);
    UNROLL
    for (int i = 0; i < count; i++)
      if (!report(patch, &metric, query + i, point, sums[i]))
        return false;
  }
  return true;
}

INLINE bool measure_band(Form form, const Patch *patch) {
  size_t query = 0;
  for (; query + GROUP <= patch->queries; query += GROUP)
    if (!measure_queries(form, patch, query, GROUP))
      return false;
  for (; query < patch->queries; query++)
    if (!measure_queries(form, patch, query, 1))
      return false;
  return true;
}

// The tile only estimates a real power.
static bool measure_one_by_one(const Patch *patch) {
  const AllPairs *plan = patch->plan;
  for (size_t query = 0; query < patch->queries; query++)
    for (size_t point = 0; point < patch->points; point++) {
      double distance = distance_to(&plan->metric, &plan->data, patch->first_point + point,
                                    patch->band + query * plan->data.dims);
      if (!((*distance_at(patch, query, point) = distance) <= DBL_MAX))
        return false;
    }
  return true;
}

// A sum shows a NaN among its terms, which saves a pass over the points, but a maximum does not.
// Only the first band and panel ask, as between them they meet every point.
static bool hides_nan(const Patch *patch) {
  const AllPairs *plan = patch->plan;
  if (plan->metric.power != LARGEST && plan->metric.power != REAL_POWER)
    return false;
  size_t query = patch->first_query, point = patch->first_point;
  return (!point && !TARGETED(all_finite)(&plan->queries, query, query + patch->queries)) ||
         (!query && !TARGETED(all_finite)(&plan->data, point, point + patch->points));
}

static bool measure_patch(const Patch *shared) {
  const Patch patch = *shared; // a copy, which the compiler knows that no distance overwrites
  if (patch.screen.power == REAL_POWER)
    return !hides_nan(shared) && measure_one_by_one(shared);
  load_panel(shared);
  bool finite;
  WITH_FORM(&patch.screen, patch.plan->data.dims, form, finite = measure_band(form, &patch));
  return finite && !hides_nan(shared);
}

Status TARGETED(measure_patches)(const AllPairs *plan, size_t start, size_t stop) {
  size_t dims = plan->data.dims;
  char *memory = malloc((plan->panel + plan->band) * dims * sizeof(double) + CACHE_LINE);
  if (!memory)
    return OUT_OF_MEMORY;
  Patch patch = {plan, {.power = plan->metric.power, .p = plan->metric.p}};
  patch.panel = (double *)round_up((uintptr_t)memory, CACHE_LINE);
  patch.band = patch.panel + plan->panel * dims;

  bool finite = true;
  for (size_t number = start; number < stop && finite; number++) {
    patch.first_point = number % plan->panels * plan->panel;
    patch.points = LESSER(plan->data.count - patch.first_point, plan->panel);
    if (number == start || !patch.first_point) {
      patch.first_query = number / plan->panels * plan->band;
      patch.queries = LESSER(plan->queries.count - patch.first_query, plan->band);
      load_band(&patch);
    }
    finite = measure_patch(&patch);
  }
  free(memory);
  return finite ? SUCCESS : DISTANCE_OVERFLOW;
}
