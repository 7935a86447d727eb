// Measuring the points that passed the screen.
#include "scan/screen.h"

enum { WINDOW_BYTES = 1 << 19 }; // half of a usual L2 cache

// What a row costs to measure from a shortlist, in rows of the stage that would come next.
static size_t dearness(const Group *group) {
  if (group->request->goal != NEAREST)
    return 4;
  return products_serve(group, group->count) ? 10 : 2;
}

// Offers what an exact member has listed, and leaves nothing to measure.
static void offer_code_sums(const Codes *codes, Sieve *sieve) {
  const Listed *listed = &sieve->listed;
  double unit = 1 / (codes->whole.power == SQUARE ? codes->cells->gain * codes->cells->gain
                                                  : codes->cells->gain);
  for (size_t first = 0; first < listed->count; first += BLOCK) {
    size_t count = LESSER(listed->count - first, BLOCK);
    double sums[BLOCK] = {0};
    int32_t rows[BLOCK] = {0};
    for (size_t i = 0; i < count; i++) {
      rows[i] = row_in((Span){codes->order, 0, 0}, (size_t)listed->positions[first + i]);
      sums[i] =
          (2.0 * listed->scores[first + i] + sieve->offset + codes->odd_biases[rows[i]]) * unit;
    }
    offer_sums(sieve->collector, sums, rows, count);
  }
  tighten(sieve->collector);
  sieve->listed.count = 0;
}

// Turns positions into rows, and decides whether so many will be dropped that estimates pay.
static void open_shortlist(Screener *screener, size_t member) {
  Sieve *sieve = &screener->sieves[member];
  Group *group = screener->group;
  if (sieve->exact && sieve->listed.count)
    offer_code_sums(screener->codes, sieve);
  Listed listed = sieve->listed;
  if (!affords(group, sieve->query, listed.count, screener->seen, dearness(group)))
    listed.count = 0;
  const int32_t *order = screener->codes->order;
  sieve->list =
      (Shortlist){.rows = listed.positions, .words = listed.scores, .count = listed.count};
  for (size_t i = 0; order && i < listed.count; i++)
    sieve->list.rows[i] = order[listed.positions[i]];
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
  set_limit(screener, member, LESSER(sieve->guess, proved_limit(screener, sieve)));
}

// Where the members share many rows, they take them a window at a time, and find them in cache.
static void read_in_windows(Screener *screener, Party party, Span span, size_t windows) {
  size_t size = span.stop - span.start;
  for (size_t window = 1; window <= windows; window++) {
    int32_t last_row = row_in(span, span.start + (size * window - 1) / windows); // they ascend
    for (size_t i = 0; i < party.count && !screener->group->interrupted; i++) {
      Sieve *sieve = &screener->sieves[party.members[i]];
      const Shortlist *list = &sieve->list;
      size_t stop = list->done;
      while (stop < list->count &&
             list->rows[LESSER(stop + VD_LANES / 2, list->count - 1)] <= last_row)
        stop = LESSER(stop + VD_LANES, list->count);
      read_shortlist(screener, sieve, stop);
    }
  }
}

void measure_shortlists(Screener *screener, Party party, Span span) {
  Group *group = screener->group;
  const Points *points = &group->data->points;
  size_t listed = 0, size = span.stop - span.start;
  for (size_t i = 0; i < party.count; i++) {
    open_shortlist(screener, party.members[i]);
    listed += screener->sieves[party.members[i]].list.count;
  }
  size_t windows = size * points->dims * dtype_size(points->dtype) / WINDOW_BYTES;
  bool shared = listed > size && !screener->codes->zones;
  windows = shared ? LESSER(windows, listed / party.count / VD_LANES) + 1 : 1;
  if (windows > 1)
    read_in_windows(screener, party, span, windows);
  prefetch_rows(group, &screener->sieves[party.members[0]].list);
  for (size_t i = 0; i < party.count && !group->interrupted; i++) {
    if (i + 1 < party.count && windows == 1)
      prefetch_rows(group, &screener->sieves[party.members[i + 1]].list);
    close_shortlist(screener, party.members[i]);
  }
}

void measure_shortlist(Screener *screener, size_t member) {
  open_shortlist(screener, member);
  prefetch_rows(screener->group, &screener->sieves[member].list);
  close_shortlist(screener, member);
}
