// Passes over the caller's points: checking them, and placing them where they are measured.
#include "metric/gather.h"

// A value is finite unless its exponent is all ones, which is when adding one to the exponent
// carries into the sign. Written on integers so that the compiler vectorises it.
#define ANY_CARRY(type, exponent, one)                                                             \
  {                                                                                                \
    type carries = 0;                                                                              \
    for (size_t i = start * points->dims; i < stop * points->dims; i++)                            \
      carries |= (type)((((const type *)points->values)[i] & (exponent)) + (one));                 \
    return !(carries >> (8 * sizeof carries - 1));                                                 \
  }

bool TARGETED(all_finite)(const Points *points, size_t start, size_t stop) {
  if (points->dtype == FLOAT64)
    ANY_CARRY(uint64_t, 0x7ffull << 52, 1ull << 52)
  if (points->dtype == FLOAT32)
    ANY_CARRY(uint32_t, 0xffu << 23, 1u << 23)
  if (points->dtype == FLOAT16)
    ANY_CARRY(uint16_t, 0x1fu << 10, 1u << 10)
  return true;
}

size_t TARGETED(next_zero_row)(const Points *points, size_t start, size_t stop) {
  size_t dims = points->dims;
  for (size_t row = start; row < stop; row++) {
    size_t axis = 0;
    while (axis < dims && value_at(points->values, points->dtype, row * dims + axis) == 0)
      axis++;
    if (axis == dims)
      return row;
  }
  return stop;
}

void TARGETED(unit_vectors)(const Points *points, size_t start, size_t stop, double *units) {
  read_rows(&(Source){*points, true}, start, stop, units + start * points->dims);
}

void TARGETED(sphere_vectors)(const Points *points, size_t start, size_t stop, double *units) {
  for (size_t row = start; row < stop; row++) {
    double latitude = coordinate(points, row, 0), longitude = coordinate(points, row, 1);
    units[3 * row] = cos(latitude) * cos(longitude);
    units[3 * row + 1] = cos(latitude) * sin(longitude);
    units[3 * row + 2] = sin(latitude);
  }
}
