// The powers, each with its scalar term and its vector term. A new term is added here alone.
#pragma once

#include <math.h>

#include "platform/compiler.h"

// How the gap on an axis becomes a term. LARGEST keeps the largest gap in place of a sum.
#define EVERY_POWER(X) X(SQUARE) X(ABSOLUTE) X(LARGEST) X(WHOLE_POWER) X(REAL_POWER)
typedef enum { EVERY_POWER(AS_ENUMERATOR) } Power;
#define POWER_NAMES EVERY_POWER(AS_WORD)

// Whether a term takes no exponent.
static inline bool is_plain_power(Power power) {
  return power == SQUARE || power == ABSOLUTE || power == LARGEST;
}

// Whether terms take no exponent and are added.
static inline bool is_summed_plainly(Power power) { return power == SQUARE || power == ABSOLUTE; }

INLINE double scalar_term(Power power, double p, double gap) {
  switch (power) {
  case SQUARE:
    return gap * gap;
  case ABSOLUTE:
  case LARGEST:
    return gap;
  case WHOLE_POWER: {
    double product = 1;
    for (uint32_t remaining = (uint32_t)p; remaining; remaining /= 2, gap *= gap)
      if (remaining % 2)
        product *= gap;
    return product;
  }
  case REAL_POWER:
    return pow(gap, p);
  }
  abort();
}

#ifdef TARGET // the bindings have no vectors
#include "platform/simd/simd.h"

// Right-to-left square-and-multiply, as in scalar_term.
INLINE vd whole_power(vd gaps, unsigned p) {
  for (; p % 2 == 0; p /= 2)
    gaps = vd_mul(gaps, gaps);
  vd product = gaps;
  while (p /= 2) {
    gaps = vd_mul(gaps, gaps);
    if (p % 2)
      product = vd_mul(product, gaps);
  }
  return product;
}

INLINE vd polynomial(vd x, const double *coefficients, int count) {
  vd value = vd_set(coefficients[count - 1]);
  UNROLL
  for (int i = count - 2; i >= 0; i--)
    value = vd_add(vd_mul(value, x), vd_set(coefficients[i]));
  return value;
}

// 2^(p log2 gap) to a relative 2^-17 for p up to 64, saturating near both ends of float64's range.
// The series for atanh leaves 5e-8 in the logarithm, and the one for exp leaves 2e-7.
OUTLINE vd estimated_power(vd gaps, double p) {
  static const double ATANH[] = {1, 1. / 3, 1. / 5, 1. / 7};
  static const double EXP[] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720};
  const double LN_2 = 0.6931471805599453, ROOT_2 = 1.4142135623730951;
  // A whole number added to this appears in the lowest bits of the sum.
  const double INTEGER_BASE = 0x1p52, BIAS = 1023;

  vd exponent =
      vd_sub(vd_or(vd_shift_right(gaps, 52), vd_set(INTEGER_BASE)), vd_set(INTEGER_BASE + BIAS));
  vd mantissa = vd_or(vd_and(gaps, vd_set_bits((1ull << 52) - 1)), vd_set(1));
  vd ratio = vd_div(vd_sub(mantissa, vd_set(ROOT_2)), vd_add(mantissa, vd_set(ROOT_2)));
  vd atanh = vd_mul(ratio, polynomial(vd_mul(ratio, ratio), ATANH, 4));
  vd logarithm = vd_add(vd_add(exponent, vd_set(0.5)), vd_mul(atanh, vd_set(2 / LN_2)));

  vd scaled = vd_min(vd_max(vd_mul(logarithm, vd_set(p)), vd_set(-1020)), vd_set(1023));
  vd biased = vd_add(scaled, vd_set(INTEGER_BASE + BIAS));
  vd rest = vd_sub(scaled, vd_sub(biased, vd_set(INTEGER_BASE + BIAS)));
  return vd_mul(vd_shift_left(biased, 52), polynomial(vd_mul(rest, vd_set(LN_2)), EXP, 7));
}

// A gap may be negative only for SQUARE. Compilers hoist ifs out of loops, but seldom a switch.
INLINE vd vector_term(Power power, double p, vd gaps) {
  if (power == SQUARE)
    return vd_mul(gaps, gaps);
  if (power == WHOLE_POWER)
    return whole_power(gaps, (unsigned)p);
  if (power == REAL_POWER)
    return estimated_power(gaps, p);
  if (power == ABSOLUTE || power == LARGEST)
    return gaps;
  abort();
}
#endif
