// Widening rows of a C-ordered matrix to float64, as the tile takes them: as queries, or as a
// block. Nothing here reads past the matrix.
#pragma once

#include "points.h"
#include "simd/simd.h"

// Runs `call` with `dtype` a constant.
#define WITH_DTYPE(of, dtype, call)                                                                \
  do {                                                                                             \
    if ((of) == FLOAT64) {                                                                         \
      const Dtype dtype = FLOAT64;                                                                 \
      call;                                                                                        \
    } else if ((of) == FLOAT32) {                                                                  \
      const Dtype dtype = FLOAT32;                                                                 \
      call;                                                                                        \
    } else if ((of) == FLOAT16) {                                                                  \
      const Dtype dtype = FLOAT16;                                                                 \
      call;                                                                                        \
    } else {                                                                                       \
      const Dtype dtype = UINT8;                                                                   \
      call;                                                                                        \
    }                                                                                              \
  } while (0)

// As value_at, for eight values in a row.
INLINE vd values_at(const void *values, Dtype dtype, size_t offset) {
  return dtype == FLOAT64   ? vd_load((const double *)values + offset)
         : dtype == FLOAT32 ? vd_load_f32((const float *)values + offset)
         : dtype == FLOAT16 ? vd_load_f16((const uint16_t *)values + offset)
                            : vd_load_u8((const uint8_t *)values + offset);
}

INLINE void widen_values(const void *values, Dtype dtype, size_t offset, size_t count, double *to) {
  size_t i = 0;
  for (; i + VD_LANES <= count; i += VD_LANES)
    vd_store(to + i, values_at(values, dtype, offset + i));
  for (; i < count; i++)
    to[i] = value_at(values, dtype, offset + i);
}

// `count` rows from `start` as doubles: the matrix's own if it is float64, or else in `room`.
OUTLINE const double *widened_rows(const Points *points, size_t start, size_t count, double *room) {
  size_t dims = points->dims;
  if (points->dtype == FLOAT64)
    return (const double *)points->values + start * dims;
  WITH_DTYPE(points->dtype, dtype,
             widen_values(points->values, dtype, start * dims, count * dims, room));
  return room;
}

// Transposes eight values from each of eight rows, and keeps the first `axes` of them. Rows past
// `last` repeat it.
INLINE void pack_square(const void *values, Dtype dtype, size_t offset, size_t dims, size_t last,
                        size_t axes, double *to) {
  vd square[VD_LANES];
  UNROLL
  for (size_t row = 0; row < VD_LANES; row++)
    square[row] = values_at(values, dtype, offset + LESSER(row, last) * dims);
  vd_transpose(square);
  UNROLL
  for (size_t axis = 0; axis < VD_LANES; axis++)
    if (axis < axes)
      vd_store(to + axis * BLOCK, square[axis]);
}

INLINE void pack_half_block(const Points *points, Dtype dtype, size_t start, double *to) {
  const void *values = points->values;
  size_t dims = points->dims, last = points->count - 1 - start, offset = start * dims, axis = 0;
  if (last >= VD_LANES - 1)
    for (; axis + VD_LANES <= dims; axis += VD_LANES)
      pack_square(values, dtype, offset + axis, dims, VD_LANES, VD_LANES, to + axis * BLOCK);
  // A vector may run on into the next row, but not off the end of the last.
  size_t readable = (last + 1 - LESSER(last, VD_LANES - 1)) * dims;
  for (; axis < dims && axis + VD_LANES <= readable; axis += VD_LANES)
    pack_square(values, dtype, offset + axis, dims, last, dims - axis, to + axis * BLOCK);
  for (; axis < dims; axis++)
    for (size_t row = 0; row < VD_LANES; row++)
      to[axis * BLOCK + row] = value_at(values, dtype, offset + LESSER(row, last) * dims + axis);
}

// Writes the BLOCK rows from `start` as a float64 block of BLOCK * dims values. Lanes past the end
// of the matrix repeat its last row.
OUTLINE void pack_block(const Points *points, size_t start, double *block) {
  for (size_t lane = 0; lane < BLOCK; lane += VD_LANES) {
    size_t first = LESSER(start + lane, points->count - 1);
    WITH_DTYPE(points->dtype, dtype, pack_half_block(points, dtype, first, block + lane));
  }
}
