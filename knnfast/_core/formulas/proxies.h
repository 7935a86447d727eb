// Proxies, by which the tree and the scan nominate rows for a formula.
//
// WEIGHTED, FACTORED. A point's *proxy* is its offset from a centre, times the scales or the
// factor. The plain Lp distance of two proxies is the formula's own but for rounding, which grows
// with the offsets.
//
// Let a point's *size* be the sum over the axes of its offset times the L1 length of what that axis
// maps to. A proxy is off by at most (dims + 1) 2^-53 times its size in L1, and so are the
// formula's products by the sum of both points' sizes. By the triangle inequality, a row within r
// of a query then has a proxy within r and those errors of the query's. Below p = 1 that inequality
// holds between the p-th powers.
//
// CANBERRA. The proxy holds the logarithms of the magnitudes, moved apart by sign. An axis adds 1
// if the signs differ, and otherwise tanh(g / 2) for a gap g between logarithms. As tanh is
// subadditive, a row within r < 1 has a proxy within 2 atanh(r) in L1.
//
// BRAYCURTIS. The proxy is the point, and its size is its L1 length. For a row x within r < 1 of q,
// |x - q| <= r |x + q| <= r (2 |q| + |x - q|), so |x - q| <= 2 r |q| / (1 - r).
#pragma once

#include "formulas/formula.h"

// Within these, no distance between proxies overflows.
#define LARGEST_SIZE 1e140
#define LEAST_PROXIED_P 0.25
// Covers the terms that underflow in a distance which is not rescued.
#define LEAST_ERROR 1e-80

typedef struct {
  const Formula *formula;
  size_t dims;           // of a proxy
  const double *centre;  // [axis]
  const double *lengths; // for each of the formula's axes
  double largest_size;   // in the data
} Placing;

// Beyond the logarithm of any double. A logarithm plus this is off by less than 2^-41.
#define LOGARITHM_SHIFT 800
// The reach of a ratio grows without limit as its radius nears 1.
#define LARGEST_PROXIED_RATIO 0.5

INLINE double reach_for_ratio(const Placing *placing, double radius, double size) {
  if (radius > LARGEST_PROXIED_RATIO)
    return INFINITY;
  double dims = (double)placing->dims, slack = 1 + (dims + 8) * 0x1p-46;
  if (placing->formula->kind == CANBERRA)
    return 2 * atanh(radius) * slack + dims * 0x1p-39;
  return 2 * (radius + LEAST_ERROR) * size / (1 - radius) * slack + LEAST_ERROR;
}

// How far from a query's proxy lie those of the rows within a radius of it.
INLINE double reach_for(const Placing *placing, double radius, double size) {
  if (radius < 0)
    return -1;
  if (is_ratio(placing->formula->kind))
    return reach_for_ratio(placing, radius, size);
  const Metric *norm = &placing->formula->norm;
  double dims = (double)placing->formula->axis_count, p = LESSER(norm->p, 1);
  double rounding = (dims + 8) * 0x1p-50;
  double error = rounding * (size + placing->largest_size) + LEAST_ERROR;
  if (norm->power == SQUARE && norm->root == NO_ROOT)
    radius = sqrt(radius);
  double reach = p == 1 ? radius + error : pow(pow(radius, p) + dims * pow(error, p), 1 / p);
  // Each of the two distances has a rounding for each axis, and those of its root.
  return reach * (1 + (rounding + 0x1p-38) / p);
}

// Writes the proxies and sizes of rows [start, stop). One that is too large is 0, and infinite.
KERNEL(Status, place_rows,
       (const Placing *placing, const Points *points, double *proxies, double *sizes, size_t start,
        size_t stop));
