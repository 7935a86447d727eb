// A group of queries on its way through the data, which is read once for all of them.
#pragma once

#include "collector.h"
#include "gather.h"
#include "scan.h"

// Some positions, and the row at each position, or NULL if positions are rows.
typedef struct {
  const int32_t *order;
  size_t start, stop;
} Span;

typedef struct {
  const Source *data;
  const Request *request;
  const Share *share;
  size_t count;
  Collector *collectors;
  double *queries; // [query][axis], placed for the metric
  double *blocks;  // room for blocks_at_once float64 blocks
  size_t work;     // since the watch was last asked
  bool interrupted;
} Group;

// As many as stay in the L1 cache.
INLINE size_t blocks_at_once(size_t dims) { return LESSER(128 / dims + 1, STRIPE_BLOCKS); }

// Counts work, in pairs of values measured exactly, and tells whether to go on.
INLINE bool keep_going(Group *group, size_t work) {
  const Watch *watch = &group->share->watch;
  if ((group->work += work) >= (size_t)1 << 27 && watch->interrupted) {
    group->work = 0;
    group->interrupted |= watch->interrupted(watch->context);
  }
  return !group->interrupted;
}

// The part of a span that is this thread's, less any rows that no query of the group may find.
INLINE Span share_of(const Group *group, Span span) {
  const Share *share = group->share;
  size_t step = round_up((span.stop - span.start) / share->parts + 1, 2 * BLOCK);
  span.start += share->part * step;
  span.stop = LESSER(span.stop, span.start + step);
  if (group->request->skip == SKIP_UP_TO_OWN_ROW && !span.order)
    span.start = GREATER(span.start, group->collectors->slot / STRIPE * STRIPE);
  return span;
}

INLINE vi rows_at(Span span, size_t position) {
  return span.order ? vi_load(span.order + position) : vi_count_from((int32_t)position);
}

// Queries that measure a stripe together.
typedef struct {
  size_t count;
  Collector **collectors;
  const double *queries;    // [query][axis]
  const StripeLanes *wants; // the points to offer to each, or NULL for all
} Party;

#define measure_stripe TARGETED(measure_stripe)
#define measure_rows TARGETED(measure_rows)

// These two offer exact sums to collectors. A stripe's order is readable to the end of its last
// block, and so are the rows.
void measure_stripe(Group *group, const Party *party, Span stripe);
void measure_rows(Group *group, Collector *collector, const int32_t *rows, size_t count);
