// Passes that write whole matrices: the table of all distances, and centred rows.
#include "formulas/formula.h"

// Returns whether no distance is infinite.
static bool fill_patch(Gauge *gauge, const double *const *queries, size_t count, size_t first,
                       double *distances) {
  size_t points = gauge->data.points.count, stop = LESSER(first + PATCH_POINTS, points);
  Lanes infinite = 0;
  for (size_t point = first; point < stop; point += BLOCK) {
    BlockValues some[PATCH_QUERIES];
    load_gauge(gauge, NULL, point, points - point);
    measure_loaded(gauge, queries, count, some);
    for (size_t i = 0; i < 2 * count; i++) {
      size_t at = LESSER(point + i % 2 * VD_LANES, points);
      vd_store_first(distances + i / 2 * points + at, some[i / 2].half[i % 2], points - at);
      infinite |= vd_le(vd_set(INFINITY), vd_abs(some[i / 2].half[i % 2]));
    }
  }
  return !infinite;
}

Status TARGETED(fill_patches)(const Formula *formula, const Points *queries, const Points *data,
                              double *distances, size_t start, size_t stop) {
  size_t dims = data->dims, across = (data->count + PATCH_POINTS - 1) / PATCH_POINTS;
  Gauge gauge;
  double *band = malloc(LESSER(queries->count, PATCH_QUERIES) * dims * sizeof *band);
  Status status = open_gauge(&gauge, formula, data) && band ? SUCCESS : OUT_OF_MEMORY;
  const double *each[PATCH_QUERIES];
  for (size_t patch = start; patch < stop && status == SUCCESS; patch++) {
    size_t first = patch / across * PATCH_QUERIES;
    size_t count = LESSER(queries->count - first, PATCH_QUERIES);
    if (patch == start || patch % across == 0) {
      read_rows(&(Source){*queries, false}, first, first + count, band);
      for (size_t i = 0; i < count; i++)
        each[i] = band + i * dims;
    }
    if (!fill_patch(&gauge, each, count, patch % across * PATCH_POINTS,
                    distances + first * data->count))
      status = DISTANCE_OVERFLOW;
  }
  free(band);
  free(gauge.memory);
  return status;
}

// The first value is taken off before the mean is, so that an offset costs no accuracy.
void TARGETED(centre_rows)(const Points *points, size_t start, size_t stop, double *centred) {
  size_t dims = points->dims;
  for (size_t row = start; row < stop; row++) {
    double *values = centred + row * dims, sum = 0;
    read_rows(&(Source){*points, false}, row, row + 1, values);
    double first = values[0];
    for (size_t axis = 0; axis < dims; axis++)
      sum += values[axis] - first;
    double mean = sum / (double)dims;
    for (size_t axis = 0; axis < dims; axis++)
      values[axis] = values[axis] - first - mean;
  }
}
