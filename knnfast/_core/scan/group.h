// A group of queries on its way through the data, which is read once for all of them.
#pragma once

#include "collect/collector.h"
#include "metric/gather.h"
#include "scan/arena.h"
#include "scan/scan.h"

// Some positions, and the row at each position, or NULL if positions are rows.
typedef struct {
  const int32_t *order;
  size_t start, stop;
} Span;

typedef struct {
  const Source *data;
  const Codes *codes;
  const Request *request;
  const Share *share;
  size_t count;
  Collector *collectors;
  double *queries; // [query][axis], placed for the metric
  float *float_queries;
  bool in_floats; // whether estimates are made in float32, from those
  double *blocks; // room for blocks_at_once float64 blocks
  size_t *spent;  // [query]: the rows that this stage has measured one by one
  bool *declined; // [query]: whether this stage leaves it to the next
  size_t work;    // since the watch was last asked
  bool interrupted;
  bool suspect; // a sum was not finite, where the data is unchecked
} Group;

INLINE Source placed_queries(const Group *group) {
  return (Source){.points = {group->queries, FLOAT64, group->count, group->data->points.dims}};
}

// As many as stay in the L1 cache.
INLINE size_t blocks_at_once(size_t dims) { return LESSER(128 / dims + 1, STRIPE_BLOCKS); }

// Counts work, in pairs of values measured exactly, and tells whether to go on.
INLINE bool keep_going(Group *group, size_t work) {
  const Watch *watch = &group->share->watch;
  if ((group->work += work) >= (size_t)1 << 27 && watch->interrupted) {
    group->work = 0;
    group->interrupted |= watch->interrupted(watch->context);
  }
  group->interrupted |= group->request->list && group->request->list->overfull;
  return !group->interrupted;
}

// The part of a span that is this thread's, less any rows that no query of the group may find.
INLINE Span share_of(const Group *group, Span span) {
  const Share *share = group->share;
  size_t step = round_up((span.stop - span.start) / share->parts + 1, 2 * BLOCK);
  span.start += share->part * step;
  span.stop = LESSER(span.stop, span.start + step);
  if (group->request->skip == SKIP_UP_TO_OWN_ROW && !span.order && !share->slots)
    span.start = GREATER(span.start, group->collectors->slot / STRIPE * STRIPE);
  return span;
}

INLINE int32_t row_in(Span span, size_t position) {
  return span.order ? span.order[position] : (int32_t)position;
}

INLINE vi rows_at(Span span, size_t position) {
  return span.order ? vi_load(span.order + position) : vi_count_from((int32_t)position);
}

// Charges a query for rows that are to be measured one by one, each at the price of `dearness` rows
// of the next stage. It is declined once that stage would be quicker, judged by the rows `seen`.
INLINE bool affords(Group *group, size_t query, size_t rows, size_t seen, size_t dearness) {
  size_t unavoidable = 4 * group->collectors[query].wanted + 8 * BLOCK;
  seen = GREATER(seen, group->data->points.count / 8);
  group->declined[query] |= (group->spent[query] += rows) > seen / dearness + unavoidable;
  return !group->declined[query];
}

INLINE void tighten(Collector *collector) {
  if (collector->request->goal == NEAREST && collector->count >= collector->wanted)
    collector_cut(collector);
}

// Rows that one query may find, each with a word to rank it by. Both arrays have room for a vector
// past the count.
typedef struct {
  int32_t *rows, *words;
  size_t count;
  size_t done; // how many have been measured, or estimated
} Shortlist;

// Keeps the words that are below a limit, each with its label, and returns their count.
INLINE size_t keep_below(int32_t *words, int32_t *labels, size_t count, int32_t limit) {
  size_t kept = 0;
  for (size_t i = 0; i < count; i += VI_LANES) {
    vi some = vi_load(words + i);
    Lanes below = vi_lt(some, vi_set(limit)) & first_lanes(count - i);
    vi_store_chosen(labels + kept, vi_load(labels + i), below);
    vi_store_chosen(words + kept, some, below);
    kept += count_bits(below);
  }
  return kept;
}

#define screen_by_codes TARGETED(screen_by_codes)
#define screen_by_byte_products TARGETED(screen_by_byte_products)
#define screen_by_short_products TARGETED(screen_by_short_products)
#define byte_products_serve TARGETED(byte_products_serve)
#define scan_directly TARGETED(scan_directly)
#define products_serve TARGETED(products_serve)
#define offer_sums TARGETED(offer_sums)
#define measure_rows TARGETED(measure_rows)
#define prefetch_rows TARGETED(prefetch_rows)
#define estimate_rows TARGETED(estimate_rows)
#define drop_by_estimates TARGETED(drop_by_estimates)

// A *stage* offers each query's collector every row that it could want, or else declines the query,
// which starts afresh in the next stage. It returns false if it is out of memory.
bool screen_by_codes(Group *group);
bool screen_by_byte_products(Group *group);
bool screen_by_short_products(Group *group);
bool scan_directly(Group *group); // declines none

bool products_serve(const Group *group, size_t queries);
bool byte_products_serve(const Group *group, size_t queries);

// Offers a collector the first `count` of a block of sums.
void offer_sums(Collector *collector, const double *sums, const int32_t *rows, size_t count);
// Offers a collector the exact sums of a list, on to `stop`.
void measure_rows(Group *group, Collector *collector, Shortlist *list, size_t stop);

// Prefetches the start of a list, which those who read it cannot do in time.
void prefetch_rows(const Group *group, const Shortlist *list);

// With fewer axes, an estimate is no quicker than the exact sum.
INLINE bool can_estimate(const Group *group) {
  const Metric *metric = &group->request->metric;
  return (metric->directions ? metric->power == SQUARE : is_summed_plainly(metric->power)) &&
         !metric->periods && group->data->points.dims >= 2 * VD_LANES;
}

// Writes the high words of estimated sums, on to `stop`, which is the end or a multiple of 8.
void estimate_rows(Group *group, const Collector *collector, Shortlist *list, size_t stop);
// Leaves in an estimated list the rows that are worth measuring. `scratch` is as long as the list.
void drop_by_estimates(const Group *group, const Collector *collector, Shortlist *list,
                       int32_t *scratch);
