// A second screen, for one query. An *estimate* adds the terms of the one distance in the order
// that suits a C-ordered row, which needs no transposing. It is then within dims * 2^-52 of the
// true sum, relatively, and that is well inside the slack of the collector's own screen.
#include <float.h>

#include "scan_group.h"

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

// NaN for a direction whose length cannot be trusted.
INLINE vd estimate(Form form, Dtype dtype, bool directions, const Collector *collector,
                   const Gathered *rows) {
  Partials partials;
  UNROLL
  for (int row = 0; row < VD_LANES; row++)
    partials.sums[row] = partials.squares[row] = vd_set(0);
  size_t axis = 0;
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
  return vd_blend(safely_squared(squares), vd_set(NAN), vd_abs(chords));
}

INLINE void estimate_all(Form form, Dtype dtype, bool directions, const Group *group,
                         const Collector *collector, const Shortlist *list, size_t stop) {
  Source raw = {group->data->points, false};
  for (size_t start = list->done; start < stop; start += VD_LANES) {
    Gathered rows;
    gather(&rows, &raw, list->rows, start, list->count - start);
    vd sums = estimate(form, dtype, directions, collector, &rows);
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
    else if (collector->screen.power == SQUARE)
      estimate_all(squares, dtype, false, group, collector, list, stop);
    else
      estimate_all(gaps, dtype, false, group, collector, list, stop);
  });
  keep_going(group, 2 * (stop - list->done) * points->dims);
  list->done = stop;
}

static void keep_words_at_most(Shortlist *list, int32_t limit) {
  size_t kept = 0;
  for (size_t i = 0; i < list->count; i += VI_LANES) {
    vi words = vi_load(list->words + i);
    Lanes near = vi_le(words, vi_set(limit)) & first_lanes(list->count - i);
    vi_store_chosen(list->rows + kept, vi_load(list->rows + i), near);
    vi_store_chosen(list->words + kept, words, near);
    kept += count_bits(near);
  }
  list->count = kept;
}

void drop_by_estimates(const Group *group, const Collector *collector, Shortlist *list,
                       int32_t *scratch) {
  const Screen *screen = &collector->screen;
  // The squared chord of two directions comes from their product, whose rounding is not relative
  // to it. That, the lengths' and the unit vectors' own leave under dims * 2^-50.
  double doubt = group->data->directions ? (double)group->data->points.dims * 0x1p-49 : 0;
  double bound = bound_above(screen, GREATER(collector->bound, 0) + doubt);
  keep_words_at_most(list, (int32_t)(bits_of(bound) >> 32));
  list->done = 0;
  if (collector->request->goal != NEAREST || list->count <= round_up(collector->wanted, VD_LANES))
    return;
  size_t rank = collector->wanted - 1 + count_at_most(list->words, list->count, -1);
  if (rank >= list->count)
    return;
  double kth =
      double_of((uint64_t)(select_word(list->words, list->count, rank, scratch) + 1) << 32);
  bound = bound_above(screen, bound_above(screen, kth + doubt) + doubt);
  keep_words_at_most(list, (int32_t)(bits_of(bound) >> 32));
}
