#include "formulas/formula.h"

#include <float.h>

#include "platform/simd/missing.h"

// Below this, terms that underflowed before they were weighted could have changed a sum.
#define SMALLEST_WEIGHTED_SUM 0x1p-600

bool open_gauge(Gauge *gauge, const Formula *formula, const Points *data) {
  size_t values = BLOCK * data->dims;
  *gauge = (Gauge){.formula = formula, .data = {*data, false}};
  if (!(gauge->memory = malloc((2 * values + data->dims) * sizeof(double) + CACHE_LINE)))
    return false;
  gauge->block = (double *)round_up((uintptr_t)gauge->memory, CACHE_LINE);
  gauge->gaps = gauge->block + values;
  gauge->origin = memset(gauge->gaps + values, 0, data->dims * sizeof(double));
  return true;
}

// What a pair of points has added up so far. Only ratios use `below`.
typedef struct {
  vd above, below;
} Totals;

OUTLINE vd exact_terms(const Metric *norm, vd gaps) {
  if (norm->power != REAL_POWER)
    return vector_term(norm->power, norm->p, gaps);
  double each[VD_LANES];
  vd_store(each, gaps);
  for (int lane = 0; lane < VD_LANES; lane++)
    each[lane] = scalar_term(REAL_POWER, norm->p, each[lane]);
  return vd_load(each);
}

INLINE Totals add_axis(Kind kind, Power power, const Formula *formula, size_t place, Totals totals,
                       vd a, vd b) {
  vd gaps = vd_sub(a, b), terms;
  if (kind == INNER_PRODUCT) {
    terms = vd_mul(a, b);
  } else if (kind == CANBERRA) {
    terms = vd_div(vd_abs(gaps), vd_add(vd_abs(a), vd_abs(b)));
    terms = vd_where_known(terms, terms);
  } else if (kind == BRAYCURTIS) {
    terms = vd_abs(gaps);
    totals.below = vd_add(totals.below, vd_abs(vd_add(a, b)));
  } else if (kind == NAN_EUCLIDEAN) {
    terms = vd_where_known(gaps, vd_mul(gaps, gaps));
    totals.below = vd_add(totals.below, vd_where_known(gaps, vd_set(1)));
  } else {
    terms = power == SQUARE         ? vd_mul(gaps, gaps)
            : is_plain_power(power) ? vd_abs(gaps)
                                    : exact_terms(&formula->norm, vd_abs(gaps));
    terms = vd_mul(terms, vd_set(formula->weights[place]));
  }
  totals.above = add_terms((Form){.power = power}, totals.above, terms);
  return totals;
}

// Redoes some lanes whose sums left float64's range, by the rescue of the Lp metrics. `gaps` holds
// `count` of them for each lane, BLOCK apart.
OUTLINE vd rescued(Gauge *gauge, const double *gaps, size_t count, vd distances, Lanes lanes) {
  double each[VD_LANES];
  vd_store(each, distances);
  const Points points = {gaps, FLOAT64, BLOCK, count, .rows = (const int32_t[BLOCK]){0}};
  for (; lanes; lanes &= lanes - 1) {
    size_t lane = (size_t)lowest_bit(lanes);
    each[lane] = distance_to(&gauge->formula->norm, &points, lane, gauge->origin);
  }
  return vd_load(each);
}

// The same for a formula whose gaps are scaled or left out, axis by axis.
OUTLINE vd rescued_by_axis(Gauge *gauge, const double *query, int half, vd distances, Lanes lanes) {
  const Formula *formula = gauge->formula;
  size_t count = formula->kind == WEIGHTED ? formula->axis_count : gauge->data.points.dims;
  vd largest = vd_set(0);
  for (size_t place = 0; place < count; place++) {
    size_t axis = formula->kind == WEIGHTED ? (size_t)formula->axes[place] : place;
    vd gaps = vd_sub(load_axis(gauge->block, FLOAT64, axis).half[half], vd_set(query[axis]));
    gaps = formula->kind == WEIGHTED ? vd_mul(gaps, vd_set(formula->scales[place]))
                                     : vd_where_known(gaps, gaps);
    vd_store(gauge->gaps + place * BLOCK, gaps);
    largest = vd_max(largest, vd_abs(gaps));
  }
  // Equal points are the usual cause.
  distances = vd_blend(lanes, distances, vd_set(0));
  return rescued(gauge, gauge->gaps, count, distances, lanes & ~vd_le(largest, vd_set(0)));
}

INLINE Lanes outside(vd sums, double least) {
  return (vd_le(vd_set(least), sums) & vd_le(sums, vd_set(DBL_MAX))) ^ ALL_VD_LANES;
}

INLINE vd finish(Kind kind, Gauge *gauge, const double *query, int half, Totals totals) {
  vd sums = totals.above;
  if (kind == INNER_PRODUCT) // infinities that cancel count as an overflow
    return vd_sub(vd_set(0), vd_blend(vd_le(sums, sums), vd_set(INFINITY), sums));
  if (kind == CANBERRA)
    return sums;
  if (kind == BRAYCURTIS) {
    vd ratios = vd_div(sums, totals.below);
    return vd_where_known(ratios, ratios);
  }
  const Metric *norm = &gauge->formula->norm;
  Lanes doubtful = outside(sums, kind == WEIGHTED ? SMALLEST_WEIGHTED_SUM : SMALLEST_ACCURATE_SUM);
  if (kind == WEIGHTED) {
    vd roots = roots_of(norm, sums, ALL_VD_LANES);
    bool redo = RARELY(doubtful) && rescues(norm);
    return redo ? rescued_by_axis(gauge, query, half, roots, doubtful) : roots;
  }
  // With no axis in common, this is 0 times infinity.
  vd ratios = vd_div(vd_set((double)gauge->data.points.dims), totals.below);
  vd squares = vd_mul(sums, ratios);
  doubtful = (doubtful | vd_le(vd_set(INFINITY), squares)) & vd_le(vd_set(1), totals.below);
  if (!RARELY(doubtful))
    return vd_sqrt(squares);
  vd lengths = rescued_by_axis(gauge, query, half, vd_set(0), doubtful);
  return vd_blend(doubtful, vd_sqrt(squares), vd_mul(lengths, vd_sqrt(ratios)));
}

// `count` is a small constant, so that the totals stay in registers.
INLINE void measure_by_axis(Kind kind, Power power, Gauge *gauge, const double *const *queries,
                            int count, BlockValues *distances) {
  const Formula *formula = gauge->formula;
  size_t places = kind == WEIGHTED ? formula->axis_count : gauge->data.points.dims;
  Totals totals[2 * QUERIES_AT_ONCE];
  UNROLL
  for (int i = 0; i < 2 * count; i++)
    totals[i] = (Totals){vd_set(0), vd_set(0)};
  for (size_t place = 0; place < places; place++) {
    size_t axis = kind == WEIGHTED ? (size_t)formula->axes[place] : place;
    BlockValues points = load_axis(gauge->block, FLOAT64, axis);
    UNROLL
    for (int i = 0; i < 2 * count; i++)
      totals[i] = add_axis(kind, power, formula, place, totals[i], points.half[i % 2],
                           vd_set(queries[i / 2][axis]));
  }
  UNROLL
  for (int i = 0; i < 2 * count; i++)
    distances[i / 2].half[i % 2] = finish(kind, gauge, queries[i / 2], i % 2, totals[i]);
}

BlockValues multiply_gaps(const Formula *formula, double *gaps) {
  enum { ROWS = vd_PARTS == 1 ? FACTOR_ROWS_AT_ONCE : 2 };
  size_t dims = formula->axis_count;
  BlockValues sums = {{vd_set(0), vd_set(0)}};
  // A row of the factor needs no gap before its own.
  for (size_t first = 0; first < formula->rank; first += ROWS) {
    vd products[2 * ROWS];
    UNROLL
    for (int i = 0; i < 2 * ROWS; i++)
      products[i] = vd_set(0);
    for (size_t place = first; place < dims; place++) {
      BlockValues some = load_axis(gaps, FLOAT64, place);
      UNROLL
      for (int i = 0; i < 2 * ROWS; i++) {
        vd entry = vd_set(formula->factor[(first + i / 2) * dims + place]);
        products[i] = vd_add(products[i], vd_mul(entry, some.half[i % 2]));
      }
    }
    UNROLL
    for (int i = 0; i < 2 * ROWS; i++) {
      sums.half[i % 2] = vd_add(sums.half[i % 2], vd_mul(products[i], products[i]));
      if (first + i / 2 < dims)
        vd_store(gaps + first * BLOCK + i * VD_LANES, products[i]);
    }
  }
  return sums;
}

static BlockValues measure_factored(Gauge *gauge, const double *query) {
  const Formula *formula = gauge->formula;
  for (size_t i = 0; i < 2 * formula->axis_count; i++) {
    size_t axis = (size_t)formula->axes[i / 2];
    vd values = vd_load(gauge->block + axis * BLOCK + i % 2 * VD_LANES);
    vd_store(gauge->gaps + i * VD_LANES, vd_sub(values, vd_set(query[axis])));
  }
  BlockValues sums = multiply_gaps(formula, gauge->gaps), distances;
  for (int half = 0; half < 2; half++) {
    vd some = sums.half[half], roots = vd_sqrt(some);
    Lanes doubtful = outside(some, SMALLEST_ACCURATE_SUM), known = vd_le(some, some);
    if (RARELY(doubtful)) // NaN comes of an overflow
      roots =
          rescued(gauge, gauge->gaps + half * VD_LANES, LESSER(formula->rank, formula->axis_count),
                  vd_blend(known, vd_set(INFINITY), roots), doubtful & known);
    distances.half[half] = roots;
  }
  return distances;
}

// Where a vector takes several registers, there are too few for more than one query.
enum { TOGETHER = vd_PARTS == 1 ? QUERIES_AT_ONCE : 1 };

INLINE void measure_as(Kind kind, Power power, Gauge *gauge, const double *const *queries,
                       size_t count, BlockValues *distances) {
  size_t done = 0;
  if (TOGETHER > 1 && (kind != WEIGHTED || is_summed_plainly(power)))
    for (; done + TOGETHER <= count; done += TOGETHER)
      measure_by_axis(kind, power, gauge, queries + done, TOGETHER, distances + done);
  for (; done < count; done++)
    measure_by_axis(kind, power, gauge, queries + done, 1, distances + done);
}

void measure_loaded(Gauge *gauge, const double *const *queries, size_t count,
                    BlockValues *distances) {
  Power power = gauge->formula->norm.power;
  switch (gauge->formula->kind) {
  case INNER_PRODUCT:
    measure_as(INNER_PRODUCT, SQUARE, gauge, queries, count, distances);
    return;
  case CANBERRA:
    measure_as(CANBERRA, SQUARE, gauge, queries, count, distances);
    return;
  case BRAYCURTIS:
    measure_as(BRAYCURTIS, SQUARE, gauge, queries, count, distances);
    return;
  case NAN_EUCLIDEAN:
    measure_as(NAN_EUCLIDEAN, SQUARE, gauge, queries, count, distances);
    return;
  case WEIGHTED:
    if (power == SQUARE)
      measure_as(WEIGHTED, SQUARE, gauge, queries, count, distances);
    else if (power == ABSOLUTE)
      measure_as(WEIGHTED, ABSOLUTE, gauge, queries, count, distances);
    else if (power == LARGEST)
      measure_as(WEIGHTED, LARGEST, gauge, queries, count, distances);
    else // either power with an exponent
      measure_as(WEIGHTED, WHOLE_POWER, gauge, queries, count, distances);
    return;
  case FACTORED:
    for (size_t i = 0; i < count; i++)
      distances[i] = measure_factored(gauge, queries[i]);
    return;
  }
  abort();
}
