// The one distance, and the bounds that a sum may be compared with.
//
// A distance is the root of a sum of terms, added in float64 from the first axis to the last.
// Walkers and collectors work on sums, and take the root only of what they keep.
#pragma once

#include "metric/metric.h"
#include "metric/points.h"
#include "platform/simd/simd.h"

// Below this, terms that underflowed could have changed the last bit of a sum.
#define SMALLEST_ACCURATE_SUM 0x1p-970
// Above this, no bound is drawn from a sum: it or its estimate may have saturated.
#define LARGEST_TRUSTED_SUM 0x1p1000

#define distance_to TARGETED(distance_to)
#define root_of TARGETED(root_of)
#define margin_for TARGETED(margin_for)
#define margin_by_largest_gap TARGETED(margin_by_largest_gap)
#define sum_at_distance TARGETED(sum_at_distance)

// The distance from a stored point to a query, by scalar code that is right at any scale.
double distance_to(const Metric *metric, const Points *data, size_t position, const double *query);

double root_of(const Metric *metric, double sum);

// Rounding leaves the cosine distance of two rows with no column in common within this of 1. Each
// length's square and their sum have a rounding of 2^-53 for each term, and a few more.
INLINE double right_angle_tolerance(const Metric *metric) {
  return ((double)metric->dims + 8) * 0x1p-52;
}

// What is within rounding of 1 is 1, so that all right angles tie.
INLINE vd cosine_distances(const Metric *metric, vd sums) {
  vd halves = vd_min(vd_mul(sums, vd_set(0.5)), vd_set(2)), one = vd_set(1);
  Lanes right = vd_le(vd_abs(vd_sub(halves, one)), vd_set(right_angle_tolerance(metric)));
  return vd_blend(right, halves, one);
}

INLINE vd roots_of(const Metric *metric, vd sums, Lanes wanted) {
  if (metric->root == SQUARE_ROOT)
    return vd_sqrt(sums);
  if (metric->root == NO_ROOT)
    return sums;
  if (metric->root == HALVED)
    return cosine_distances(metric, sums);
  double values[VD_LANES];
  vd_store(values, sums);
  for (; wanted; wanted &= wanted - 1)
    values[lowest_bit(wanted)] = root_of(metric, values[lowest_bit(wanted)]);
  return vd_load(values);
}

INLINE bool rescues(const Metric *metric) {
  return metric->root == SQUARE_ROOT || metric->root == PTH_ROOT || metric->root == ARC;
}

// The lanes whose sum is too small or large to take the root of. They need distance_to.
INLINE Lanes needing_rescue(const Metric *metric, vd sums) {
  Lanes accurate = vd_le(vd_set(SMALLEST_ACCURATE_SUM), sums) & ~vd_le(vd_set(INFINITY), sums);
  return rescues(metric) ? accurate ^ ALL_VD_LANES : 0;
}

typedef enum {
  EXACT_SUMS,     // the very sums of the one distance
  ESTIMATED_SUMS, // within the margin of them, either way
  LOWER_BOUNDS,   // of the distance, by any amount
} Fidelity;

// The sums that the tile computes for a search, and the slack that covers their rounding.
typedef struct {
  Power power;
  double p;
  const double *periods;
  Fidelity fidelity;
  double slack, floor;
} Margin;

Margin margin_for(const Metric *metric, size_t dims);

// No Lp distance is less than the largest gap, and that neither overflows nor underflows. It is
// the margin for when sums do.
Margin margin_by_largest_gap(const Metric *metric);

// The sum for a point at this distance, to within the margin.
double sum_at_distance(const Metric *metric, const Margin *margin, double distance);

// Replaces the sums from the query to the points at some positions with their distances.
// It may spoil the rest of the last vector.
INLINE void sums_to_distances(const Metric *metric, const Margin *margin, const Points *data,
                              const double *query, double *values, const int32_t *positions,
                              size_t count) {
  for (size_t i = 0; i < count; i += VD_LANES) {
    Lanes present = first_lanes(count - i) & ALL_VD_LANES, doubtful = present;
    if (margin->fidelity == EXACT_SUMS) {
      vd sums = vd_blend(present, vd_set(1), vd_load(values + i));
      doubtful = needing_rescue(metric, sums);
      vd_store(values + i, roots_of(metric, sums, present));
    }
    for (; doubtful; doubtful &= doubtful - 1) {
      size_t at = i + lowest_bit(doubtful);
      values[at] = distance_to(metric, data, (size_t)positions[at], query);
    }
  }
}

// A point whose sum is above this is strictly farther than every point whose sum is at most `sum`.
INLINE double bound_above(const Margin *margin, double sum) {
  return sum < LARGEST_TRUSTED_SUM ? (sum + margin->floor) * margin->slack : INFINITY;
}

// The same for every sum whose upper 32 bits are at most `word`.
INLINE double bound_above_word(const Margin *margin, int32_t word) {
  return bound_above(margin, double_of((uint64_t)(word + 1) << 32));
}

// A point whose sum is at most this is strictly nearer than a point whose sum is `sum`.
INLINE double bound_below(const Margin *margin, double sum) {
  if (margin->fidelity == LOWER_BOUNDS)
    return -1;
  return LESSER(sum, LARGEST_TRUSTED_SUM) / margin->slack - margin->floor;
}

// Whether sums near this one fail to tell distances apart, so that the largest gap bounds better.
INLINE bool is_out_of_range(const Metric *metric, const Margin *margin, double sum) {
  return rescues(metric) && margin->fidelity != LOWER_BOUNDS &&
         (sum < margin->floor || (sum >= LARGEST_TRUSTED_SUM && metric->root != ARC));
}
