// Passes that write whole matrices: the table of all distances, and centred rows.
#include <float.h>

#include "formulas/formula.h"

INLINE bool are_measurable(const Formula *formula, const double *values, size_t count) {
  bool takes_nan = formula->kind == NAN_EUCLIDEAN;
  // The bits of magnitudes are in their order, with NaN last.
  uint64_t limit = bits_of(is_ratio(formula->kind) ? LARGEST_ADDED : DBL_MAX), beyond = 0;
  uint64_t last = takes_nan ? bits_of(INFINITY) : INT64_MAX;
  for (size_t i = 0; i < count; i++) {
    uint64_t magnitude = bits_of(values[i]) & INT64_MAX;
    beyond |= (limit - magnitude) & ~(last - magnitude);
  }
  return !(beyond >> 63);
}

// Some queries, and the place in the table of their distances to the first point.
typedef struct {
  const double *queries[PATCH_QUERIES];
  size_t count;
  bool is_first; // which makes it the one to check the data
  double *distances;
  size_t query_step, data_step;
} Band;

INLINE void write_distances(const Band *band, size_t query, size_t point, vd values, size_t count) {
  double each[VD_LANES], *to = band->distances + query * band->query_step + point * band->data_step;
  if (band->data_step == 1) {
    vd_store_first(to, values, count);
    return;
  }
  vd_store(each, values);
  for (size_t lane = 0; lane < LESSER(count, VD_LANES); lane++)
    to[lane * band->data_step] = each[lane];
}

// Returns whether all is well.
static bool fill_patch(Gauge *gauge, const Band *band, size_t first) {
  size_t points = gauge->data.points.count, stop = LESSER(first + PATCH_POINTS, points);
  Lanes infinite = 0;
  for (size_t point = first; point < stop; point += BLOCK) {
    BlockValues some[PATCH_QUERIES];
    load_gauge(gauge, NULL, point, points - point);
    if (band->is_first &&
        !are_measurable(gauge->formula, gauge->block, BLOCK * gauge->data.points.dims))
      return false;
    measure_loaded(gauge, band->queries, band->count, some);
    for (size_t i = 0; i < 2 * band->count; i++) {
      size_t at = point + i % 2 * VD_LANES;
      if (at < points)
        write_distances(band, i / 2, at, some[i / 2].half[i % 2], points - at);
      infinite |= vd_le(vd_set(INFINITY), vd_abs(some[i / 2].half[i % 2]));
    }
  }
  return !infinite;
}

Status TARGETED(fill_patches)(const Formula *formula, const Points *queries, const Points *data,
                              double *distances, bool turned, size_t start, size_t stop) {
  size_t dims = data->dims, across = (data->count + PATCH_POINTS - 1) / PATCH_POINTS;
  Gauge gauge;
  double *values = malloc(LESSER(queries->count, PATCH_QUERIES) * dims * sizeof *values);
  Status status = open_gauge(&gauge, formula, data) && values ? SUCCESS : OUT_OF_MEMORY;
  Band band = {.query_step = turned ? 1 : data->count, .data_step = turned ? queries->count : 1};
  for (size_t patch = start; patch < stop && status == SUCCESS; patch++) {
    bool is_fine = true;
    if (patch == start || patch % across == 0) {
      size_t first = patch / across * PATCH_QUERIES;
      band.count = LESSER(queries->count - first, PATCH_QUERIES), band.is_first = first == 0;
      band.distances = distances + first * band.query_step;
      read_rows(&(Source){*queries, false}, first, first + band.count, values);
      for (size_t i = 0; i < band.count; i++)
        band.queries[i] = values + i * dims;
      is_fine = are_measurable(formula, values, band.count * dims);
    }
    if (!is_fine || !fill_patch(&gauge, &band, patch % across * PATCH_POINTS))
      status = DISTANCE_OVERFLOW;
  }
  free(values);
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
