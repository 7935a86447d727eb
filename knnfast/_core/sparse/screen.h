// Bounding a distance by an overlap.
//
// A pair's *key* grows with its distance: it is the sum of the terms, in scaled values, or for
// cosine and Jaccard the distance itself. Except for Jaccard, it is
//     base + slope * size - overlap,
// where the base is the query's own size for the Lp family. That is exact in real numbers, except
// under BY_UNSHARED, which drops the terms of shared columns and so only bounds the key from below.
//
// Let u be 2^-24, and M be base + size, or 1 for cosine, or the product of the lengths for the
// inner product. The magnitudes of the overlap's terms add up to M at most. Rounding the values
// costs 2 u M, and adding n <= 2^20 terms in any order 1.25 n u M. The size, the test and the
// stored limits round a few times more, on values up to 2 M. The float64 sums, of the size and of
// the distance itself, are off by under dims 2^-50 M, which also covers the cosines that are
// reported as 1. What is left of 24 u M parts any two keys whose roots could be equal.
//
// No value is stored as less than TINY, so no product underflows; the floor covers that change.
// A column of bytes adds its own error, times what the query multiplies it by.
#pragma once

#include <float.h>

#include "platform/simd/float_words.h"
#include "sparse/inverted.h"
#include "sparse/pair.h"

#define TINY 0x1p-60f
#define LARGEST_SCREENED_SIZE 0x1p80
enum { MOST_SCREENED_ENTRIES = 1 << 20 };

// Replaces the values with those that the screen works on, and returns the row's size.
INLINE double scale_entries(const Inverted *index, const Entries *entries) {
  double *values = entries->values, scale = index->scale, size = 0;
  size_t count = entries->count;
  Screen screen = index->screen;
  if (screen == BY_ANGLES)
    return 0;
  for (size_t i = 0; i < count; i++) {
    double value = screen == BY_SETS ? 1 : values[i] * scale;
    if (screen == BY_UNSHARED)
      value = scalar_term(index->metric.power, index->metric.p, fabs(value));
    size += screen == BY_SQUARES || screen == BY_PRODUCTS ? value * value : fabs(value);
    values[i] = value;
  }
  return screen == BY_PRODUCTS ? sqrt(size) : size;
}

INLINE float as_float(double value) { return (float)LESSER(GREATER(value, -FLT_MAX), FLT_MAX); }

INLINE float as_stored(double value) {
  return copysignf(GREATER(fabsf((float)value), TINY), (float)value);
}

INLINE bool is_whole_number(double value) { return value == rint(value); }

// How one query's keys follow from its overlaps. The error is affine in the size too.
typedef struct {
  double base, slope;
  double base_error, slope_error;
  double unit;   // the key of a sum of 1
  bool is_exact; // whether the sums are whole numbers that float32 holds, and have no error
} Gauge;

INLINE Gauge gauge_for(const Inverted *index, size_t entries, double size, bool is_whole) {
  double scale = index->scale, n = (double)entries, most = index->most_size;
  double error = (1.25 * n + 24) * 0x1p-24 + (double)index->metric.dims * 0x1p-50;
  double floor = (n + 1) * 0x1p-54;
  Gauge gauge = {size, 1, error * size + floor, error, scale * scale, false};
  double magnitude = size + most;
  switch (index->screen) {
  case NO_SCREEN:
  case BY_SQUARES:
    break;
  case BY_MINIMA:
    gauge.unit = scale;
    break;
  case BY_UNSHARED:
    gauge.unit = pow(scale, index->metric.p);
    return gauge;
  case BY_PRODUCTS:
    gauge = (Gauge){0, 0, floor * (1 + size), error * size, gauge.unit, false};
    magnitude = size * most;
    break;
  case BY_ANGLES:
  case BY_SETS:
    return (Gauge){index->screen == BY_SETS ? size : 1, 0, error + floor, 0, 1, false};
  }
  if (is_whole && index->is_whole && magnitude < 0x1p22 * gauge.unit)
    gauge = (Gauge){gauge.base, gauge.slope, 0, 0, gauge.unit, true};
  return gauge;
}

// The key at a distance, to within a relative 2^-40.
INLINE double key_at(const Inverted *index, const Gauge *gauge, double distance) {
  Root root = index->metric.root;
  if (root == SQUARE_ROOT || root == PTH_ROOT) {
    double scaled = distance * index->scale;
    return distance < 0 ? -1 : root == PTH_ROOT ? pow(scaled, index->metric.p) : scaled * scaled;
  }
  return distance * gauge->unit;
}

// A row whose key is at most some bound has overlap - slope * size >= threshold, in float32.
typedef struct {
  float slope, threshold;
} Hurdle;

// A threshold of zero is -0, so that subtracting it from either zero leaves the sign clear.
INLINE Hurdle hurdle_for(const Inverted *index, const Gauge *gauge, double bound) {
  double slope = gauge->slope - gauge->slope_error;
  double threshold = gauge->base - gauge->base_error - bound;
  if (index->screen == BY_SETS) {
    // shared >= likeness * (base + size - shared), solved for shared.
    double likeness = LESSER(GREATER(1 - 0x1p-20 - bound, 0), 2);
    slope = likeness / (1 + likeness) * (1 - 0x1p-20);
    threshold = slope * gauge->base;
  }
  float rounded = as_float(threshold);
  return (Hurdle){(float)slope, rounded == 0 ? -0.0f : rounded};
}
