// The kernels' heights. They use no fused arithmetic and no library, so every CPU gives the same.
#pragma once

#include "density/density.h"
#include "metric/tile.h"

// exp(-x) for x >= 0, within a few roundings. What would be subnormal is 0.
INLINE vd decay(vd x) {
  const double LN_2_HIGH = 0x1.62e42feep-1, LN_2_LOW = 0x1.a39ef35793c76p-33;
  const double INTEGER_BASE = 0x1p52 + 1023, LAST = 708;
  // The Padé approximant of degree 6 leaves 2e-19 within ln(2) / 2 of 0.
  static const double EVEN[] = {1, 5. / 44, 1. / 792, 1. / 665280};
  static const double ODD[] = {1. / 2, 1. / 66, 1. / 15840};

  vd biased = vd_sub(vd_set(INTEGER_BASE), vd_mul(x, vd_set(1 / (LN_2_HIGH + LN_2_LOW))));
  vd halvings = vd_sub(vd_set(INTEGER_BASE), biased);
  vd rest = vd_sub(vd_mul(halvings, vd_set(LN_2_HIGH)), x);
  rest = vd_add(rest, vd_mul(halvings, vd_set(LN_2_LOW)));
  vd square = vd_mul(rest, rest);
  vd even = polynomial(square, EVEN, 4), odd = vd_mul(rest, polynomial(square, ODD, 3));
  vd height = vd_mul(vd_div(vd_add(even, odd), vd_sub(even, odd)), vd_shift_left(biased, 52));
  return vd_blend(vd_le(x, vd_set(LAST)), vd_set(0), height);
}

// sin(x pi / 2) for x from 0 to 1. Its series leaves 2e-18.
INLINE vd quarter_sine(vd x) {
  vd angle = vd_mul(x, vd_set(1.5707963267948966)), square = vd_mul(angle, angle), sum = vd_set(1);
  UNROLL
  for (int n = 20; n; n -= 2)
    sum = vd_sub(vd_set(1), vd_mul(vd_mul(square, vd_set(1. / (n * (n + 1)))), sum));
  return vd_mul(angle, sum);
}

INLINE bool decays(Shape shape) { return shape == GAUSSIAN || shape == EXPONENTIAL; }

// A point's *depth* is what its height falls with: its distance in bandwidths, or for two shapes
// the square of that, which is halved for GAUSSIAN.
INLINE vd depths_of(const Density *density, Shape shape, vd sums) {
  double bandwidth = density->bandwidth;
  if (shape != GAUSSIAN && shape != EPANECHNIKOV)
    return vd_div(roots_of(&density->metric, sums, ALL_VD_LANES), vd_set(bandwidth));
  if (density->metric.root != SQUARE_ROOT) {
    vd distances = roots_of(&density->metric, sums, ALL_VD_LANES);
    sums = vd_mul(distances, distances);
  }
  return shape == GAUSSIAN ? vd_mul(sums, vd_set(0.5 / (bandwidth * bandwidth)))
                           : vd_div(sums, vd_set(bandwidth * bandwidth));
}

INLINE vd heights_at(Shape shape, vd depths) {
  vd room = vd_max(vd_sub(vd_set(1), depths), vd_set(0));
  switch (shape) {
  case GAUSSIAN:
  case EXPONENTIAL:
    return decay(depths);
  case TOPHAT:
    return vd_blend(vd_le(vd_set(1), depths), vd_set(1), vd_set(0));
  case EPANECHNIKOV:
  case LINEAR:
    return room;
  case COSINE:
    return quarter_sine(room);
  }
  abort();
}
