#include "metric/distance.h"

#define PI 3.14159265358979323846

// Past this p, sums leave float64's range for ordinary data, and the largest gap is close to the
// distance anyway.
#define LARGEST_SUMMED_P 64

INLINE double gap_to(const Metric *metric, const Points *data, size_t position, const double *query,
                     size_t axis) {
  double gap = fabs(coordinate(data, position, axis) - query[axis]);
  double period = metric->periods ? metric->periods[axis] : 0;
  return period != 0 ? LESSER(gap, period - gap) : gap;
}

static double sum_of_terms(const Metric *metric, const Points *data, size_t position,
                           const double *query, double unit) {
  double sum = 0;
  for (size_t axis = 0; axis < data->dims; axis++)
    sum +=
        scalar_term(metric->power, metric->p, gap_to(metric, data, position, query, axis) / unit);
  return sum;
}

// The distance for a sum of the terms of gaps that were divided by `unit`. That is 1 unless the
// metric rescues.
INLINE double root_in_units(const Metric *metric, double sum, double unit) {
  switch (metric->root) {
  case NO_ROOT:
  case AS_GIVEN:
    return sum;
  case SQUARE_ROOT:
    return unit * sqrt(sum);
  case PTH_ROOT:
    return unit * pow(sum, 1 / metric->p);
  case HALVED:
    return vd_least(cosine_distances(metric, vd_set(sum)));
  case ARC:
    return metric->sphere_radius * (2 * asin(LESSER(unit * sqrt(sum) / 2, 1)));
  }
  abort();
}

double root_of(const Metric *metric, double sum) { return root_in_units(metric, sum, 1); }

double distance_to(const Metric *metric, const Points *data, size_t position, const double *query) {
  double largest = 0;
  for (size_t axis = 0; axis < data->dims; axis++) {
    double gap = gap_to(metric, data, position, query, axis);
    largest = GREATER(largest, gap);
  }
  if (metric->power == LARGEST || largest == 0 || largest == INFINITY)
    return largest;
  double sum = sum_of_terms(metric, data, position, query, 1);
  if (!rescues(metric) || (sum >= SMALLEST_ACCURATE_SUM && sum < INFINITY))
    return root_of(metric, sum);
  sum = sum_of_terms(metric, data, position, query, largest);
  return root_in_units(metric, sum, largest);
}

// The slack covers, as relative errors of a sum:
//   - a root and its inverse: a few roundings times p, and under 2^-43 from rounding 1 / p;
//   - a rescued distance against its plain sum: a rounding per axis;
//   - the cosine distances that are reported as 1: twice right_angle_tolerance;
//   - the tags that walkers put in a sum's lowest bits: under 2^-49;
//   - the tile's estimate of a real power, twice: under 2^-17 each.
// The floor covers sums that are not accurate, and distances so small that their root rounds
// coarsely or that the estimate of a real power overstates them.
Margin margin_for(const Metric *metric, size_t dims) {
  if (metric->root == AS_GIVEN)
    return (Margin){.power = metric->power, .p = 1, .fidelity = EXACT_SUMS, .slack = 1};
  if (metric->power != LARGEST && metric->p > LARGEST_SUMMED_P)
    return margin_by_largest_gap(metric);
  double p = metric->power == LARGEST ? 1 : metric->p;
  bool estimated = metric->power == REAL_POWER;
  double error = estimated ? 0x1p-14 : 0x1p-40 * GREATER(p, 1);
  double floor = p < 1 ? pow(0x1p-1000, p) + SMALLEST_ACCURATE_SUM : SMALLEST_ACCURATE_SUM;
  return (Margin){
      .power = metric->power,
      .p = p,
      .periods = metric->periods,
      .fidelity = estimated ? ESTIMATED_SUMS : EXACT_SUMS,
      .slack = 1 + error + (double)dims * 0x1p-50,
      .floor = floor * (double)dims,
  };
}

// A root of a single term can round below the gap it came from, by up to 2^-43 / p.
Margin margin_by_largest_gap(const Metric *metric) {
  return (Margin){
      .power = LARGEST,
      .p = 1,
      .periods = metric->periods,
      .fidelity = LOWER_BOUNDS,
      .slack = 1 + 0x1p-40 / LESSER(metric->p, 1),
      .floor = 0x1p-1020,
  };
}

double sum_at_distance(const Metric *metric, const Margin *margin, double distance) {
  if (metric->root == ARC)
    distance /= metric->sphere_radius;
  // An arc is no shorter than its chord, so the largest gap bounds it too.
  if (margin->fidelity == LOWER_BOUNDS)
    return distance;
  switch (metric->root) {
  case NO_ROOT:
  case AS_GIVEN:
    return distance;
  case SQUARE_ROOT:
    return distance * distance;
  case PTH_ROOT:
    return pow(distance, metric->p);
  case HALVED:
    return distance < 2 ? 2 * distance : INFINITY;
  case ARC: {
    double chord = distance < PI ? 2 * sin(distance / 2) : INFINITY;
    return chord * chord;
  }
  }
  abort();
}
