// Reading any eight rows of a C-ordered matrix into the lanes of vectors, a vector for each axis.
// Nothing here reads past the matrix.
#pragma once

#include "metric/blocks.h"

// Rows are prefetched as far ahead as this many bytes, and by 8 to 32 rows.
enum { ROW_BYTES_AHEAD = 8192 };

INLINE size_t rows_ahead(const Points *points) {
  size_t size = points->dims * dtype_size(points->dtype);
  return size > ROW_BYTES_AHEAD / 16 ? 8 : size > ROW_BYTES_AHEAD / 32 ? 16 : 32;
}

typedef struct {
  const void *values;
  Dtype dtype;
  size_t dims;
  size_t offsets[VD_LANES];
  size_t later[VD_LANES]; // the offsets of the rows that are prefetched as these are read
  size_t readable;        // the values that may be read from the start of every row
  int divisions;          // by how many of the divisors the values are divided, in turn
  vd divisors[2];
} Gathered;

INLINE void gather_square(const Gathered *rows, Dtype dtype, size_t axis, size_t count,
                          double *to) {
  const char *values = (const char *)rows->values + axis * dtype_size(dtype);
  vd square[VD_LANES];
  UNROLL
  for (int lane = 0; lane < VD_LANES; lane++)
    square[lane] = values_at(values, dtype, rows->offsets[lane]);
  vd_transpose(square);
  UNROLL
  for (size_t i = 0; i < VD_LANES; i++)
    if (i < count)
      vd_store(to + i * BLOCK, square[i]);
}

INLINE void prefetch_later(const Gathered *rows, Dtype dtype, size_t axis) {
  UNROLL
  for (int lane = 0; lane < VD_LANES; lane++)
    PREFETCH((const void *)((size_t)rows->values + (rows->later[lane] + axis) * dtype_size(dtype)));
}

INLINE void gather_values(const Gathered *rows, Dtype dtype, size_t axis, size_t stop, double *to) {
  for (; axis + VD_LANES <= stop; axis += VD_LANES, to += VD_LANES * BLOCK) {
    if (axis * dtype_size(dtype) % CACHE_LINE == 0)
      prefetch_later(rows, dtype, axis);
    gather_square(rows, dtype, axis, VD_LANES, to);
  }
  if (stop == rows->dims)
    prefetch_later(rows, dtype, stop - 1);
  // A vector may run on into the next row, but not off the end of the last.
  if (axis < stop && axis + VD_LANES <= rows->readable)
    gather_square(rows, dtype, axis, stop - axis, to);
  else
    for (; axis < stop; axis++, to += BLOCK)
      for (size_t lane = 0; lane < VD_LANES; lane++)
        to[lane] = value_at(rows->values, dtype, rows->offsets[lane] + axis);
}

// Writes axes [start, stop) to one half of a float64 block.
OUTLINE void gather_axes(const Gathered *rows, size_t start, size_t stop, double *to) {
  WITH_DTYPE(rows->dtype, dtype, gather_values(rows, dtype, start, stop, to));
  for (int division = 0; division < rows->divisions; division++)
    for (size_t i = 0; i < (stop - start) * BLOCK; i += BLOCK)
      vd_store(to + i, vd_div(vd_load(to + i), rows->divisors[division]));
}

// Long rows are taken so many axes at a time, which stay in the L1 cache.
enum { AXES_AT_ONCE = 32 };

// Runs `statement` with `values` the vector of each `axis` in turn.
#define EACH_AXIS(rows, axis, values, statement)                                                   \
  for (size_t first_ = 0; first_ < (rows)->dims; first_ += AXES_AT_ONCE) {                         \
    size_t count_ = LESSER((rows)->dims - first_, AXES_AT_ONCE);                                   \
    vd axes_[2 * AXES_AT_ONCE];                                                                    \
    gather_axes(rows, first_, first_ + count_, (double *)axes_);                                   \
    for (size_t axis = first_; axis < first_ + count_; axis++) {                                   \
      vd values = axes_[2 * (axis - first_)];                                                      \
      statement;                                                                                   \
    }                                                                                              \
  }

OUTLINE vd squared_lengths(const Gathered *rows) {
  vd sums = vd_set(0);
  EACH_AXIS(rows, axis, values, sums = vd_add(sums, vd_mul(values, values)));
  return sums;
}

// Values within this factor of 1 can be squared and added without overflow or underflow.
#define SAFE_TO_SQUARE 0x1p400

// For each row, its largest value if that is neither zero nor safe to square, and otherwise 1.
OUTLINE vd rescuing_divisors(const Gathered *rows) {
  vd largest = vd_set(0);
  EACH_AXIS(rows, axis, values, largest = vd_max(largest, vd_abs(values)));
  Lanes safe = vd_le(vd_set(1 / SAFE_TO_SQUARE), largest) & vd_le(largest, vd_set(SAFE_TO_SQUARE));
  return vd_blend(safe | vd_le(largest, vd_set(0)), largest, vd_set(1));
}

// The lanes whose squared length shows that the row's largest value is safe to square. Its square
// is between the sum and the sum over the count of axes.
INLINE Lanes safely_squared(vd sums) {
  return vd_le(vd_set(0x1p-700), sums) & vd_le(sums, vd_set(0x1p700));
}

INLINE void make_unit_vectors(Gathered *rows) {
  vd sums = squared_lengths(rows);
  if (RARELY(safely_squared(sums) != ALL_VD_LANES)) {
    rows->divisors[0] = rescuing_divisors(rows);
    rows->divisions = 1;
    sums = squared_lengths(rows);
    sums = vd_blend(vd_le(sums, vd_set(0)), sums, vd_set(1)); // a zero vector stays as it is
  }
  rows->divisors[rows->divisions++] = vd_sqrt(sums);
}

// The first eight of `count` positions from `start`, where `order` is the row at each position, or
// NULL if positions are rows. Spare lanes repeat the last.
INLINE void gather(Gathered *rows, const Source *source, const int32_t *order, size_t start,
                   size_t count) {
  const Points *points = &source->points;
  size_t highest = 0, ahead = rows_ahead(points);
  UNROLL
  for (size_t lane = 0; lane < VD_LANES; lane++) {
    size_t position = start + LESSER(lane, count - 1);
    rows->offsets[lane] = (order ? (size_t)order[position] : position) * points->dims;
    size_t later =
        order ? (size_t)order[start + LESSER(lane + ahead, count - 1)] : position + ahead;
    rows->later[lane] = later * points->dims;
    highest = GREATER(highest, rows->offsets[lane]);
  }
  rows->values = points->values;
  rows->dtype = points->dtype;
  rows->dims = points->dims;
  rows->readable = points->count * points->dims - highest;
  rows->divisions = 0;
  if (source->directions)
    make_unit_vectors(rows);
}

// As gather, for the two halves of a block.
INLINE void gather_halves(Gathered rows[2], const Source *source, const int32_t *order,
                          size_t start, size_t count) {
  for (size_t half = 0; half < 2; half++) {
    size_t skipped = LESSER(half * VD_LANES, count - 1);
    gather(&rows[half], source, order, start + skipped, count - skipped);
  }
}

// As gather, but writes a float64 block of BLOCK * dims values.
OUTLINE void gather_block(const Source *source, const int32_t *order, size_t start, size_t count,
                          double *block) {
  Gathered rows[2];
  gather_halves(rows, source, order, start, count);
  for (size_t half = 0; half < 2; half++)
    gather_axes(&rows[half], 0, source->points.dims, block + half * VD_LANES);
}

// Writes rows [start, stop) as a C-ordered float64 matrix.
OUTLINE void read_rows(const Source *source, size_t start, size_t stop, double *to) {
  const Points *points = &source->points;
  size_t dims = points->dims;
  for (size_t first = start; first < stop; first += VD_LANES) {
    size_t count = LESSER(stop - first, VD_LANES);
    double *values = to + (first - start) * dims, divisors[VD_LANES];
    WITH_DTYPE(points->dtype, dtype,
               widen_values(points->values, dtype, first * dims, count * dims, values));
    if (!source->directions)
      continue;
    Gathered rows;
    gather(&rows, source, NULL, first, count);
    for (int division = 0; division < rows.divisions; division++) {
      vd_store(divisors, rows.divisors[division]);
      for (size_t row = 0; row < count; row++)
        for (size_t axis = 0; axis < dims; axis++)
          values[row * dims + axis] /= divisors[row];
    }
  }
}
