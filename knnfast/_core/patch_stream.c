// Measuring points straight from the rows of the caller's matrix.
#include "patch.h"

// The CPU does not foresee eight rows read side by side, so later ones are asked for in order.
INLINE const char *later_rows(const void *rows, size_t bytes) {
  return (const char *)rows + GREATER(bytes, BYTES_AHEAD);
}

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
    double sums[VD_LANES] = {0}, p = patch->screen.p;
    EACH_AXIS(&rows, axis, points,
              add_real_powers(vd_sub(points, vd_set(values[axis])), p, count, sums));
    return vd_load(sums);
  }
  size_t step = VD_LANES * dtype_size(rows.dtype);
  const char *later =
      later_rows((const char *)rows.values + rows.offsets[0] * dtype_size(rows.dtype), dims * step);
  vd sums = vd_set(0);
#define ADD_TERMS(form)                                                                            \
  EACH_AXIS(&rows, axis, points, {                                                                 \
    PREFETCH(later + axis * step);                                                                 \
    sums = add_terms(form, sums,                                                                   \
                     point_term(form, &patch->screen, axis, points, vd_set(values[axis])));        \
  })
  if (power == SQUARE) {
    ADD_TERMS(((Form){SQUARE, dims}));
  } else {
    ADD_TERMS(((Form){power, dims}));
  }
  return sums;
}

// A sum shows a NaN among its terms, which saves a pass to check the points. A maximum may lose
// it, and so takes it from the sum of the same gaps.
INLINE vd with_nan_of(vd totals, vd maxima) {
  return vd_blend(vd_le(totals, vd_set(INFINITY)), totals, maxima);
}

typedef struct {
  vd sums, totals;
} Running;

// Adds the terms of the first `axes` of eight axes, for eight rows that start at `offset`.
INLINE void add_square(Form form, const Screen *screen, const void *values, Dtype dtype,
                       size_t offset, const double *query, size_t axes, Running *running) {
  vd square[VD_LANES];
  UNROLL
  for (size_t row = 0; row < VD_LANES; row++)
    square[row] = values_at(values, dtype, offset + row * form.dims);
  vd_transpose(square);
  UNROLL
  for (size_t axis = 0; axis < VD_LANES; axis++) {
    if (axis == axes)
      break;
    vd terms = point_term(form, screen, 0, square[axis], vd_set(query[axis]));
    running->sums = add_terms(form, running->sums, terms);
    running->totals = vd_add(running->totals, terms);
  }
}

// As gathered_sums, for whole vectors of rows that have a vector of values to spare after them.
INLINE void stream_rows(Form form, const Screen *screen, const void *values, Dtype dtype,
                        size_t count, const double *query, double *sums) {
  size_t size = dtype_size(dtype), whole = form.dims / VD_LANES * VD_LANES;
  const char *later = later_rows(values, VD_LANES * form.dims * size);
  for (size_t row = 0; row < count; row += VD_LANES) {
    size_t offset = row * form.dims;
    Running running = {vd_set(0), vd_set(0)};
    for (size_t axis = 0; axis < whole; axis += VD_LANES) {
      prefetch_bytes(later + (offset + axis * VD_LANES) * size, VD_LANES * VD_LANES * size);
      add_square(form, screen, values, dtype, offset + axis, query + axis, VD_LANES, &running);
    }
    if (whole < form.dims) {
      prefetch_bytes(later + (offset + whole * VD_LANES) * size,
                     (form.dims - whole) * VD_LANES * size);
      add_square(form, screen, values, dtype, offset + whole, query + whole, form.dims - whole,
                 &running);
    }
    vd_store(sums + row,
             form.power == LARGEST ? with_nan_of(running.totals, running.sums) : running.sums);
  }
}

// Most of a transposition can be left out if it is known that there are few axes.
INLINE void stream_any_rows(Form form, const Screen *screen, const void *values, Dtype dtype,
                            size_t count, const double *query, double *sums) {
  if (form.dims == 2)
    stream_rows((Form){form.power, 2}, screen, values, dtype, count, query, sums);
  else if (form.dims == 3)
    stream_rows((Form){form.power, 3}, screen, values, dtype, count, query, sums);
  else
    stream_rows(form, screen, values, dtype, count, query, sums);
}

// Returns how many of `count` points it found the sums of.
OUTLINE size_t streamed_sums(const Patch *patch, size_t query, size_t point, size_t count,
                             double *sums) {
  const Points *data = &patch->plan->data;
  const Screen screen = {.power = patch->screen.power};
  if (screen.power > LARGEST || patch->plan->metric.root == HALVED)
    return 0;
  size_t row = patch->first_point + point, dims = data->dims;
  size_t after = data->count - row, spare = dims % VD_LANES ? VD_LANES : 0;
  count = LESSER(count, after - LESSER(after, spare)) / VD_LANES * VD_LANES;
  const char *values = (const char *)data->values + row * dims * dtype_size(data->dtype);
  WITH_FORM(&screen, dims, form,
            WITH_DTYPE(data->dtype, dtype,
                       stream_any_rows(form, &screen, values, dtype, count,
                                       patch->band + query * dims, sums)));
  return count;
}

bool stream_band(const Patch *patch) {
  for (size_t query = 0; query < patch->queries; query++)
    for (size_t point = 0; point < patch->points; point += RUN) {
      double sums[RUN];
      size_t count = LESSER(patch->points - point, RUN);
      for (size_t i = streamed_sums(patch, query, point, count, sums); i < count; i += VD_LANES) {
        vd some = gathered_sums(patch, patch->screen.power, query, point + i);
        if (patch->screen.power == LARGEST)
          some = with_nan_of(gathered_sums(patch, ABSOLUTE, query, point + i), some);
        vd_store(sums + i, some);
      }
      if (!report_sums(patch, query, point, count, sums))
        return false;
    }
  return true;
}
