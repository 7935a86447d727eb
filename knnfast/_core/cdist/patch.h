// One patch of the table of all_pairs.h. Its queries and points are numbered from 0.
#pragma once

#include <float.h>

#include "cdist/all_pairs.h"
#include "metric/gather.h"
#include "metric/tile.h"

// How far prefetches run ahead. They may run past the matrix, which does no harm.
enum { BYTES_AHEAD = 4096 };

// Sums become distances this many points at a time, while they are in the nearest cache.
enum { RUN = 256 };

typedef struct {
  const AllPairs *plan;
  Margin margin; // only for its p: these sums are never estimates
  size_t first_query, queries, first_point, points;
  const double *band;
  double *panel;
} Patch;

// Moves on to a patch, in a run of them from `start`. Returns whether it begins a band.
INLINE bool enter_patch(Patch *patch, size_t number, size_t start) {
  const AllPairs *plan = patch->plan;
  patch->first_point = number % plan->panels * plan->panel;
  patch->points = LESSER(plan->data.count - patch->first_point, plan->panel);
  patch->first_query = number / plan->panels * plan->band;
  patch->queries = LESSER(plan->queries.count - patch->first_query, plan->band);
  return number == start || !patch->first_point;
}

INLINE double *distance_at(const Patch *patch, size_t query, size_t point) {
  const AllPairs *plan = patch->plan;
  return plan->distances + (patch->first_query + query) * plan->query_step +
         (patch->first_point + point) * plan->data_step;
}

INLINE Source source_of(const AllPairs *plan, Points points) {
  return (Source){points, .directions = plan->metric.directions};
}

// Whether the distances are simply the roots of these sums.
INLINE bool are_plain(const Metric *metric, vd sums) {
  vd lowest = vd_set(rescues(metric) ? SMALLEST_ACCURATE_SUM : 0);
  return (vd_le(lowest, sums) & vd_le(sums, vd_set(DBL_MAX))) == ALL_VD_LANES;
}

#define gathered_sums TARGETED(gathered_sums)
#define stream_band TARGETED(stream_band)
#define report_sums TARGETED(report_sums)
#define measure_byte_patches TARGETED(measure_byte_patches)

// As measure_patches, for a plan with a code tile.
Status measure_byte_patches(const AllPairs *plan, size_t start, size_t stop);

// The sums from a query to eight points, for any power and wherever the points lie.
vd gathered_sums(const Patch *patch, Power power, size_t query, size_t point);

// These return whether every distance is finite.
bool stream_band(const Patch *patch);
// Writes the distances from a query to `count` points, given their sums in whole vectors.
bool report_sums(const Patch *patch, size_t query, size_t point, size_t count, const double *sums);
