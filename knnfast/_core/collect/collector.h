// A collector takes the sums that a walker measures for one query, keeps what the request wants,
// and publishes the bound that the walker prunes by.
//
// Candidates are appended to a buffer as (sum, position). *Settling* turns them into the
// (distance, row) that is reported. The k nearest are found by cutting the buffer back by
// selection on the sums, keeping all that are within the margin of the k-th, and settling once at
// the end. If too many are within the margin, the collector turns *careful* and settles at each
// cut.
#pragma once

#include "collect/request.h"
#include "sort/order.h"
#include "metric/tile.h"

typedef struct {
  const Request *request;
  const Points *data;
  Margin margin;
  bool filtered;      // whether the request hides rows
  bool hides_own_row; // as it is offered, where it may be at any distance
  size_t wanted;      // k, and one more if the query will find itself

  const double *query;
  size_t slot;
  double radius;
  double bound; // no point with a larger sum is wanted
  double guess;
  double sure_bound; // every point with a sum up to this is within the radius
  size_t tally;      // what COUNT has counted
  bool careful;      // once it is, the k-th best so far is...
  double kth_distance;
  int32_t kth_row;
  bool out_of_range; // sums cannot tell these distances apart: collector_use_largest_gap would be
                     // faster
  Status status;

  double *keys; // the first `settled` are distances, the rest are sums
  int32_t *ids; // rows and positions, likewise
  size_t count, settled;
  size_t limit; // the count that calls for a cut
  size_t capacity;
  int32_t *words;
  Pairs spare;
} Collector;

#define collector_open TARGETED(collector_open)
#define collector_close TARGETED(collector_close)
#define collector_begin TARGETED(collector_begin)
#define collector_use_largest_gap TARGETED(collector_use_largest_gap)
#define collector_guess TARGETED(collector_guess)
#define collector_confirm TARGETED(collector_confirm)
#define collector_cut TARGETED(collector_cut)
#define collector_finish TARGETED(collector_finish)

// An open collector serves any number of queries in turn.
void collector_open(Collector *collector, const Request *request, const Points *data);
void collector_close(Collector *collector);

// `query` must last until collector_finish. Nothing may be offered unless this succeeds.
Status collector_begin(Collector *collector, const double *query, size_t slot);

// Starts the query again, with the margin of the largest gap.
void collector_use_largest_gap(Collector *collector);

// Bets that the k nearest have sums below `bound`, which spares the cuts on the way down to it.
// Returns false if that is no news. Otherwise the walk must end with collector_confirm, which
// returns false, having started the query again, if the bet was lost.
bool collector_guess(Collector *collector, double bound);
bool collector_confirm(Collector *collector);

void collector_cut(Collector *collector);

// Writes the query's answer to its slot.
Status collector_finish(Collector *collector);

INLINE Lanes unmasked(const Request *request, vi rows, Lanes lanes) {
  if (request->mask) {
    int32_t row[VI_LANES];
    vi_store(row, rows);
    for (Lanes rest = lanes; rest; rest &= rest - 1)
      lanes ^= (Lanes)!request->mask[row[lowest_bit(rest)]] << lowest_bit(rest);
  }
  return lanes;
}

// Those of the lanes whose rows the query may find.
INLINE Lanes admitted(const Collector *collector, vi rows, Lanes lanes) {
  if (collector->request->skip == SKIP_UP_TO_OWN_ROW)
    lanes &= vi_lt(vi_set((int32_t)collector->slot), rows);
  if (collector->hides_own_row) {
    vi own = vi_set((int32_t)collector->slot);
    lanes &= vi_lt(own, rows) | vi_lt(rows, own);
  }
  return unmasked(collector->request, rows, lanes);
}

INLINE bool has_monotonic_root(const Collector *collector) {
  return collector->margin.fidelity == EXACT_SUMS && is_quick_root(collector->request->metric.root);
}

// Of the lanes whose rows are `higher` than a careful collector's k-th best, those that lose to it
// because no point with so large a sum is nearer.
INLINE Lanes outranked_sums(const Collector *collector, vd sums, Lanes higher) {
  const Metric *metric = &collector->request->metric;
  if (collector->kth_distance == 0)
    return higher;
  if (!has_monotonic_root(collector))
    return 0;
  Lanes no_nearer = vd_le(vd_set(collector->kth_distance), roots_of(metric, sums, higher));
  return higher & no_nearer & ~needing_rescue(metric, sums);
}

INLINE void collector_append(Collector *collector, BlockValues keys, vi ids, Lanes chosen) {
  store_chosen_values(collector->keys + collector->count, keys, chosen);
  vi_store_chosen(collector->ids + collector->count, ids, chosen);
  collector->count += count_bits(chosen);
}

enum { MOST_SURPLUS = 2 * BLOCK };

// For a walker that knows the candidates beforehand: MOST_SURPLUS more than are wanted, at most.
INLINE void collector_add(Collector *collector, double sum, int32_t position) {
  collector->keys[collector->count] = sum;
  collector->ids[collector->count++] = position;
}

// Offers the points in the `present` lanes, with their sums under `collector->margin`.
INLINE void collector_offer(Collector *collector, BlockValues sums, vi positions, vi rows,
                            Lanes present) {
  Lanes chosen = at_most(sums, collector->bound) & present;
  if (collector->filtered)
    chosen = admitted(collector, rows, chosen);
  if (collector->request->goal == COUNT) {
    Lanes sure = chosen & at_most(sums, collector->sure_bound);
    collector->tally += count_bits(sure);
    if (!(chosen ^= sure))
      return;
  }
  collector_append(collector, sums, positions, chosen);
  if (collector->count >= collector->limit)
    collector_cut(collector);
}
