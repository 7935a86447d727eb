// From the blocks that a wave has caught to its answers.
#pragma once

#include "sort/network.h"
#include "tree/wave_state.h"

OUTLINE void gather(Wave *wave, size_t caught) {
  for (size_t i = 0; i < wave->count; i++) {
    Member *member = &wave->members[i];
    member->least_word = (int32_t)(bits_of(fabs(member->bound)) >> 32) + 64 - WORD_RANGE;
    member->blocks = member->count = 0;
  }
  const Request request = *wave->request;
  const int32_t *rows = wave->tree.points.rows;
  for (size_t i = 0; i < caught; i++) {
    Catch found = wave->caught[i];
    Member *member = &wave->members[found.query];
    Haul *haul = &wave->haul[found.query];
    PREFETCH(rows + found.position);
    Lanes chosen = unmasked(&request, vi_load(rows + found.position), found.lanes);
    uint32_t block = member->blocks++;
    vi least = vi_set(member->least_word);
    vi steps = vi_sub(vi_max(vi_load_high_words((const int64_t *)&wave->sums[i]), least), least);
    vi words = vi_and(vi_shift_left(steps, WORD_SHIFT), vi_set(-TAGS));
    vi_store_chosen(haul->words + member->count,
                    vi_or(words, vi_count_from((int32_t)block * BLOCK)), chosen);
    haul->to_position[block] = found.position - (int32_t)block * BLOCK;
    haul->to_sum[block] = ((int32_t)i - (int32_t)block) * BLOCK;
    member->count += count_bits(chosen);
    if (RARELY(member->blocks == MOST_BLOCKS)) {
      member->blocks = member->count = 0;
      leave(wave, found.query);
    }
  }
}

INLINE double distance_of(const Wave *wave, size_t query, size_t position, double sum) {
  const Metric *metric = &wave->request->metric;
  const Points *points = &wave->tree.points;
  if (RARELY(sum < SMALLEST_ACCURATE_SUM))
    return distance_to(metric, points, position, wave->queries + query * points->dims);
  return metric->root == SQUARE_ROOT ? sqrt(sum) : root_of(metric, sum);
}

// Keeps the best of a query's best so far and some lanes of a block, by distance and then by row.
OUTLINE void break_tie(Wave *wave, size_t query, size_t position, const double *sums, Lanes lanes) {
  Member *member = &wave->members[query];
  const int32_t *rows = wave->tree.points.rows;
  bool first = member->best == NOWHERE;
  double best = first ? INFINITY : distance_of(wave, query, member->best, member->best_sum);
  for (; lanes; lanes &= lanes - 1, first = false) {
    size_t lane = (size_t)lowest_bit(lanes), other = position + lane;
    bool lower = first || rows[other] < rows[member->best];
    if (!lower && best == 0)
      continue;
    double distance = distance_of(wave, query, other, sums[lane]);
    if (distance < best || (lower && distance == best)) {
      best = distance;
      member->best = other;
      member->best_sum = sums[lane];
    }
  }
}

// For k = 1. The bound is always that of the least sum so far.
OUTLINE void keep_best(Wave *wave, size_t caught) {
  const Request *request = wave->request;
  const bool filtered = request->mask || request->skip == SKIP_OWN_ROW;
  const int32_t *all_rows = wave->tree.points.rows;
  const Margin margin = wave->margin;
  for (size_t i = 0; i < caught; i++) {
    Catch found = wave->caught[i];
    Member *member = &wave->members[found.query];
    size_t position = (size_t)found.position;
    Lanes chosen = found.lanes;
    if (filtered) {
      vi rows = vi_load(all_rows + position), own = vi_set((int32_t)member->slot);
      if (request->skip == SKIP_OWN_ROW)
        chosen &= vi_lt(rows, own) | vi_lt(own, rows);
      if (!(chosen = unmasked(request, rows, chosen)))
        continue;
    }
    const vd far = vd_set(INFINITY);
    BlockValues sums = wave->sums[i];
    double least = vd_least(vd_min(vd_blend(chosen & ALL_VD_LANES, far, sums.half[0]),
                                   vd_blend(chosen >> VD_LANES, far, sums.half[1])));
    if (least > member->bound)
      continue;
    double bound = bound_above(&margin, least);
    member->bound = LESSER(member->bound, bound);
    chosen &= at_most(sums, bound);
    if (RARELY(count_bits(chosen) != 1 || member->best_sum <= bound)) {
      break_tie(wave, found.query, position, (const double *)&wave->sums[i], chosen);
    } else {
      member->best_sum = least;
      member->best = position + (size_t)lowest_bit(chosen);
      PREFETCH(all_rows + position);
    }
  }
}

static void report_best(Wave *wave) {
  double *distances = wave->request->distances;
  intptr_t *indices = wave->request->indices;
  for (size_t i = 0; i < wave->count; i++) {
    const Member *member = &wave->members[i];
    bool found = member->best != NOWHERE;
    double distance = found ? distance_of(wave, i, member->best, member->best_sum) : INFINITY;
    found &= distance <= member->radius;
    if (RARELY(found && distance == INFINITY))
      leave(wave, i);
    distances[member->slot] = found ? distance : INFINITY;
    indices[member->slot] = found ? wave->tree.points.rows[member->best] : MISSING;
  }
}

INLINE int32_t position_of(const Haul *haul, size_t tag) {
  return haul->to_position[tag / BLOCK] + (int32_t)tag;
}

INLINE double sum_of(const Wave *wave, const Haul *haul, size_t tag) {
  return ((const double *)wave->sums)[haul->to_sum[tag / BLOCK] + (int32_t)tag];
}

// Words that are two steps apart have sums more than the margin apart, unless those are tiny.
INLINE bool steps_are_too_fine(const Member *member) { return member->bound < SMALLEST_STEPPED; }

// Sorts the words, with INT32_MAX after the last.
INLINE void sort_haul(size_t count, int32_t *words) {
  if (count) {
    sort_words(words, count, words);
    words[count] = INT32_MAX;
  }
}

// Returns false if the words do not settle the order.
INLINE bool report(const Wave *wave, size_t query, bool square_root) {
  const Request *request = wave->request;
  const Points *points = &wave->tree.points;
  const Member *member = &wave->members[query];
  const Haul *haul = &wave->haul[query];
  bool tied = steps_are_too_fine(member) && member->count > 1;
  // Untied, a query that is a row of the data finds that row first.
  size_t own = meets_own_row(request, member->slot) && member->count;
  const int32_t *words = haul->words + own;
  size_t k = request->k, found = LESSER(member->count - own, k);
  tied |= own && words[0] - words[-1] < 2 * TAGS;

  double *distances = request->distances + member->slot * k;
  intptr_t *indices = request->indices + member->slot * k;
  for (size_t rank = 0; rank < found; rank += VI_LANES) {
    vi gaps = vi_sub(vi_load(words + rank + 1), vi_load(words + rank));
    tied |= (vi_lt(gaps, vi_set(2 * TAGS)) & first_lanes(found - rank)) != 0;
  }
  if (tied)
    return false;
  const int32_t *rows = points->rows;
  for (size_t rank = 0; rank < found; rank++) {
    size_t tag = (size_t)words[rank] % TAGS;
    double sum = sum_of(wave, haul, tag);
    indices[rank] = rows[position_of(haul, tag)];
    distances[rank] = square_root ? sqrt(sum) : root_of(&request->metric, sum);
  }
  size_t first = found ? (size_t)words[0] % TAGS : 0;
  if (found && sum_of(wave, haul, first) < SMALLEST_ACCURATE_SUM)
    distances[0] = distance_to(&request->metric, points, position_of(haul, first),
                               wave->queries + query * points->dims);
  if (member->radius < INFINITY)
    while (found && distances[found - 1] > member->radius)
      found--;
  for (size_t rank = found; RARELY(rank < k); rank++) {
    distances[rank] = INFINITY;
    indices[rank] = MISSING;
  }
  return true;
}

// Whether the points of a query's first words equal it.
INLINE bool are_copies(const Wave *wave, size_t query, size_t count) {
  const Haul *haul = &wave->haul[query];
  size_t dims = wave->tree.points.dims, block = MOST_BLOCKS;
  Lanes copies = 0;
  for (size_t i = 0; i < count; i++) {
    size_t tag = (size_t)haul->words[i] % TAGS;
    if (tag / BLOCK != block) {
      BlockValues gaps;
      block = tag / BLOCK;
      measure(wave, (Form){LARGEST, dims, false}, query, (size_t)position_of(haul, block * BLOCK),
              &gaps);
      copies = at_most(gaps, 0);
    }
    if (!(copies >> tag % BLOCK & 1))
      return false;
  }
  return true;
}

// Tables of few values have many equal sums, whose points go by row. Returns false, as `report`
// does, if words that are close have sums that differ, or that may hide a difference.
OUTLINE bool report_equal_sums(const Wave *wave, size_t query) {
  const Request *request = wave->request;
  const Points *points = &wave->tree.points;
  const Member *member = &wave->members[query];
  const Haul *haul = &wave->haul[query];
  const int32_t *words = haul->words;
  size_t k = request->k, found = 0;
  double *distances = request->distances + member->slot * k;
  intptr_t *indices = request->indices + member->slot * k;
  int32_t rows[TAGS + VI_LANES];
  for (size_t next = 0, count; found < k; next += count) {
    if (next == member->count)
      return false;
    double sum = sum_of(wave, haul, (size_t)words[next] % TAGS);
    bool equal = true;
    count = 0;
    do {
      size_t tag = (size_t)words[next + count] % TAGS;
      equal &= sum_of(wave, haul, tag) == sum;
      rows[count++] = points->rows[position_of(haul, tag)];
    } while (
        next + count < member->count &&
        (steps_are_too_fine(member) || words[next + count] - words[next + count - 1] < 2 * TAGS));
    double distance = root_of(&request->metric, sum);
    if (!equal || distance > member->radius ||
        (sum < SMALLEST_ACCURATE_SUM && (next || !are_copies(wave, query, count))))
      return false;
    sort_words(rows, count, rows);
    for (size_t i = 0; i < count && found < k; i++) {
      distances[found] = distance;
      indices[found] = rows[i];
      found += request->skip != SKIP_OWN_ROW || (size_t)rows[i] != member->slot;
    }
  }
  return true;
}

OUTLINE bool report_by_collector(const Wave *wave, size_t query) {
  const Points *points = &wave->tree.points;
  const Member *member = &wave->members[query];
  const Haul *haul = &wave->haul[query];
  Collector *collector = wave->collector;
  // After the k-th, a gap of two steps ends the points that could be tied with it.
  const int32_t *words = haul->words;
  size_t count = steps_are_too_fine(member) ? member->count : LESSER(member->count, wave->wanted);
  while (count < member->count && words[count] - words[count - 1] < 2 * TAGS)
    count++;
  if (count > wave->wanted + MOST_SURPLUS ||
      collector_begin(collector, wave->queries + query * points->dims, member->slot) != SUCCESS)
    return false;
  for (size_t i = 0; i < count; i++) {
    size_t tag = (size_t)words[i] % TAGS;
    collector_add(collector, sum_of(wave, haul, tag), position_of(haul, tag));
  }
  return collector_finish(collector) == SUCCESS;
}

// Writes the answers of the queries that are not left.
static void report_wave(Wave *wave) {
  if (wave->request->k == 1) {
    report_best(wave);
    return;
  }
  for (size_t i = 0; i < wave->count; i++)
    sort_haul(wave->members[i].count, wave->haul[i].words);
  bool square_root = wave->request->metric.root == SQUARE_ROOT;
  for (size_t i = 0; i < wave->count; i++) {
    if (wave->left >> i & 1)
      continue;
    bool reported = square_root ? report(wave, i, true) : report(wave, i, false);
    if (!reported && !report_equal_sums(wave, i) && !report_by_collector(wave, i))
      leave(wave, i);
  }
}
