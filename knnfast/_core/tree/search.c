// Searching the tree: in waves where they serve, and otherwise depth first, a query at a time.
#include "tree/wave.h"

enum {
  SMALLEST_WAVE = 4,
  ANSWERED_BITS = 13,
  LONGEST_REST = 32, // waves' worth of lone searches, after waves that answered few queries
};

// Those of the `waiting` children of a node that hold only points which lose to the k-th best: they
// are no nearer and have higher rows. Without this, every point in a tie would be measured.
INLINE Lanes outranked_children(const Tree *tree, Form form, const Collector *collector,
                                size_t node, Lanes waiting) {
  const int32_t *lowest = tree->linked.lowest_rows + node * FANOUT;
  Lanes higher = vi_lt(vi_set(collector->kth_row), vi_load(lowest)) & waiting;
  if (collector->kth_distance == 0)
    return higher;
  if (has_monotonic_root(collector))
    return outranked_sums(
        collector, sums_from_point(tree, form, &collector->margin, node, collector->query), higher);

  // Nothing is proved of other roots, so only a box that is a single point can be judged.
  const double *boxes = boxes_in(&tree->linked, form.dims, node);
  Lanes points = higher, outranked = 0;
  for (size_t axis = 0; points && axis < form.dims; axis++)
    points &= vd_le(extents_of_children(boxes, axis).high, extents_of_children(boxes, axis).low);
  for (; points; points &= points - 1) {
    Link link = tree->linked.links[node * FANOUT + lowest_bit(points)];
    while (!is_leaf(link))
      link = tree->linked.links[target_of(link) * FANOUT];
    if (count_in(link) && distance_to(&collector->request->metric, collector->data, target_of(link),
                                      collector->query) >= collector->kth_distance)
      outranked |= 1u << lowest_bit(points);
  }
  return outranked;
}

// Returns the count of blocks measured.
INLINE size_t offer_leaf(const Tree *tree, Form form, Collector *collector, Link leaf) {
  size_t blocks = 0;
  EACH_BLOCK(target_of(leaf), wanted_end(tree, collector, leaf), position, lanes) {
    BlockValues sums;
    measure_block(form, &collector->margin, block_at(tree, form.dims, position), tree->points.dtype,
                  collector->query, 1, &sums);
    vi rows = vi_load(tree->points.rows + position);
    Lanes present = (Lanes)lanes;
    if (RARELY(collector->careful) && collector->kth_distance == 0)
      present &= vi_lt(rows, vi_set(collector->kth_row));
    collector_offer(collector, sums, vi_count_from((int32_t)position), rows, present);
    blocks++;
  }
  return blocks;
}

INLINE vd keys_to_children(const Tree *tree, Form form, const Collector *collector, size_t node) {
  vd sums = sums_from_point(tree, form, &collector->margin, node, collector->query);
  return keys_of(sums, lane_numbers(), FANOUT - 1);
}

// Depth first, nearest child first. Returns `work` plus the count of blocks measured. It gives up
// once that is past the tree's patience, or the collector is out of range.
INLINE size_t walk_alone(const Tree *tree, Form form, Collector *collector, size_t work) {
  vd pending[MOST_SPLITS]; // the keys of the children of each node above
  size_t above[MOST_SPLITS], depth = 0, node = tree->linked.count - 1;
  vd keys = keys_to_children(tree, form, collector, node);
  while (work <= tree->patience) {
    vd limit = vd_set(LESSER(collector->bound, 2 * LARGEST_KEY));
    while (!vd_le(keys, limit)) {
      if (!depth--)
        return work;
      keys = pending[depth];
      node = above[depth];
    }
    size_t lane = bits_of(vd_least(keys)) % FANOUT;
    Lanes passed = 0;
    if (RARELY(collector->careful)) {
      if (collector->out_of_range)
        break;
      passed = outranked_children(tree, form, collector, node, vd_le(keys, limit));
    }
    keys = vd_blend(passed | 1u << lane, keys, vd_set(INFINITY));
    Link child = tree->linked.links[node * FANOUT + lane];
    if (passed >> lane & 1)
      continue;
    if (is_leaf(child)) {
      work += offer_leaf(tree, form, collector, child);
      continue;
    }
    pending[depth] = keys;
    above[depth++] = node;
    keys = keys_to_children(tree, form, collector, node = target_of(child));
  }
  return work;
}

typedef struct {
  const Tree *tree;
  const Batch *batch;
  Collector collector;
  double *query;
  double guess, guess_factor; // the next query's bound, from the last one's
  // Where the data repeats itself so do the queries, and ties make them slow. From the first such
  // query on, this has one more than the position of a recent one for each hash.
  uint32_t *answered;
  size_t work;
} Searcher;

INLINE uint32_t *answered_like(const Searcher *searcher) {
  uint64_t hash = 0;
  for (size_t axis = 0; axis < searcher->tree->points.dims; axis++)
    hash = (hash ^ hash >> 29 ^ bits_of(searcher->query[axis]) >> 32) * 0x9e3779b97f4a7c15;
  return searcher->answered + (hash >> (64 - ANSWERED_BITS));
}

// Copies the answer of an equal query to the slot, if one is known that serves.
static bool copy_answer(const Searcher *searcher, size_t slot) {
  const Request *request = searcher->collector.request;
  size_t known = *answered_like(searcher), k = request->k;
  if (!known--)
    return false;
  for (size_t axis = 0; axis < searcher->tree->points.dims; axis++)
    if (coordinate(&searcher->batch->queries, known, axis) != searcher->query[axis])
      return false;
  size_t other = slot_of(searcher->batch, known), last = other * k + k - 1;
  // Two rows have the same answer if both lose to k lower copies of themselves.
  if ((meets_own_row(request, slot) || meets_own_row(request, other)) &&
      (request->distances[last] > 0 || (size_t)request->indices[last] >= LESSER(slot, other)))
    return false;
  memcpy(request->distances + slot * k, request->distances + other * k, k * sizeof(double));
  memcpy(request->indices + slot * k, request->indices + other * k, k * sizeof(intptr_t));
  return true;
}

static void remember_answer(Searcher *searcher, size_t position) {
  if (!searcher->answered)
    searcher->answered = calloc((size_t)1 << ANSWERED_BITS, sizeof *searcher->answered);
  if (searcher->answered)
    *answered_like(searcher) = (uint32_t)position + 1;
}

// The query is left unanswered if the work ends past the tree's patience.
static Status search_alone(Searcher *searcher, size_t place) {
  const Tree *tree = searcher->tree;
  Collector *collector = &searcher->collector;
  size_t dims = tree->points.dims, position = position_in(searcher->batch, place);
  size_t slot = slot_of(searcher->batch, position);
  double *query = searcher->query;
  read_point(&searcher->batch->queries, position, query);
  searcher->work += collector->wanted / BLOCK + 1;
  if (searcher->answered && copy_answer(searcher, slot))
    return SUCCESS;

  Status status = collector_begin(collector, query, slot);
  if (status != SUCCESS)
    return status;
  for (bool guessing = collector_guess(collector, searcher->guess);; guessing = false) {
    if (RARELY(collector->out_of_range))
      collector_use_largest_gap(collector);
    WITH_FORM(&collector->margin, dims, form,
              searcher->work = walk_alone(tree, form, collector, searcher->work));
    if (searcher->work > tree->patience)
      return SUCCESS;
    if ((!guessing || collector_confirm(collector)) && !collector->out_of_range)
      break;
  }
  searcher->work = LESSER(searcher->work + collector->count, tree->patience);
  if (collector->careful && !collector->request->radius_step &&
      searcher->batch->queries.count > WAVE)
    remember_answer(searcher, position);
  bool is_guide = collector->margin.fidelity != LOWER_BOUNDS && collector->bound > 0;
  searcher->guess = is_guide ? collector->bound * searcher->guess_factor : INFINITY;
  return collector_finish(collector);
}

// A query's neighbour in the order has about as many points within the same distance. This much
// more room makes it likely that k are. In many dimensions, a loose start costs more than cuts do.
static double guess_factor(const Request *request, const Margin *margin, size_t dims) {
  if (request->goal != NEAREST || request->k < LEAST_GUESSED_K || dims > 5)
    return INFINITY;
  return pow(1 + 4 / sqrt((double)request->k), margin->p / (double)dims);
}

Status TARGETED(search_tree)(const Tree *tree, const Request *request, const Batch *batch,
                             size_t *next, size_t stop) {
  size_t dims = tree->points.dims, place = *next;
  double *query = malloc(dims * sizeof *query);
  if (!query)
    return OUT_OF_MEMORY;
  Searcher searcher = {.tree = tree, .batch = batch, .query = query, .guess = INFINITY};
  Collector *collector = &searcher.collector;
  collector_open(collector, request, &tree->points);
  searcher.guess_factor = guess_factor(request, &collector->margin, dims);
  Wave *wave = stop - place >= SMALLEST_WAVE ? wave_open(tree, batch, collector) : NULL;

  Status status = SUCCESS;
  size_t rest = 0, resting_until = 0;
  size_t budget = LESSER(work_budget(tree, &request->metric), tree->patience);
  while (place < stop && status == SUCCESS && searcher.work < budget) {
    size_t count = 1;
    uint32_t lone = 1;
    if (wave && place >= resting_until) {
      count = LESSER(WAVE, stop - place);
      lone = search_wave(wave, place, count, &searcher.work);
      rest = count_bits(lone) > WAVE / 4 ? LESSER(4 * rest + 2, LONGEST_REST) : 0;
      resting_until = place + count + rest * WAVE;
    }
    // One query is always tried, and any that follow an unanswered one are answered again later.
    for (bool first = true; lone && status == SUCCESS; lone &= lone - 1, first = false) {
      bool tired = !first && searcher.work >= budget;
      if (!tired)
        status = search_alone(&searcher, place + lowest_bit(lone));
      if (tired || searcher.work > tree->patience) {
        count = (size_t)lowest_bit(lone);
        break;
      }
    }
    place += count;
  }
  *next = place;
  wave_close(wave);
  collector_close(collector);
  free(searcher.answered);
  free(query);
  return status;
}

void TARGETED(measure_rows)(const Tree *tree, const Metric *metric, const double *query,
                            double *distances, size_t start, size_t stop) {
  for (size_t position = start; position < stop; position++)
    distances[tree->points.rows[position]] = distance_to(metric, &tree->points, position, query);
}

size_t TARGETED(find_in_box)(const Tree *tree, const double *low, const double *high,
                             intptr_t *rows, size_t most) {
  const Form form = {LARGEST, tree->points.dims, false};
  size_t found = 0;
  vd pending[MAX_HEIGHT + 1];
  Walk walk = {.tree = tree, .low = low, .high = high, .pending = pending};
  Node child;
  for (walk_start(&walk, form, NULL); walk_next(&walk, 2 * SMALLEST_KEY, &child);) {
    if (child.level) {
      walk_enter(&walk, form, NULL, child);
      continue;
    }
    size_t end = end_position(tree, child);
    for (size_t position = first_position(tree, child); position < end; position += BLOCK) {
      Lanes inside = first_lanes(end - position);
      for (size_t axis = 0; axis < form.dims; axis++) {
        BlockValues values =
            load_axis(block_at(tree, form.dims, position), tree->points.dtype, axis);
        Lanes from_low = vd_le(vd_set(low[axis]), values.half[0]) |
                         vd_le(vd_set(low[axis]), values.half[1]) << VD_LANES;
        inside &= from_low & at_most(values, high[axis]);
      }
      if (!rows)
        found += count_bits(inside);
      for (; rows && inside && found < most; inside &= inside - 1)
        rows[found++] = tree->points.rows[position + lowest_bit(inside)];
    }
  }
  return found;
}
