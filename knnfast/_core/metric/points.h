// A matrix of points as the kernels see it.
#pragma once

#include <math.h>

#include "platform/targets.h"

typedef enum { FLOAT64, FLOAT32, FLOAT16, UINT8 } Dtype;

// Points in a block: the unit that the distance tile measures.
enum { BLOCK = 16 };

// A point's *position* is where it is stored; its *row* is the number that the caller knows it by.
typedef struct {
  const void *values;
  Dtype dtype;
  size_t count, dims;
  // NULL for a C-ordered matrix, whose positions are rows. Otherwise the row at each position, and
  // the values are in whole blocks, each stored axis after axis.
  const int32_t *rows;
} Points;

// Points as they are measured. For cosine, the matrix holds directions of any length, and each is
// made a unit vector as it is read, so that no float64 copy is kept.
typedef struct {
  Points points;
  bool directions;
} Source;

INLINE size_t dtype_size(Dtype dtype) {
  static const uint8_t SIZES[] = {[FLOAT64] = 8, [FLOAT32] = 4, [FLOAT16] = 2, [UINT8] = 1};
  if (RARELY((size_t)dtype >= sizeof SIZES))
    abort();
  return SIZES[dtype];
}

INLINE double value_at(const void *values, Dtype dtype, size_t offset) {
  return dtype == FLOAT64   ? ((const double *)values)[offset]
         : dtype == FLOAT32 ? ((const float *)values)[offset]
         : dtype == FLOAT16 ? widen_float16(((const uint16_t *)values)[offset])
         : dtype == UINT8   ? ((const uint8_t *)values)[offset]
                            : (abort(), 0);
}

INLINE double coordinate(const Points *points, size_t position, size_t axis) {
  size_t lane = position % BLOCK;
  size_t offset = points->rows ? (position - lane) * points->dims + axis * BLOCK + lane
                               : position * points->dims + axis;
  return value_at(points->values, points->dtype, offset);
}

INLINE int32_t row_at(const Points *points, size_t position) {
  return points->rows ? points->rows[position] : (int32_t)position;
}

INLINE void read_point_as(const Points *points, Dtype dtype, size_t position, double *point) {
  size_t lane = points->rows ? position % BLOCK : 0, step = points->rows ? BLOCK : 1;
  for (size_t axis = 0; axis < points->dims; axis++)
    point[axis] =
        value_at(points->values, dtype, (position - lane) * points->dims + lane + axis * step);
}

INLINE void read_point(const Points *points, size_t position, double *point) {
  read_point_as(points, points->dtype, position, point);
}

// A value is finite unless its exponent is all ones, which is when adding one to the exponent
// carries into the sign. Written on integers so that the compiler vectorises it.
#define RETURN_WHETHER_FINITE(type, exponent, one)                                                 \
  {                                                                                                \
    type carries = 0;                                                                              \
    for (size_t i = 0; i < count; i++)                                                             \
      carries |= (type)((((const type *)values)[i] & (exponent)) + (one));                         \
    return !(carries >> (8 * sizeof carries - 1));                                                 \
  }

INLINE bool are_finite_as(const void *values, Dtype dtype, size_t count) {
  switch (dtype) {
  case FLOAT64:
    RETURN_WHETHER_FINITE(uint64_t, 0x7ffull << 52, 1ull << 52)
  case FLOAT32:
    RETURN_WHETHER_FINITE(uint32_t, 0xffu << 23, 1u << 23)
  case FLOAT16:
    RETURN_WHETHER_FINITE(uint16_t, 0x1fu << 10, 1u << 10)
  case UINT8:
    return true;
  }
  abort();
}

// Kernels ask this of their own copy of a query, which another thread may change after its check.
INLINE bool are_finite(const double *values, size_t count) {
  return are_finite_as(values, FLOAT64, count);
}

// These take rows [start, stop) of a C-ordered matrix.
KERNEL(bool, all_finite, (const Points *points, size_t start, size_t stop));
// The first row from `start` on that is all zeros, or `stop`.
KERNEL(size_t, next_zero_row, (const Points *points, size_t start, size_t stop));
// A zero vector stays as it is.
KERNEL(void, unit_vectors, (const Points *points, size_t start, size_t stop, double *units));
// From (latitude, longitude) in radians to three coordinates.
KERNEL(void, sphere_vectors, (const Points *points, size_t start, size_t stop, double *units));
