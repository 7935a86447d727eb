#include "formulas/proxies.h"

// Leaves the proxies of the loaded points in the gauge's gaps, and returns their sizes.
static BlockValues place_loaded(const Placing *placing, Gauge *gauge) {
  const Formula *formula = placing->formula;
  BlockValues sizes = {{vd_set(0), vd_set(0)}};
  for (size_t place = 0; place < formula->axis_count; place++) {
    size_t axis = (size_t)formula->axes[place];
    BlockValues values = load_axis(gauge->block, FLOAT64, axis);
    UNROLL
    for (int half = 0; half < 2; half++) {
      vd offsets = vd_sub(values.half[half], vd_set(placing->centre[axis]));
      vd scaled = vd_mul(offsets, vd_set(placing->lengths[place]));
      sizes.half[half] = vd_add(sizes.half[half], vd_abs(scaled));
      vd_store(gauge->gaps + place * BLOCK + half * VD_LANES,
               formula->kind == WEIGHTED ? scaled : offsets);
    }
  }
  if (formula->kind == FACTORED)
    multiply_gaps(formula, gauge->gaps);
  return sizes;
}

static BlockValues place_for_ratio(const Placing *placing, Gauge *gauge) {
  double sizes[BLOCK] = {0};
  bool by_logarithm = placing->formula->kind == CANBERRA;
  for (size_t i = 0; i < placing->dims * BLOCK; i++) {
    double value = gauge->block[i];
    if (by_logarithm && value != 0)
      value = copysign(log(fabs(value)) + LOGARITHM_SHIFT, value);
    sizes[i % BLOCK] += fabs(gauge->gaps[i] = value);
  }
  return load_block_values(sizes);
}

Status TARGETED(place_rows)(const Placing *placing, const Points *points, double *proxies,
                            double *sizes, size_t start, size_t stop) {
  Gauge gauge;
  if (!open_gauge(&gauge, placing->formula, points))
    return OUT_OF_MEMORY;
  for (size_t first = start, dims = placing->dims; first < stop; first += BLOCK) {
    load_gauge(&gauge, NULL, first, stop - first);
    BlockValues some = is_ratio(placing->formula->kind) ? place_for_ratio(placing, &gauge)
                                                        : place_loaded(placing, &gauge);
    double each[BLOCK];
    vd_store(each, some.half[0]);
    vd_store(each + VD_LANES, some.half[1]);
    for (size_t lane = 0; lane < LESSER(stop - first, BLOCK); lane++) {
      bool fits = each[lane] <= LARGEST_SIZE;
      sizes[first + lane] = fits ? each[lane] : INFINITY;
      for (size_t axis = 0; axis < dims; axis++)
        proxies[(first + lane) * dims + axis] = fits ? gauge.gaps[axis * BLOCK + lane] : 0;
    }
  }
  free(gauge.memory);
  return SUCCESS;
}
