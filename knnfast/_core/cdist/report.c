// From sums to the distances in the table.
#include "cdist/patch.h"

// Redoes the distances of the `doubtful` among eight points. Returns whether they are finite.
OUTLINE bool rescue(const Patch *patch, size_t query, size_t point, Lanes doubtful) {
  const AllPairs *plan = patch->plan;
  const double *values = patch->band + query * plan->data.dims;
  // Equal points are the usual cause, and their distance is right already.
  doubtful &= ~vd_le(gathered_sums(patch, LARGEST, query, point), vd_set(0));
  for (; doubtful; doubtful &= doubtful - 1) {
    size_t at = point + lowest_bit(doubtful);
    double distance = distance_to(&plan->metric, &plan->data, patch->first_point + at, values);
    if ((*distance_at(patch, query, at) = distance) == INFINITY)
      return false;
  }
  return true;
}

// Writes the distances from a query to eight points, with every check. Returns if they are finite.
OUTLINE bool report_carefully(const Patch *patch, size_t query, size_t point, const double *eight) {
  const Metric *metric = &patch->plan->metric;
  size_t count = LESSER(patch->points - point, VD_LANES), step = patch->plan->data_step;
  Lanes present = first_lanes(count);
  vd sums = vd_load(eight), roots = roots_of(metric, sums, present);
  double each[VD_LANES], *distances = distance_at(patch, query, point);
  if (step == 1) {
    vd_store_first(distances, roots, count);
  } else {
    vd_store(each, roots);
    for (size_t lane = 0; lane < count; lane++)
      distances[lane * step] = each[lane];
  }
  Lanes doubtful = (needing_rescue(metric, sums) | ~vd_le(sums, vd_set(DBL_MAX))) & present;
  if (!RARELY(doubtful))
    return true;
  bool has_nan = ~vd_le(sums, vd_set(INFINITY)) & present;
  return rescues(metric) && !has_nan && rescue(patch, query, point, doubtful);
}

bool report_sums(const Patch *patch, size_t query, size_t point, size_t count, const double *sums) {
  const Metric metric = patch->plan->metric;
  double *distances = distance_at(patch, query, point);
  size_t plain = patch->plan->data_step == 1 ? count / VD_LANES * VD_LANES : 0;
  for (size_t i = 0; i < count; i += VD_LANES) {
    vd some = vd_load(sums + i);
    if (i < plain && are_plain(&metric, some))
      vd_store(distances + i, roots_of(&metric, some, ALL_VD_LANES));
    else if (!report_carefully(patch, query, point + i, sums + i))
      return false;
  }
  return true;
}
