// Measuring points straight from the rows of the caller's matrix.
#include "cdist/patch.h"
#include "metric/row_sums.h"

// The tile only estimates a real power.
OUTLINE void add_real_powers(vd gaps, double p, size_t count, double *sums) {
  double each[VD_LANES];
  vd_store(each, vd_abs(gaps));
  for (size_t lane = 0; lane < LESSER(count, VD_LANES); lane++)
    sums[lane] += pow(each[lane], p);
}

vd gathered_sums(const Patch *patch, Power power, size_t query, size_t point) {
  Source source = source_of(patch->plan, patch->plan->data);
  size_t dims = source.points.dims, count = patch->points - point;
  const double *values = patch->band + query * dims;
  Gathered rows;
  gather(&rows, &source, NULL, patch->first_point + point, count);
  if (power == REAL_POWER) {
    double sums[VD_LANES] = {0}, p = patch->margin.p;
    EACH_AXIS(&rows, axis, points,
              add_real_powers(vd_sub(points, vd_set(values[axis])), p, count, sums));
    return vd_load(sums);
  }
  if (power == SQUARE)
    return sums_to_rows((Form){SQUARE, dims}, NULL, values, &rows, 1).half[0];
  return sums_to_rows((Form){power, dims}, &patch->margin, values, &rows, 1).half[0];
}

// A sum shows a NaN among its terms, which saves a pass to check the points. A maximum may lose
// it, and so takes it from the sum of the same gaps.
INLINE vd with_nan_of(vd totals, vd maxima) {
  return vd_blend(vd_le(totals, vd_set(INFINITY)), totals, maxima);
}

typedef struct {
  vd sums, totals;
} Running;

// What a pass over rows adds up: their squares, or their terms with a query, as they are or as unit
// vectors.
typedef enum { SQUARES, VALUES, DIRECTIONS } Pass;

// Eight rows that lie one after another, with a vector of values to spare after them.
typedef struct {
  const void *values;
  Dtype dtype;
  Pass pass;
  vd lengths; // for DIRECTIONS
} Rows;

// Adds the terms of `axes` axes from `first`, up to eight.
INLINE void add_square(Form form, Rows rows, const double *query, size_t first, size_t axes,
                       Running *running) {
  size_t step = VD_LANES * dtype_size(rows.dtype);
  // The CPU does not foresee eight rows read side by side, so later ones are asked for in order.
  const char *later = (const char *)rows.values + GREATER(form.dims * step, BYTES_AHEAD);
  if (rows.pass != SQUARES)
    prefetch_bytes(later + first * step, axes * step);
  vd square[VD_LANES];
  UNROLL
  for (size_t row = 0; row < VD_LANES; row++)
    square[row] = values_at(rows.values, rows.dtype, first + row * form.dims);
  vd_transpose(square);
  UNROLL
  for (size_t axis = 0; axis < VD_LANES; axis++) {
    if (axis == axes)
      break;
    vd points = rows.pass == DIRECTIONS ? vd_div(square[axis], rows.lengths) : square[axis];
    vd terms =
        point_term(form, NULL, 0, points, vd_set(rows.pass == SQUARES ? 0 : query[first + axis]));
    running->sums = add_terms(form, running->sums, terms);
    running->totals = vd_add(running->totals, terms);
  }
}

INLINE vd sums_from(Form form, Rows rows, const double *query) {
  size_t whole = form.dims / VD_LANES * VD_LANES;
  Running running = {vd_set(0), vd_set(0)};
  for (size_t axis = 0; axis < whole; axis += VD_LANES)
    add_square(form, rows, query, axis, VD_LANES, &running);
  if (whole < form.dims)
    add_square(form, rows, query, whole, form.dims - whole, &running);
  return form.power == LARGEST ? with_nan_of(running.totals, running.sums) : running.sums;
}

// As gathered_sums, for whole vectors of rows. Returns how many it did: it stops at a direction
// that cannot simply be divided by its length.
INLINE size_t stream_rows(Form form, bool directions, const char *values, Dtype dtype, size_t count,
                          const double *query, double *sums) {
  for (size_t row = 0; row < count; row += VD_LANES) {
    Rows rows = {values + row * form.dims * dtype_size(dtype), dtype,
                 directions ? SQUARES : VALUES};
    if (directions) {
      vd squares = sums_from(form, rows, query);
      if (RARELY(safely_squared(squares) != ALL_VD_LANES))
        return row;
      rows.pass = DIRECTIONS;
      rows.lengths = vd_sqrt(squares);
    }
    vd_store(sums + row, sums_from(form, rows, query));
  }
  return count;
}

// Most of a transposition can be left out if it is known that there are few axes.
INLINE size_t stream_any_rows(Form form, bool directions, const char *values, Dtype dtype,
                              size_t count, const double *query, double *sums) {
  if (form.dims == 2)
    return stream_rows((Form){form.power, 2}, directions, values, dtype, count, query, sums);
  if (form.dims == 3)
    return stream_rows((Form){form.power, 3}, directions, values, dtype, count, query, sums);
  return stream_rows(form, directions, values, dtype, count, query, sums);
}

// Returns how many of `count` points it found the sums of.
OUTLINE size_t streamed_sums(const Patch *patch, size_t query, size_t point, size_t count,
                             double *sums) {
  const Points *data = &patch->plan->data;
  Power power = patch->margin.power;
  size_t row = patch->first_point + point, dims = data->dims;
  size_t after = data->count - row, spare = dims % VD_LANES ? VD_LANES : 0;
  count = LESSER(count, after - LESSER(after, spare)) / VD_LANES * VD_LANES;
  const char *values = (const char *)data->values + row * dims * dtype_size(data->dtype);
  const double *band = patch->band + query * dims;
#define STREAM(power, directions)                                                                  \
  WITH_DTYPE(                                                                                      \
      data->dtype, dtype,                                                                          \
      count = stream_any_rows((Form){power, dims}, directions, values, dtype, count, band, sums))
  bool directions = patch->plan->metric.directions;
  if (power == SQUARE && directions)
    STREAM(SQUARE, true);
  else if (power == SQUARE)
    STREAM(SQUARE, false);
  else if (power == ABSOLUTE && !directions)
    STREAM(ABSOLUTE, false);
  else if (power == LARGEST && !directions)
    STREAM(LARGEST, false);
  else
    return 0;
  return count;
}

bool stream_band(const Patch *patch) {
  for (size_t query = 0; query < patch->queries; query++)
    for (size_t point = 0; point < patch->points; point += RUN) {
      double sums[RUN];
      size_t count = LESSER(patch->points - point, RUN);
      for (size_t i = streamed_sums(patch, query, point, count, sums); i < count; i += VD_LANES) {
        vd some = gathered_sums(patch, patch->margin.power, query, point + i);
        if (patch->margin.power == LARGEST)
          some = with_nan_of(gathered_sums(patch, ABSOLUTE, query, point + i), some);
        vd_store(sums + i, some);
      }
      if (!report_sums(patch, query, point, count, sums))
        return false;
    }
  return true;
}
