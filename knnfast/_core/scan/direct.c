// The direct scan: exact sums for every pair, or for a list of rows.
#include <float.h>

#include "metric/row_sums.h"
#include "scan/group.h"

// Once a collector is careful, this spares it the ties that cannot displace its k-th best.
OUTLINE Lanes outranked_points(const Collector *collector, const BlockValues *sums, vi rows) {
  Lanes higher = vi_lt(vi_set(collector->kth_row), rows);
  return outranked_sums(collector, sums->half[0], higher & ALL_VD_LANES) |
         outranked_sums(collector, sums->half[1], higher >> VD_LANES) << VD_LANES;
}

// Most blocks have nothing to offer, and the collector is spared those.
INLINE void offer(Collector *collector, BlockValues sums, vi rows, Lanes present) {
  if (!(present &= at_most(sums, collector->bound)))
    return;
  if (RARELY(collector->careful)) {
    BlockValues stored = sums;
    if (!(present &= ~outranked_points(collector, &stored, rows)))
      return;
  }
  collector_offer(collector, sums, rows, rows, present);
}

void offer_sums(Collector *collector, const double *sums, const int32_t *rows, size_t count) {
  offer(collector, load_block_values(sums), vi_load(rows), first_lanes(count));
}

INLINE bool passes_check(Group *group, BlockValues sums) {
  if (group->share->unchecked && at_most(sums, DBL_MAX) != ALL_VI_LANES)
    group->suspect = group->interrupted = true;
  return !group->suspect;
}

// Measures the gathered blocks, which hold positions [start, stop), against a constant count of
// the group's queries.
INLINE void measure_gathered(Form form, Group *group, Span stripe, size_t start, size_t stop,
                             size_t first, int count) {
  const Margin *margin = &group->collectors->margin;
  for (size_t position = start; position < stop; position += BLOCK) {
    BlockValues sums[QUERIES_AT_ONCE];
    measure_block(form, margin, group->blocks + (position - start) * form.dims, FLOAT64,
                  group->queries + first * form.dims, count, sums);
    if (!first && !passes_check(group, sums[0]))
      return;
    // Unrolled, the offers make GCC keep one of the sums on the stack while it measures.
    KEEP_ROLLED
    for (int i = 0; i < count; i++)
      offer(&group->collectors[first + i], sums[i], rows_at(stripe, position),
            first_lanes(stripe.stop - position));
  }
}

INLINE void measure_together(Form form, Group *group, Span stripe) {
  size_t step = blocks_at_once(form.dims) * BLOCK;
  for (size_t start = stripe.start; start < stripe.stop; start += step) {
    size_t stop = LESSER(start + step, stripe.stop), query = 0;
    for (size_t position = start; position < stop; position += BLOCK)
      gather_block(group->data, stripe.order, position, stripe.stop - position,
                   group->blocks + (position - start) * form.dims);
    for (; query + QUERIES_AT_ONCE <= group->count && !group->suspect; query += QUERIES_AT_ONCE)
      measure_gathered(form, group, stripe, start, stop, query, QUERIES_AT_ONCE);
    for (; query < group->count && !group->suspect; query++)
      measure_gathered(form, group, stripe, start, stop, query, 1);
  }
}

static void measure_alone(Group *group, Collector *collector, Span span, size_t position,
                          Lanes present) {
  if (!present)
    return;
  const Margin *margin = &collector->margin;
  Gathered rows[2];
  BlockValues sums;
  size_t dims = group->data->points.dims;
  if (present >> VD_LANES) {
    gather_halves(rows, group->data, span.order, position, span.stop - position);
    WITH_FORM(margin, dims, form, sums = sums_to_rows(form, margin, collector->query, rows, 2));
  } else {
    gather(rows, group->data, span.order, position, span.stop - position);
    WITH_FORM(margin, dims, form, sums = sums_to_rows(form, margin, collector->query, rows, 1));
  }
  if (passes_check(group, sums))
    offer(collector, sums, rows_at(span, position), present);
}

static void estimate_and_measure(Group *group, Collector *collector, Span stripe) {
  int32_t rows[STRIPE + VI_LANES], words[STRIPE + VI_LANES], scratch[STRIPE + VI_LANES];
  Shortlist list = {.rows = rows, .words = words};
  for (size_t position = stripe.start; position < stripe.stop; position += BLOCK) {
    vi some = rows_at(stripe, position);
    Lanes lanes = admitted(collector, some, first_lanes(stripe.stop - position));
    vi_store_chosen(rows + list.count, some, lanes);
    list.count += count_bits(lanes);
  }
  estimate_rows(group, collector, &list, list.count);
  drop_by_estimates(group, collector, &list, scratch);
  measure_rows(group, collector, &list, list.count);
}

static void measure_stripe(Group *group, Span stripe) {
  size_t dims = group->data->points.dims;
  // Few queries share too little of the cost of transposing.
  if (group->count <= (group->in_floats ? 8 : 2) && can_estimate(group))
    for (size_t query = 0; query < group->count; query++)
      estimate_and_measure(group, &group->collectors[query], stripe);
  else if (group->count == 1)
    for (size_t position = stripe.start; position < stripe.stop; position += BLOCK)
      measure_alone(group, group->collectors, stripe, position,
                    first_lanes(stripe.stop - position));
  else
    WITH_FORM(&group->collectors->margin, dims, form, measure_together(form, group, stripe));
  size_t cost = group->collectors->margin.power == REAL_POWER ? 16 : 1;
  keep_going(group, (group->count + 2) * STRIPE * (dims + 4) * cost);
}

bool scan_directly(Group *group) {
  Span span = share_of(group, (Span){NULL, 0, group->data->points.count});
  for (size_t at = span.start; at < span.stop && !group->interrupted; at += STRIPE)
    measure_stripe(group, (Span){NULL, at, LESSER(at + STRIPE, span.stop)});
  return true;
}

void prefetch_rows(const Group *group, const Shortlist *list) {
  const Points *points = &group->data->points;
  size_t size = points->dims * dtype_size(points->dtype);
  // The CPU sees for itself that a long row goes on.
  size_t length = LESSER(size, ROW_BYTES_AHEAD / VD_LANES);
  for (size_t i = 0; i < LESSER(list->count, rows_ahead(points)); i++) {
    const char *row = (const char *)points->values + (size_t)list->rows[i] * size;
    for (size_t at = 0; at < length; at += CACHE_LINE)
      PREFETCH(row + at);
    PREFETCH(row + length - 1);
  }
}

void measure_rows(Group *group, Collector *collector, Shortlist *list, size_t stop) {
  for (size_t i = list->done; i < stop; i += BLOCK)
    measure_alone(group, collector, (Span){list->rows, 0, list->count}, i, first_lanes(stop - i));
  keep_going(group, 4 * (stop - list->done) * (group->data->points.dims + 4));
  list->done = stop;
}
