// A second screen, for one query. An *estimate* adds the terms of the one distance in the order
// that suits a C-ordered row, which needs no transposing. It is then within dims * 2^-52 of the
// true sum, relatively, and that is well inside the slack of the collector's margin.
// Float32 data is estimated in float32, with the further doubt that doubt_of allows for.
#include <float.h>

#include "scan/group.h"
#include "platform/simd/floats.h"

INLINE vd across_lanes(Form form, vd rows[VD_LANES]) {
  vd_transpose(rows);
  UNROLL
  for (int step = VD_LANES / 2; step; step /= 2) {
    UNROLL
    for (int i = 0; i < step; i++)
      rows[i] = add_terms(form, rows[i], rows[i + step]);
  }
  return rows[0];
}

typedef struct {
  vd sums[VD_LANES], squares[VD_LANES]; // [row]
} Partials;

// Directions get their product with the query, and their squared length.
INLINE void add_axes(Form form, Dtype dtype, bool directions, const Collector *collector,
                     const Gathered *rows, size_t axis, Lanes fresh, Partials *partials) {
  const char *values = (const char *)rows->values + axis * dtype_size(dtype);
  vd query = vd_load(collector->query + axis), zero = vd_set(0);
  UNROLL
  for (int row = 0; row < VD_LANES; row++) {
    vd some = values_at(values, dtype, rows->offsets[row]);
    vd terms = directions ? vd_mul(some, query) : point_term(form, NULL, 0, some, query);
    vd squares = vd_mul(some, some);
    if (fresh != ALL_VD_LANES) {
      terms = vd_blend(fresh, zero, terms);
      squares = vd_blend(fresh, zero, squares);
    }
    partials->sums[row] = vd_add(partials->sums[row], terms);
    if (directions)
      partials->squares[row] = vd_add(partials->squares[row], squares);
  }
}

// Starts the partial sums in float32, with the first axes in whole vectors. Returns their count.
INLINE size_t add_float_axes(Form form, bool directions, const float *query, const Gathered *rows,
                             Partials *partials) {
  enum { ROWS = vf_PARTS == 1 ? VD_LANES : VD_LANES / 2 }; // as many as the registers hold
  size_t end = form.dims / VF_LANES * VF_LANES;
  UNROLL
  for (int first = 0; first < VD_LANES; first += ROWS) {
    vf sums[ROWS], squares[ROWS];
    UNROLL
    for (int i = 0; i < ROWS; i++)
      sums[i] = squares[i] = vf_set(0);
    for (size_t axis = 0; axis < end; axis += VF_LANES) {
      const float *values = (const float *)rows->values + axis;
      vf asked = vf_load(query + axis);
      UNROLL
      for (int i = 0; i < ROWS; i++) {
        PREFETCH((const void *)((size_t)values + rows->later[first + i] * sizeof(float)));
        vf some = vf_load(values + rows->offsets[first + i]), gaps = vf_sub(some, asked);
        sums[i] = directions             ? vf_add_product(sums[i], some, asked)
                  : form.power == SQUARE ? vf_add_product(sums[i], gaps, gaps)
                                         : vf_add_product(sums[i], vf_abs(gaps), vf_set(1));
        if (directions)
          squares[i] = vf_add_product(squares[i], some, some);
      }
    }
    UNROLL
    for (int i = 0; i < ROWS; i++) {
      partials->sums[first + i] = vf_fold(sums[i]);
      if (directions)
        partials->squares[first + i] = vf_fold(squares[i]);
    }
  }
  return end;
}

// NaN for a direction whose length cannot be trusted.
INLINE vd estimate(Form form, Dtype dtype, bool directions, const Collector *collector,
                   const float *float_query, const Gathered *rows) {
  Partials partials;
  UNROLL
  for (int row = 0; row < VD_LANES; row++)
    partials.sums[row] = partials.squares[row] = vd_set(0);
  bool in_floats = dtype == FLOAT32 && float_query;
  size_t axis = in_floats ? add_float_axes(form, directions, float_query, rows, &partials) : 0;
  for (; axis + VD_LANES <= form.dims; axis += VD_LANES) {
    if (axis * dtype_size(dtype) % CACHE_LINE == 0)
      prefetch_later(rows, dtype, axis);
    add_axes(form, dtype, directions, collector, rows, axis, ALL_VD_LANES, &partials);
  }
  prefetch_later(rows, dtype, form.dims - 1);
  if (axis < form.dims) // the last eight axes, less those that are done
    add_axes(form, dtype, directions, collector, rows, form.dims - VD_LANES,
             ALL_VD_LANES & ~first_lanes(axis + VD_LANES - form.dims), &partials);
  vd sums = across_lanes(form, partials.sums);
  if (!directions)
    return sums;
  vd squares = across_lanes(form, partials.squares);
  vd chords = vd_sub(vd_set(2), vd_div(vd_add(sums, sums), vd_sqrt(squares)));
  Lanes trusted = safely_squared(squares);
  if (in_floats)
    trusted &= vd_le(vd_set(0x1p-80), squares);
  return vd_blend(trusted, vd_set(NAN), vd_abs(chords));
}

INLINE void estimate_all(Form form, Dtype dtype, bool directions, const Group *group,
                         const Collector *collector, const Shortlist *list, size_t stop) {
  Source raw = {group->data->points, false};
  const float *float_query =
      group->in_floats ? group->float_queries + (collector->query - group->queries) : NULL;
  for (size_t start = list->done; start < stop; start += VD_LANES) {
    Gathered rows;
    gather(&rows, &raw, list->rows, start, list->count - start);
    vd sums = estimate(form, dtype, directions, collector, float_query, &rows);
    // A sum that is not finite says nothing, and is marked by its sign.
    vd marked[2] = {vd_blend(vd_le(sums, vd_set(DBL_MAX)), vd_set(-1), sums), vd_set(0)};
    int32_t words[VI_LANES];
    vi_store(words, vi_load_high_words((const int64_t *)marked));
    memcpy(list->words + start, words, VD_LANES * sizeof *words);
  }
}

void estimate_rows(Group *group, const Collector *collector, Shortlist *list, size_t stop) {
  const Points *points = &group->data->points;
  Form squares = {SQUARE, points->dims, false}, gaps = {ABSOLUTE, points->dims, false};
  WITH_DTYPE(points->dtype, dtype, {
    if (group->data->directions)
      estimate_all(squares, dtype, true, group, collector, list, stop);
    else if (collector->margin.power == SQUARE)
      estimate_all(squares, dtype, false, group, collector, list, stop);
    else
      estimate_all(gaps, dtype, false, group, collector, list, stop);
  });
  keep_going(group, 2 * (stop - list->done) * points->dims);
  list->done = stop;
}

static void keep_within(Shortlist *list, double bound) {
  list->count =
      keep_below(list->words, list->rows, list->count, (int32_t)(bits_of(bound) >> 32) + 1);
}

// Either of an estimate and its sum is at most the other times `factor`, plus `more`, apart from
// what the collector's slack covers.
typedef struct {
  double factor, more;
} Doubt;

// In float32, a lane's sum has a rounding of 2^-24 for each of its terms and three more, and a
// term may underflow. The squared chord of two directions comes from their product and a length,
// whose roundings move it by three times as much, and not relatively. In float64 those, and the
// unit vectors' own, leave under dims * 2^-50.
static Doubt doubt_of(const Group *group) {
  double dims = (double)group->data->points.dims;
  double rounding = group->in_floats ? (dims / VF_LANES + 4) * 0x1p-23 : 0;
  if (group->data->directions)
    return (Doubt){1, 2 * rounding + dims * 0x1p-49};
  return (Doubt){1 + rounding, group->in_floats ? dims * 0x1p-124 : 0};
}

INLINE double at_worst(const Margin *margin, Doubt doubt, double sum) {
  return bound_above(margin, sum * doubt.factor + doubt.more);
}

void drop_by_estimates(const Group *group, const Collector *collector, Shortlist *list,
                       int32_t *scratch) {
  const Margin *margin = &collector->margin;
  Doubt doubt = doubt_of(group);
  keep_within(list, at_worst(margin, doubt, GREATER(collector->bound, 0)));
  list->done = 0;
  if (collector->request->goal != NEAREST || list->count <= round_up(collector->wanted, VD_LANES))
    return;
  size_t rank = collector->wanted - 1 + count_at_most(list->words, list->count, -1);
  if (rank >= list->count)
    return;
  double kth =
      double_of((uint64_t)(select_word(list->words, list->count, rank, scratch) + 1) << 32);
  keep_within(list, at_worst(margin, doubt, at_worst(margin, doubt, kth)));
}
