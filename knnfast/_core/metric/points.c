// Passes over the caller's points: checking them, and placing them where they are measured.
#include "metric/gather.h"

bool TARGETED(all_finite)(const Points *points, size_t start, size_t stop) {
  const char *first =
      (const char *)points->values + start * points->dims * dtype_size(points->dtype);
  return are_finite_as(first, points->dtype, (stop - start) * points->dims);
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
