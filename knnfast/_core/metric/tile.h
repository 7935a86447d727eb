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
#define WITH_FORM(margin, dimensions, form, call)                                                  \
  do {                                                                                             \
    bool open_ = !(margin)->periods;                                                               \
    if (open_ && (margin)->power == SQUARE && (dimensions) == 2) {                                 \
      const Form form = {SQUARE, 2, false};                                                        \
      call;                                                                                        \
    } else if (open_ && (margin)->power == SQUARE && (dimensions) == 3) {                          \
      const Form form = {SQUARE, 3, false};                                                        \
      call;                                                                                        \
    } else if (open_ && (margin)->power == SQUARE) {                                               \
      const Form form = {SQUARE, dimensions, false};                                               \
      call;                                                                                        \
    } else if (open_ && (margin)->power == ABSOLUTE) {                                             \
      const Form form = {ABSOLUTE, dimensions, false};                                             \
      call;                                                                                        \
    } else if (open_ && (margin)->power == LARGEST) {                                              \
      const Form form = {LARGEST, dimensions, false};                                              \
      call;                                                                                        \
    } else {                                                                                       \
      const Form form = {(margin)->power, dimensions, !open_};                                     \
      call;                                                                                        \
    }                                                                                              \
  } while (0)

// `margin` may be NULL for a plain power.
INLINE vd term_of(Form form, const Margin *margin, vd gaps) {
  if (form.power == SQUARE) // the usual term of a form that is not constant
    return vector_term(SQUARE, 2, gaps);
  return vector_term(form.power, is_plain_power(form.power) ? 0 : margin->p, gaps);
}

INLINE vd add_terms(Form form, vd sums, vd terms) {
  return form.power == LARGEST ? vd_max(sums, terms) : vd_add(sums, terms);
}

INLINE bool wraps(Form form, const Margin *margin, size_t axis) {
  return form.periodic && margin->periods[axis] != 0;
}

INLINE vd signed_gap_term(Form form, const Margin *margin, size_t axis, vd gaps) {
  if (form.power != SQUARE || form.periodic)
    gaps = vd_abs(gaps);
  if (wraps(form, margin, axis))
    gaps = vd_min(gaps, vd_sub(vd_set(margin->periods[axis]), gaps));
  return term_of(form, margin, gaps);
}

// The term of one axis between eight pairs of points.
INLINE vd point_term(Form form, const Margin *margin, size_t axis, vd a, vd b) {
  return signed_gap_term(form, margin, axis, vd_sub(a, b));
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
INLINE vd least_term(Form form, const Margin *margin, size_t axis, Extent a, Extent b) {
  vd gaps = least_gap(a, b);
  if (wraps(form, margin, axis))
    gaps = vd_min(gaps, vd_sub(vd_set(margin->periods[axis]), greatest_gap(a, b)));
  return term_of(form, margin, gaps);
}

// The same from points, which takes one operation less.
INLINE vd least_term_from(Form form, const Margin *margin, size_t axis, Extent boxes, vd points) {
  if (form.periodic)
    return least_term(form, margin, axis, boxes, (Extent){points, points});
  return point_term(form, margin, axis, vd_max(vd_min(points, boxes.high), boxes.low), points);
}

// No pair has a larger term than this.
INLINE vd greatest_term(Form form, const Margin *margin, size_t axis, Extent a, Extent b) {
  vd gaps = greatest_gap(a, b);
  if (wraps(form, margin, axis))
    gaps = vd_min(gaps, vd_sub(vd_set(margin->periods[axis]), least_gap(a, b)));
  return term_of(form, margin, gaps);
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
INLINE void measure_block(Form form, const Margin *margin, const void *block, Dtype dtype,
                          const double *queries, int count, BlockValues *sums) {
  BlockValues points = load_axis(block, dtype, 0);
  UNROLL
  for (int i = 0; i < 2 * count; i++) {
    vd query = vd_set(queries[i / 2 * form.dims]);
    sums[i / 2].half[i % 2] = point_term(form, margin, 0, points.half[i % 2], query);
  }
  for (size_t axis = 1; axis < form.dims; axis++) {
    points = load_axis(block, dtype, axis);
    UNROLL
    for (int i = 0; i < 2 * count; i++) {
      vd query = vd_set(queries[i / 2 * form.dims + axis]), *sum = &sums[i / 2].half[i % 2];
      // Fusing half of them evens the load. It takes longer to finish, which one query would feel.
      bool fused = count > 1 && i % 2 && is_plain_power(form.power);
      vd gaps = fused ? vd_sub_fused(points.half[1], query) : vd_sub(points.half[i % 2], query);
      *sum = add_terms(form, *sum, signed_gap_term(form, margin, axis, gaps));
    }
  }
}
