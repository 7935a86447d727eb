// The direct scan: exact sums for every pair, or for a list of rows.
#include "scan_group.h"

// Rows are prefetched up to this many bytes. The CPU sees for itself that longer ones go on.
enum { PREFETCHED = 1024 };

// Most blocks have nothing to offer, and the collector is spared those.
INLINE void offer(Collector *collector, BlockValues sums, vi rows, Lanes present) {
  if (at_most(sums, collector->bound) & present)
    collector_offer(collector, sums, rows, rows, present);
}

INLINE Lanes wanted_lanes(const Party *party, size_t query, Span stripe, size_t position) {
  return party->wants ? party->wants[query].block[(position - stripe.start) / BLOCK]
                      : first_lanes(stripe.stop - position);
}

// Measures the gathered blocks, which hold positions [start, stop), against a constant count of
// the party's queries.
INLINE void measure_gathered(Form form, const Group *group, const Party *party, Span stripe,
                             size_t start, size_t stop, size_t first, int count) {
  const Screen *screen = &group->collectors->screen;
  for (size_t position = start; position < stop; position += BLOCK) {
    BlockValues sums[QUERIES_AT_ONCE];
    measure_block(form, screen, group->blocks + (position - start) * form.dims, FLOAT64,
                  party->queries + first * form.dims, count, sums);
    UNROLL
    for (int i = 0; i < count; i++)
      offer(party->collectors[first + i], sums[i], rows_at(stripe, position),
            wanted_lanes(party, first + i, stripe, position));
  }
}

INLINE void measure_together(Form form, Group *group, const Party *party, Span stripe) {
  size_t step = blocks_at_once(form.dims) * BLOCK;
  for (size_t start = stripe.start; start < stripe.stop; start += step) {
    size_t stop = LESSER(start + step, stripe.stop), query = 0;
    for (size_t position = start; position < stop; position += BLOCK)
      gather_block(group->data, stripe.order, position, stop - position,
                   group->blocks + (position - start) * form.dims);
    for (; query + QUERIES_AT_ONCE <= party->count; query += QUERIES_AT_ONCE)
      measure_gathered(form, group, party, stripe, start, stop, query, QUERIES_AT_ONCE);
    for (; query < party->count; query++)
      measure_gathered(form, group, party, stripe, start, stop, query, 1);
  }
}

// The sums from one query to the first eight points of a span. They never touch memory.
OUTLINE vd sums_to(const Source *data, const Collector *collector, const int32_t *order,
                   size_t start, size_t count) {
  const Screen *screen = &collector->screen;
  const double *query = collector->query;
  Gathered rows;
  gather(&rows, data, order, start, count);
  vd sums = vd_set(0);
#define SUM_ALL_AXES(form)                                                                         \
  EACH_AXIS(                                                                                       \
      &rows, axis, values,                                                                         \
      sums = add_terms(form, sums, point_term(form, screen, axis, values, vd_set(query[axis]))))
  // Forms for a constant count of axes would gain little here.
  if (screen->power == SQUARE && !screen->periods) {
    SUM_ALL_AXES(((Form){SQUARE, rows.dims, false}));
  } else {
    SUM_ALL_AXES(((Form){screen->power, rows.dims, screen->periods != NULL}));
  }
  return sums;
}

INLINE void measure_alone(const Group *group, Collector *collector, Span span, size_t position,
                          Lanes present) {
  BlockValues sums = {{vd_set(0), vd_set(0)}};
  for (size_t half = 0, start = position; present >> half * VD_LANES; half++, start += VD_LANES)
    sums.half[half] = sums_to(group->data, collector, span.order, start, span.stop - start);
  offer(collector, sums, rows_at(span, position), present);
}

void measure_stripe(Group *group, const Party *party, Span stripe) {
  size_t dims = group->data->points.dims;
  if (party->count == 1)
    for (size_t position = stripe.start; position < stripe.stop; position += BLOCK)
      measure_alone(group, party->collectors[0], stripe, position,
                    wanted_lanes(party, 0, stripe, position));
  else
    WITH_FORM(&group->collectors->screen, dims, form, measure_together(form, group, party, stripe));
  size_t cost = group->collectors->screen.power == REAL_POWER ? 16 : 1;
  keep_going(group, (party->count + 2) * STRIPE * (dims + 4) * cost);
}

static void prefetch_rows(const Points *points, const int32_t *rows, size_t start, size_t stop) {
  size_t size = points->dims * dtype_size(points->dtype);
  for (size_t i = start; i < stop; i++) {
    const char *row = (const char *)points->values + (size_t)rows[i] * size;
    for (size_t at = 0; at < LESSER(size, PREFETCHED); at += CACHE_LINE)
      PREFETCH(row + at);
    PREFETCH(row + size - 1);
  }
}

void measure_rows(Group *group, Collector *collector, const int32_t *rows, size_t count) {
  const Points *points = &group->data->points;
  for (size_t i = 0; i < count; i += BLOCK) {
    prefetch_rows(points, rows, i ? i + BLOCK : 0, LESSER(i + 2 * BLOCK, count));
    measure_alone(group, collector, (Span){rows, 0, count}, i, first_lanes(count - i));
  }
  keep_going(group, 4 * count * (points->dims + 4));
}
