// Reading any eight rows of a C-ordered matrix into the lanes of vectors, a vector for each axis.
// Nothing here reads past the matrix.
#pragma once

#include "blocks.h"

typedef struct {
  const void *values;
  Dtype dtype;
  size_t dims;
  size_t offsets[VD_LANES];
  size_t readable; // the values that may be read from the start of every row
  int divisions;   // by how many of the divisors the values are divided, in turn
  vd divisors[2];
} Gathered;

// The eight axes from `axis`. Those past the last are not to be used.
INLINE void gather_square(const Gathered *rows, size_t axis, vd square[VD_LANES]) {
  if (RARELY(axis + VD_LANES > rows->readable)) {
    double values[VD_LANES][VD_LANES] = {{0}};
    for (size_t lane = 0; lane < VD_LANES; lane++)
      for (size_t i = axis; i < rows->dims; i++)
        values[i - axis][lane] = value_at(rows->values, rows->dtype, rows->offsets[lane] + i);
    UNROLL
    for (int i = 0; i < VD_LANES; i++)
      square[i] = vd_load(values[i]);
  } else {
    WITH_DTYPE(rows->dtype, dtype, {
      UNROLL
      for (int lane = 0; lane < VD_LANES; lane++)
        square[lane] = values_at(rows->values, dtype, rows->offsets[lane] + axis);
    });
    vd_transpose(square);
  }
  for (int division = 0; division < rows->divisions; division++) {
    UNROLL
    for (int i = 0; i < VD_LANES; i++)
      square[i] = vd_div(square[i], rows->divisors[division]);
  }
}

// Runs `statement` with `values` the vector of each `axis` in turn.
#define EACH_AXIS(rows, axis, values, statement)                                                   \
  for (size_t first_ = 0, dims_ = (rows)->dims; first_ < dims_; first_ += VD_LANES) {              \
    vd square_[VD_LANES];                                                                          \
    gather_square(rows, first_, square_);                                                          \
    UNROLL                                                                                         \
    for (size_t i_ = 0; i_ < VD_LANES; i_++) {                                                     \
      size_t axis = first_ + i_;                                                                   \
      vd values = square_[i_];                                                                     \
      if (axis < dims_)                                                                            \
        statement;                                                                                 \
    }                                                                                              \
  }

OUTLINE vd squared_lengths(const Gathered *rows) {
  vd sums = vd_set(0);
  EACH_AXIS(rows, axis, values, sums = vd_add(sums, vd_mul(values, values)));
  return sums;
}

// Values within this factor of 1 can be squared and added without overflow or underflow.
#define SAFE_TO_SQUARE 0x1p400

// For each row, its largest value if that is not safe to square, and otherwise 1.
OUTLINE vd rescuing_divisors(const Gathered *rows) {
  vd largest = vd_set(0);
  EACH_AXIS(rows, axis, values, largest = vd_max(largest, vd_abs(values)));
  Lanes safe = vd_le(vd_set(1 / SAFE_TO_SQUARE), largest) & vd_le(largest, vd_set(SAFE_TO_SQUARE));
  return vd_blend(safe, largest, vd_set(1));
}

INLINE void make_unit_vectors(Gathered *rows) {
  vd sums = squared_lengths(rows);
  // The square of the largest value is between the sum and the sum over the count of axes.
  if (RARELY((vd_le(vd_set(0x1p-700), sums) & vd_le(sums, vd_set(0x1p700))) != ALL_VD_LANES)) {
    rows->divisors[0] = rescuing_divisors(rows);
    rows->divisions = 1;
    sums = squared_lengths(rows);
  }
  rows->divisors[rows->divisions++] = vd_sqrt(sums);
}

// The first eight of `count` positions from `start`, where `order` is the row at each position, or
// NULL if positions are rows. Spare lanes repeat the last.
INLINE void gather(Gathered *rows, const Source *source, const int32_t *order, size_t start,
                   size_t count) {
  const Points *points = &source->points;
  size_t highest = 0;
  UNROLL
  for (size_t lane = 0; lane < VD_LANES; lane++) {
    size_t position = start + LESSER(lane, count - 1);
    rows->offsets[lane] = (order ? (size_t)order[position] : position) * points->dims;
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

// As gather, but writes a float64 block of BLOCK * dims values.
OUTLINE void gather_block(const Source *source, const int32_t *order, size_t start, size_t count,
                          double *block) {
  for (size_t lane = 0; lane < BLOCK; lane += VD_LANES) {
    size_t skipped = LESSER(lane, count - 1);
    Gathered rows;
    gather(&rows, source, order, start + skipped, count - skipped);
    EACH_AXIS(&rows, axis, values, vd_store(block + axis * BLOCK + lane, values));
  }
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
