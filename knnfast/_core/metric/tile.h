// The distance tile: the sums of distance.h, eight at a time, for points and for boxes.
#pragma once

#include "metric/distance.h"
#include "platform/simd/fused.h"

// What a kernel is specialised on. Kernels take it by value and are inlined, so that a constant
// form leaves only its own arithmetic.
typedef struct {
  Power power;
  size_t dims;
  bool periodic;
} Form;

// Runs `call` with `form` a constant wherever that pays.
#define WITH_FORM(screen, dimensions, form, call)                                                  \
  do {                                                                                             \
    bool open_ = !(screen)->periods;                                                               \
    if (open_ && (screen)->power == SQUARE && (dimensions) == 2) {                                 \
      const Form form = {SQUARE, 2, false};                                                        \
      call;                                                                                        \
    } else if (open_ && (screen)->power == SQUARE && (dimensions) == 3) {                          \
      const Form form = {SQUARE, 3, false};                                                        \
      call;                                                                                        \
    } else if (open_ && (screen)->power == SQUARE) {                                               \
      const Form form = {SQUARE, dimensions, false};                                               \
      call;                                                                                        \
    } else if (open_ && (screen)->power == ABSOLUTE) {                                             \
      const Form form = {ABSOLUTE, dimensions, false};                                             \
      call;                                                                                        \
    } else if (open_ && (screen)->power == LARGEST) {                                              \
      const Form form = {LARGEST, dimensions, false};                                              \
      call;                                                                                        \
    } else {                                                                                       \
      const Form form = {(screen)->power, dimensions, !open_};                                     \
      call;                                                                                        \
    }                                                                                              \
  } while (0)

// Right-to-left square-and-multiply, as in distance.c.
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

// The term of a gap. It may be negative only for SQUARE.
INLINE vd term_of(Form form, const Screen *screen, vd gaps) {
  return form.power == SQUARE        ? vd_mul(gaps, gaps)
         : form.power == WHOLE_POWER ? whole_power(gaps, (unsigned)screen->p)
         : form.power == REAL_POWER  ? estimated_power(gaps, screen->p)
                                     : gaps;
}

INLINE vd add_terms(Form form, vd sums, vd terms) {
  return form.power == LARGEST ? vd_max(sums, terms) : vd_add(sums, terms);
}

INLINE bool wraps(Form form, const Screen *screen, size_t axis) {
  return form.periodic && screen->periods[axis] != 0;
}

INLINE vd signed_gap_term(Form form, const Screen *screen, size_t axis, vd gaps) {
  if (form.power != SQUARE || form.periodic)
    gaps = vd_abs(gaps);
  if (wraps(form, screen, axis))
    gaps = vd_min(gaps, vd_sub(vd_set(screen->periods[axis]), gaps));
  return term_of(form, screen, gaps);
}

// The term of one axis between eight pairs of points.
INLINE vd point_term(Form form, const Screen *screen, size_t axis, vd a, vd b) {
  return signed_gap_term(form, screen, axis, vd_sub(a, b));
}

// The extent of eight boxes on one axis.
typedef struct {
  vd low, high;
} Extent;

INLINE vd least_gap(Extent a, Extent b) {
  return vd_max(vd_max(vd_sub(a.low, b.high), vd_sub(b.low, a.high)), vd_set(0));
}

INLINE vd greatest_gap(Extent a, Extent b) {
  return vd_max(vd_sub(a.high, b.low), vd_sub(b.high, a.low));
}

// Rounding is monotonic, so no pair of points from the two boxes has a smaller term than this.
INLINE vd least_term(Form form, const Screen *screen, size_t axis, Extent a, Extent b) {
  vd gaps = least_gap(a, b);
  if (wraps(form, screen, axis))
    gaps = vd_min(gaps, vd_sub(vd_set(screen->periods[axis]), greatest_gap(a, b)));
  return term_of(form, screen, gaps);
}

// The same from points, which takes one operation less.
INLINE vd least_term_from(Form form, const Screen *screen, size_t axis, Extent boxes, vd points) {
  if (form.periodic)
    return least_term(form, screen, axis, boxes, (Extent){points, points});
  return point_term(form, screen, axis, vd_max(vd_min(points, boxes.high), boxes.low), points);
}

// No pair has a larger term than this.
INLINE vd greatest_term(Form form, const Screen *screen, size_t axis, Extent a, Extent b) {
  vd gaps = greatest_gap(a, b);
  if (wraps(form, screen, axis))
    gaps = vd_min(gaps, vd_sub(vd_set(screen->periods[axis]), least_gap(a, b)));
  return term_of(form, screen, gaps);
}

// A double for each point of a block.
typedef struct {
  vd half[2];
} BlockValues;

INLINE BlockValues load_block_values(const double *from) {
  return (BlockValues){{vd_load(from), vd_load(from + VD_LANES)}};
}

INLINE void store_chosen_values(double *to, BlockValues values, Lanes chosen) {
  vd_store_chosen(to, values.half[0], chosen & ALL_VD_LANES);
  vd_store_chosen(to + count_bits(chosen & ALL_VD_LANES), values.half[1], chosen >> VD_LANES);
}

// One axis of a block of float64 or float32 points.
INLINE BlockValues load_axis(const void *block, Dtype dtype, size_t axis) {
  if (dtype == FLOAT64)
    return load_block_values((const double *)block + axis * BLOCK);
  const float *from = (const float *)block + axis * BLOCK;
  return (BlockValues){{vd_load_f32(from), vd_load_f32(from + VD_LANES)}};
}

INLINE Lanes at_most(BlockValues values, double bound) {
  return vd_le(values.half[0], vd_set(bound)) | vd_le(values.half[1], vd_set(bound)) << VD_LANES;
}

// Queries whose sums stay in registers together.
enum { QUERIES_AT_ONCE = vd_PARTS == 1 ? 4 : 2 };

// The sums from a block to each of `count` queries, which lie `form.dims` apart. `count` is a
// small constant, so that the sums stay in registers.
INLINE void measure_block(Form form, const Screen *screen, const void *block, Dtype dtype,
                          const double *queries, int count, BlockValues *sums) {
  BlockValues points = load_axis(block, dtype, 0);
  UNROLL
  for (int i = 0; i < 2 * count; i++) {
    vd query = vd_set(queries[i / 2 * form.dims]);
    sums[i / 2].half[i % 2] = point_term(form, screen, 0, points.half[i % 2], query);
  }
  for (size_t axis = 1; axis < form.dims; axis++) {
    points = load_axis(block, dtype, axis);
    UNROLL
    for (int i = 0; i < 2 * count; i++) {
      vd query = vd_set(queries[i / 2 * form.dims + axis]), *sum = &sums[i / 2].half[i % 2];
      // Fusing half of them evens the load. It takes longer to finish, which one query would feel.
      bool fused = count > 1 && i % 2 && form.power <= LARGEST;
      vd gaps = fused ? vd_sub_fused(points.half[1], query) : vd_sub(points.half[i % 2], query);
      *sum = add_terms(form, *sum, signed_gap_term(form, screen, axis, gaps));
    }
  }
}
