// A depth-first search spends its time waiting: on each comparison, on the branch that follows it,
// and on memory. A wave has a list of independent things to do at every step, and appends to the
// next list without branching.
//
//   1. Each query descends to its *home* leaf.
//   2. The leaves nearest home give a bound that at least k points are within.
//   3. The wave *spreads* down the tree a step at a time, to every leaf within that bound.
//   4. The points within the bound are *gathered*, and sorted by 32-bit words.
//
// For k = 1, each query only keeps the best point that it has measured.
//
// Where the words are too coarse to order the best k + 1, the collector does it. A query that
// reaches too many leaves is left to a lone search, which tightens its bound as it goes.
#include "tree/wave_answers.h"

Wave *wave_open(const Tree *tree, const Batch *batch, Collector *collector) {
  bool readable = batch->queries.dtype == FLOAT64 || batch->queries.dtype == FLOAT32;
  if (!readable || collector->request->goal != NEAREST || collector->wanted > MOST_WANTED ||
      collector->margin.fidelity != EXACT_SUMS || !tree->points.count)
    return NULL;
  size_t dims = tree->points.dims, share = (size_t)64 << LESSER(GREATER(dims, 3) - 2, 6);
  // A call must stay short however wide the leaves are.
  share = GREATER(LESSER(share, WORK_BUDGET / (dims * tree->leaf_size)), FANOUT + 1);
  size_t steps = WAVE * (size_t)tree->linked.height + 2 * VD_LANES;
  size_t room = WAVE * share + 2 * FANOUT + steps;
  char *memory = malloc(2 * CACHE_LINE + sizeof(Wave) + steps * sizeof(vd) +
                        (3 * room + 2 * steps + MOST_SPLITS + (WAVE + 2) * dims) * sizeof(double));
  if (!memory)
    return NULL;
  Wave *wave = (Wave *)(memory + CACHE_LINE - (uintptr_t)memory % CACHE_LINE);
  wave->memory = memory;
  wave->tree = *tree;
  wave->batch = batch;
  wave->request = collector->request;
  wave->collector = collector;
  wave->margin = collector->margin;
  wave->wanted = collector->wanted;
  wave->share = share;
  wave->query_bytes = dims * dtype_size(batch->queries.dtype);
  wave->uncached = tree->points.count * dims * dtype_size(tree->points.dtype) > CACHED_BYTES;
  wave->seeds = LESSER((SEEDS_PER_WANTED * wave->wanted - 1) / tree->leaf_size + 1, FANOUT);
  wave->refine = dims >= LEAST_REFINED_DIMS;
  wave->misses = wave->apart = 0;
  wave->paths = (vd *)((char *)wave + round_up(sizeof(Wave), CACHE_LINE));
  wave->steps.items = (Visit *)(wave->paths + steps);
  for (size_t list = 0; list < 3; list++)
    wave->lists[list] = wave->steps.items + 2 * steps + list * room;
  wave->turns = (double *)wave->steps.items + steps;
  wave->shared.items = wave->lists[2] + room;
  wave->queries = (double *)(wave->shared.items + MOST_SPLITS);
  wave->low = wave->queries + WAVE * dims;
  wave->high = wave->low + dims;
  return wave;
}

void wave_close(Wave *wave) {
  if (wave)
    free(wave->memory);
}

INLINE size_t query_of(Visit visit) { return (size_t)(visit >> 32) % WAVE; }
INLINE Visit visit_by(size_t query, Link link) { return link | (Visit)query << 32; }

INLINE const Link *links_of(const Wave *wave, Visit visit) {
  return wave->tree.linked.links + target_of(visit) * FANOUT;
}

// As doubles, the links to nodes are far below those to leaves.
INLINE Lanes leaves_among(vd links) { return vd_le(vd_set_bits(LEAF_LINK), links); }

// Returns false if a query is not finite.
INLINE bool enlist(Wave *wave, size_t dims, size_t place) {
  const Request *request = wave->request;
  Batch batch = *wave->batch;
  batch.queries.dims = dims;
  for (size_t i = 0; i < wave->count; i++) {
    size_t position = position_in(&batch, place + i), slot = slot_of(&batch, position);
    if (batch.queries.dtype == FLOAT64)
      read_point_as(&batch.queries, FLOAT64, position, wave->queries + i * dims);
    else
      read_point_as(&batch.queries, FLOAT32, position, wave->queries + i * dims);
    double radius = request->radii[slot * request->radius_step];
    Member *member = &wave->members[i];
    member->bound = member->best_sum = INFINITY;
    member->radius = radius;
    member->slot = slot;
    member->best = NOWHERE;
    if (radius < 0)
      wave->members[i].bound = -1;
    else if (radius < INFINITY)
      wave->members[i].bound =
          bound_above(&wave->margin, sum_at_distance(&request->metric, &wave->margin, radius));
  }
  wave->left = 0;
  return are_finite(wave->queries, wave->count * dims);
}

// Ordered queries and their results lie all over their arrays.
INLINE void prefetch_for(const Wave *wave, size_t query, size_t place) {
  const Batch *batch = wave->batch;
  size_t k = wave->request->k, size = wave->query_bytes;
  prefetch_bytes(wave->request->distances + wave->members[query].slot * k, k * sizeof(double));
  prefetch_bytes(wave->request->indices + wave->members[query].slot * k, k * sizeof(intptr_t));
  size_t later = place + WAVE + query;
  if (batch->order && later < batch->queries.count)
    prefetch_bytes((const char *)batch->queries.values + position_in(batch, later) * size, size);
}

INLINE void prefetch_node(const Wave *wave, size_t dims, size_t node) {
  const double *boxes = boxes_in(&wave->tree.linked, dims, node);
  for (size_t line = 0; line < 2 * dims; line++)
    PREFETCH(boxes + line * FANOUT);
  PREFETCH(links_of(wave, node));
}

// Its first block.
INLINE void prefetch_leaf(const Wave *wave, size_t dims, Visit leaf) {
  const char *start = block_at(&wave->tree, dims, target_of(leaf) / BLOCK * BLOCK);
  for (size_t line = 0; line < dims; line++)
    PREFETCH(start + line * CACHE_LINE);
  for (size_t line = dims; wave->tree.points.dtype == FLOAT64 && line < 2 * dims; line++)
    PREFETCH(start + line * CACHE_LINE);
}

INLINE void prefetch_ahead(const Wave *wave, size_t dims, Visits visits, size_t i, bool leaves) {
  if (!wave->uncached || i + VISITS_AHEAD >= visits.count)
    return;
  if (leaves)
    prefetch_leaf(wave, dims, visits.items[i + VISITS_AHEAD]);
  else
    prefetch_node(wave, dims, target_of(visits.items[i + VISITS_AHEAD]));
}

INLINE vd sums_for(const Wave *wave, Form form, Visit visit) {
  return sums_from_point(&wave->tree, form, &wave->margin, target_of(visit),
                         wave->queries + query_of(visit) * form.dims);
}

INLINE Visit with_children(Visit node, Lanes children) {
  return node | (Visit)children << COUNT_SHIFT;
}

INLINE Lanes children_in(Visit node) { return (Lanes)(node >> COUNT_SHIFT); }

// For each of eight nodes, a key that names its nearest child.
INLINE vd least_keys(const vd *sums) {
  vd keys[VD_LANES];
  UNROLL
  for (int i = 0; i < VD_LANES; i++)
    keys[i] = keys_of(sums[i], lane_numbers(), FANOUT - 1);
  return extremes_of_each(keys, false);
}

// Goes down while the box around the queries lies inside a child's, and returns that node.
INLINE size_t descend_together(Wave *wave, size_t dims) {
  for (size_t axis = 0; axis < dims; axis++) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < wave->count; i++) {
      low = LESSER(low, wave->queries[i * dims + axis]);
      high = GREATER(high, wave->queries[i * dims + axis]);
    }
    wave->low[axis] = low;
    wave->high[axis] = high;
  }
  for (size_t node = wave->tree.linked.count - 1;;) {
    const double *boxes = boxes_in(&wave->tree.linked, dims, node);
    Lanes around = ~leaves_among(vd_load((const double *)links_of(wave, node)));
    for (size_t axis = 0; axis < dims; axis++) {
      Extent children = extents_of_children(boxes, axis);
      around &= vd_le(children.low, vd_set(wave->low[axis])) &
                vd_le(vd_set(wave->high[axis]), children.high);
    }
    if (!around)
      return node;
    wave->shared.items[wave->shared.count++] =
        with_children(node, ALL_VD_LANES ^ 1u << lowest_bit(around));
    node = target_of(links_of(wave, node)[lowest_bit(around)]);
  }
}

INLINE void descend(Wave *wave, Form form) {
  size_t top = wave->tree.linked.count - 1;
  wave->shared.count = 0;
  if (wave->apart) {
    wave->apart--;
  } else {
    top = descend_together(wave, form.dims);
    wave->misses = wave->shared.count ? 0 : wave->misses + 1;
    wave->apart = wave->misses < MOST_MISSES ? 0 : WAVES_APART;
  }
  Visits steps = {wave->steps.items, wave->count};
  vd *paths = wave->paths;
  double *turns = wave->turns;
  size_t arrived = 0;
  const Link *links = wave->tree.linked.links;
  for (size_t i = 0; i < steps.count; i++)
    steps.items[i] = visit_by(i, top);
  for (size_t start = 0, end, depth = wave->shared.count + 1; start < (end = steps.count);
       start = end, depth++) {
    for (size_t i = start; i < end; i++)
      paths[i] = sums_for(wave, form, steps.items[i]);
    for (size_t i = end; (i - start) % VD_LANES; i++)
      paths[i] = vd_set(0);
    for (size_t i = start; i < end; i += VD_LANES)
      vd_store(turns + i, least_keys(paths + i));
    Visit *next = wave->lists[0];
    for (size_t i = start; i < end; i++)
      next[i - start] = links[target_of(steps.items[i]) * FANOUT + bits_of(turns[i]) % FANOUT];
    for (size_t i = start; i < end; i += VD_LANES) {
      vd queries = vd_and(vd_load((double *)steps.items + i), vd_set_bits(visit_by(WAVE - 1, 0)));
      vd some = vd_or(vd_load((double *)next + (i - start)), queries);
      Lanes present = first_lanes(end - i) & ALL_VD_LANES, homes = leaves_among(some) & present;
      vd_store_chosen((double *)steps.items + steps.count, some, present ^ homes);
      steps.count += count_bits(present ^ homes);
      vd_store_chosen((double *)wave->homes + arrived, some, homes);
      vd_store_chosen((double *)wave->last_steps + arrived,
                      vd_or(vd_set_bits(i * VD_LANES), lane_numbers()), homes);
      arrived += count_bits(homes);
    }
    for (size_t i = end; wave->uncached && depth >= CACHED_DEPTH && i < steps.count; i++)
      if (target_of(steps.items[i]) != target_of(steps.items[i - 1]))
        prefetch_node(wave, form.dims, target_of(steps.items[i]));
  }
  wave->steps = steps;
}

// The positions around a home that has too few points beside it, as full leaves.
OUTLINE size_t list_around(const Wave *wave, Visit home, Visit *visits) {
  size_t size = wave->tree.leaf_size, count = wave->tree.points.count, listed = 0;
  size_t first = target_of(home) - LESSER(target_of(home), wave->seeds * size / 2);
  for (first -= first % size; listed <= wave->seeds && first < count; first += size)
    visits[listed++] = visit_by(query_of(home), link_to_leaf(first, LESSER(size, count - first)));
  return listed;
}

// Enough leaves of each home's node to hold a few times k points, the nearest ones.
INLINE Visits leaves_near_home(Wave *wave) {
  Visits visits = {wave->lists[0], 0};
  for (size_t i = 0; i < wave->count; i++) {
    Visit home = wave->homes[i];
    size_t first = visits.count, points = count_in(home);
    if (wave->seeds == 1) {
      visits.items[visits.count++] = home;
    } else {
      size_t step = wave->last_steps[i] / VD_LANES + wave->last_steps[i] % VD_LANES;
      const Link *links = links_of(wave, wave->steps.items[step]);
      vd keys = keys_of(wave->paths[step], lane_numbers(), FANOUT - 1);
      double nearest[FANOUT];
      vd_store(nearest, sort_keys(keys));
      points = 0;
      for (size_t rank = 0; rank < wave->seeds; rank++) {
        Link link = links[bits_of(nearest[rank]) % FANOUT];
        visits.items[visits.count] = visit_by(query_of(home), link);
        visits.count += is_leaf(link);
        points += count_in(link);
      }
    }
    if (RARELY(points < 2 * wave->wanted - 1))
      visits.count = first + list_around(wave, home, visits.items + first);
  }
  return visits;
}

// Runs `call` for each block of a leaf that is worth measuring. Most leaves are one whole block.
#define FOR_WANTED_BLOCKS(wave, leaf, position, lanes, call)                                       \
  do {                                                                                             \
    if (RARELY(!is_whole_block(leaf))) {                                                           \
      size_t end = wanted_end(&(wave)->tree, (wave)->collector, leaf);                             \
      EACH_BLOCK(target_of(leaf), end, position, lanes)                                            \
      call;                                                                                        \
    } else {                                                                                       \
      const size_t position = target_of(leaf), lanes = ALL_VI_LANES;                               \
      call;                                                                                        \
    }                                                                                              \
  } while (0)

INLINE void lower_minima(Wave *wave, Form form, size_t query, size_t position, Lanes lanes,
                         size_t vector) {
  BlockValues sums;
  measure(wave, form, query, position, &sums);
  lanes = unmasked(wave->request, vi_load(wave->tree.points.rows + position), lanes);
  int32_t *minima = wave->minima[query] + vector * VI_LANES;
  vi least = vi_min(vi_load(minima), vi_load_high_words((const int64_t *)&sums));
  vi_store(minima, vi_blend(lanes, vi_load(minima), least));
}

// Keeps the least sum in each of a few dozen places. They belong to different points, so the k-th
// least of them is a bound, and finding it costs little.
INLINE void tighten(Wave *wave, Form form, Visits visits, size_t vectors) {
  for (size_t i = 0; i < wave->count; i++)
    for (size_t vector = 0; vector < vectors; vector++)
      vi_store(wave->minima[i] + vector * VI_LANES, vi_set(INFINITE_WORD));
  size_t vector = 0;
  for (size_t i = 0; i < visits.count; i++) {
    Visit leaf = visits.items[i];
    prefetch_ahead(wave, form.dims, visits, i, true);
    FOR_WANTED_BLOCKS(wave, leaf, position, lanes,
                      lower_minima(wave, form, query_of(leaf), position, (Lanes)lanes,
                                   vector = vector + 1 < vectors ? vector + 1 : 0));
  }
  for (size_t i = 0; i < wave->count; i++) {
    int32_t *minima = wave->minima[i], word;
    if (vectors > 1) {
      word = select_word(minima, vectors * VI_LANES, wave->wanted - 1, minima);
    } else {
      vi_store(minima, sort_lanes(vi_load(minima)));
      word = minima[wave->wanted - 1];
    }
    double bound = bound_above_word(&wave->margin, word);
    wave->members[i].bound = LESSER(wave->members[i].bound, bound);
  }
}

// Leaves the queries that have more than their share of a full list, and returns its new length.
OUTLINE size_t shed(Wave *wave, Visits visits) {
  size_t tallies[WAVE] = {0}, kept = 0;
  for (size_t i = 0; i < visits.count; i++)
    if (++tallies[query_of(visits.items[i])] > wave->share)
      leave(wave, query_of(visits.items[i]));
  for (size_t i = 0; i < visits.count; i++)
    if (wave->members[query_of(visits.items[i])].bound >= 0)
      visits.items[kept++] = visits.items[i];
  return kept;
}

INLINE void append(Wave *wave, Visits *visits, vd some, Lanes chosen) {
  vd_store_chosen((double *)visits->items + visits->count, some, chosen);
  visits->count += count_bits(chosen);
  if (RARELY(visits->count > WAVE * wave->share))
    visits->count = shed(wave, *visits);
}

// Lists a node with those of some children that are within a bound, if there are any.
INLINE void list_if_reached(Visits *nodes, Visit node, Lanes children, vd sums, double bound) {
  children &= vd_le(sums, vd_set(bound));
  nodes->items[nodes->count] = with_children(node, children);
  nodes->count += children != 0;
}

INLINE Visits list_children(Wave *wave, Visits nodes) {
  Visits children = {wave->lists[0], 0};
  const Link *links = wave->tree.linked.links;
  for (size_t i = 0; i < nodes.count; i++) {
    Visit node = nodes.items[i];
    vd all = vd_load((const double *)links + target_of(node) * FANOUT);
    append(wave, &children, vd_or(all, vd_set_bits(visit_by(query_of(node), 0))),
           children_in(node));
  }
  return children;
}

// Moves the leaves of a list to another, and returns how many nodes are left.
INLINE size_t sift_leaves(Wave *wave, Visits visits, Visits *leaves) {
  size_t nodes = 0;
  for (size_t i = 0; i < visits.count; i += VD_LANES) {
    vd some = vd_load((const double *)visits.items + i);
    Lanes present = first_lanes(visits.count - i) & ALL_VD_LANES;
    Lanes chosen = leaves_among(some) & present;
    append(wave, leaves, some, chosen);
    vd_store_chosen((double *)visits.items + nodes, some, present ^ chosen);
    nodes += count_bits(present ^ chosen);
  }
  return nodes;
}

// The leaves whose boxes are within a fraction of each query's bound.
INLINE Visits spread(Wave *wave, Form form, double fraction) {
  double bounds[WAVE], widest = -1;
  for (size_t i = 0; i < wave->count; i++) {
    if (RARELY(wave->members[i].bound == INFINITY))
      leave(wave, i);
    bounds[i] = wave->members[i].bound * fraction;
    widest = GREATER(widest, bounds[i]);
  }
  // The descent has already measured the nodes on the way home.
  Visits leaves = {wave->lists[2], 0}, nodes = {wave->lists[1], 0}, steps = wave->steps;
  const vd *paths = wave->paths;
  const double *turns = wave->turns;
  if (wave->request->k > 1) // otherwise the homes need no second look
    memcpy(leaves.items, wave->homes, (leaves.count = wave->count) * sizeof(Visit));
  for (size_t i = 0; i < steps.count; i++)
    list_if_reached(&nodes, steps.items[i], ~(1u << bits_of(turns[i]) % FANOUT), paths[i],
                    bounds[query_of(steps.items[i])]);
  for (size_t step = 0; step < wave->shared.count; step++) {
    Visit node = wave->shared.items[step];
    const double *boxes = boxes_in(&wave->tree.linked, form.dims, target_of(node));
    vd sums = sums_to_boxes(boxes, form, &wave->margin, (Box){wave->low, wave->high}, LEAST).low;
    Lanes children = children_in(node) & vd_le(sums, vd_set(widest));
    for (size_t i = 0; children && i < wave->count; i++)
      list_if_reached(&nodes, visit_by(i, target_of(node)), children,
                      sums_for(wave, form, visit_by(i, node)), bounds[i]);
  }
  while (nodes.count) {
    Visits visits = list_children(wave, nodes);
    visits.count = sift_leaves(wave, visits, &leaves);
    nodes.count = 0;
    for (size_t i = 0; i < visits.count; i++) {
      Visit node = visits.items[i];
      prefetch_ahead(wave, form.dims, visits, i, false);
      list_if_reached(&nodes, node, ALL_VD_LANES, sums_for(wave, form, node),
                      bounds[query_of(node)]);
    }
  }
  return leaves;
}

// Keeps the sums of a block if it has points within the bound, and returns the new count of such.
INLINE size_t catch_block(Wave *wave, Form form, size_t query, size_t position, Lanes lanes,
                          size_t caught) {
  BlockValues sums;
  measure(wave, form, query, position, &sums);
  lanes &= at_most(sums, wave->members[query].bound);
  wave->sums[caught] = sums;
  wave->caught[caught] = (Catch){(int32_t)position, (uint16_t)query, (uint16_t)lanes};
  if (RARELY(caught == MOST_CAUGHT)) {
    leave(wave, query);
    return caught;
  }
  return caught + (lanes != 0);
}

INLINE size_t catch_blocks(Wave *wave, Form form, Visits visits) {
  size_t caught = 0;
  for (size_t i = 0; i < visits.count; i++) {
    Visit leaf = visits.items[i];
    prefetch_ahead(wave, form.dims, visits, i, true);
    FOR_WANTED_BLOCKS(wave, leaf, position, lanes,
                      caught =
                          catch_block(wave, form, query_of(leaf), position, (Lanes)lanes, caught));
  }
  return caught;
}

// Whether some bounds are far looser than others, bar those of exact copies.
OUTLINE bool has_strays(const Wave *wave) {
  double least = INFINITY, most = 0;
  for (size_t i = 0; i < wave->count; i++) {
    double bound = wave->members[i].bound;
    least = bound > SMALLEST_STEPPED ? LESSER(least, bound) : least;
    most = GREATER(most, bound);
  }
  return most > STRAY_RATIO * least;
}

// Returns the count of blocks measured, or 0 if a query is not finite.
INLINE size_t run_wave(Wave *wave, Form form, size_t place) {
  if (RARELY(!enlist(wave, form.dims, place)))
    return 0;
  const bool single = wave->request->k == 1;
  descend(wave, form);
  for (size_t i = 0; (wave->batch->order || wave->batch->queries.rows) && i < wave->count; i++)
    prefetch_for(wave, i, place);
  size_t vectors = (wave->wanted + wave->wanted / 4 - 1) / VI_LANES + 1;
  Visits visits = single ? (Visits){wave->homes, wave->count} : leaves_near_home(wave);
  for (int spreads = 2, first = true;; spreads--, first = false) {
    if (single || !spreads)
      (single ? keep_best : gather)(wave, catch_blocks(wave, form, visits));
    else if (vectors == 1)
      tighten(wave, form, visits, 1);
    else
      tighten(wave, form, visits, vectors);
    if (!spreads)
      break;
    if (first && single && form.dims >= LEAST_DIMS_FOR_STRAYS && has_strays(wave))
      spreads = 3;
    else if (!wave->refine)
      spreads = 1;
    visits = spread(wave, form, FRACTIONS[spreads]);
    vectors = LESSER(2 * vectors, MOST_MINIMA / VI_LANES);
  }
  // Wide points that fill few dimensions reach as few leaves as narrow ones.
  wave->refine = form.dims >= LEAST_REFINED_DIMS &&
                 visits.count > wave->count * (LEAVES_WORTH_REFINING + 2 * wave->seeds);
  return (visits.count + wave->count) * (wave->tree.leaf_size / BLOCK);
}

uint32_t search_wave(Wave *wave, size_t place, size_t count, size_t *work) {
  wave->count = count;
  size_t blocks;
  WITH_FORM(&wave->margin, wave->tree.points.dims, form, blocks = run_wave(wave, form, place));
  if (!blocks)
    return UINT32_MAX >> (WAVE - count);
  *work += blocks;
  report_wave(wave);
  return wave->left;
}
