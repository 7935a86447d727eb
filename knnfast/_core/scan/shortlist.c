// Measuring the points that passed the screen.
#include "scan/screen.h"

enum { WINDOW_BYTES = 1 << 19 }; // half of a usual L2 cache

// Turns positions into rows, and decides whether so many will be dropped that estimates pay.
static void open_shortlist(Screener *screener, size_t member) {
  Sieve *sieve = &screener->sieves[member];
  Listed listed = sieve->listed;
  const int32_t *order = screener->codes->order;
  sieve->list =
      (Shortlist){.rows = listed.positions, .words = listed.scores, .count = listed.count};
  for (size_t i = 0; order && i < listed.count; i++)
    sieve->list.rows[i] = order[listed.positions[i]];
  const Group *group = screener->group;
  size_t kept = sieve->state == GUESSING ? round_up(sieve->collector->wanted, VD_LANES) : 0;
  bool pays = group->request->goal == NEAREST && can_estimate(group) &&
              group->data->points.dims >= DIMS_WORTH_ESTIMATES &&
              sieve->list.count > kept + (group->in_floats ? kept / 2 : kept);
  sieve->state = pays ? ESTIMATING : MEASURING;
}

static void read_shortlist(Screener *screener, Sieve *sieve, size_t stop) {
  if (sieve->state == ESTIMATING)
    estimate_rows(screener->group, sieve->collector, &sieve->list, stop);
  else
    measure_rows(screener->group, sieve->collector, &sieve->list, stop);
}

static void close_shortlist(Screener *screener, size_t member) {
  Sieve *sieve = &screener->sieves[member];
  Shortlist *list = &sieve->list;
  read_shortlist(screener, sieve, list->count);
  if (sieve->state == ESTIMATING) {
    drop_by_estimates(screener->group, sieve->collector, list, screener->words);
    measure_rows(screener->group, sieve->collector, list, list->count);
  }
  if (list->count)
    tighten(sieve->collector);
  sieve->listed = (Listed){.positions = list->rows, .scores = list->words};
  sieve->state = LISTING;
  sieve->review_at = SHORT_LIST;
  screener->limits[member] = LESSER(sieve->guess, proved_limit(screener, sieve));
}

// Where the members share many rows, they take them a window at a time, and find them in cache.
void measure_shortlists(Screener *screener, Span span) {
  Group *group = screener->group;
  const Points *points = &group->data->points;
  size_t listed = 0, size = span.stop - span.start;
  for (size_t member = 0; member < screener->count; member++) {
    open_shortlist(screener, member);
    listed += screener->sieves[member].list.count;
  }
  size_t windows = size * points->dims * dtype_size(points->dtype) / WINDOW_BYTES;
  windows = listed > size ? LESSER(windows, listed / screener->count / VD_LANES) + 1 : 1;
  for (size_t window = 1; windows > 1 && window <= windows; window++) {
    int32_t last_row = row_in(span, span.start + (size * window - 1) / windows); // they ascend
    for (size_t member = 0; member < screener->count && !group->interrupted; member++) {
      const Shortlist *list = &screener->sieves[member].list;
      size_t stop = list->done;
      while (stop < list->count &&
             list->rows[LESSER(stop + VD_LANES / 2, list->count - 1)] <= last_row)
        stop = LESSER(stop + VD_LANES, list->count);
      read_shortlist(screener, &screener->sieves[member], stop);
    }
  }
  prefetch_rows(group, &screener->sieves->list);
  for (size_t member = 0; member < screener->count && !group->interrupted; member++) {
    if (member + 1 < screener->count && windows == 1)
      prefetch_rows(group, &screener->sieves[member + 1].list);
    close_shortlist(screener, member);
  }
}

void measure_shortlist(Screener *screener, size_t member) {
  open_shortlist(screener, member);
  prefetch_rows(screener->group, &screener->sieves[member].list);
  close_shortlist(screener, member);
}
