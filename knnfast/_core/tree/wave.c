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
#include "tree/wave.h"

#include "sort/network.h"

enum {
  MOST_WANTED = 64, // beyond this, the leaves of one node give too loose a bound
  MOST_BLOCKS = 64, // with points to gather, for one query
  MOST_CAUGHT = WAVE * MOST_BLOCKS,
  TAGS = MOST_BLOCKS * BLOCK,
  MOST_MINIMA = 8 * VI_LANES,
  WORD_RANGE = 1 << 25, // of the high words of sums: 32 octaves below the bound
  WORD_SHIFT = 6,       // from that range to the 31 bits of a word
  SEEDS_PER_WANTED = 4,
  // From here on, the leaves near home give so loose a bound that it pays to spread twice, first to
  // a fraction of it.
  LEAST_REFINED_DIMS = 5,
  LEAVES_WORTH_REFINING = 5,
  LEAST_DIMS_FOR_STRAYS = 8,
  STRAY_RATIO = 32,
  MOST_MISSES = 4,
  WAVES_APART = 16,
  WARM_HEIGHT = 3,
  CACHED_DEPTH = 3, // the nodes above it need no prefetch
  VISITS_AHEAD = 8, // how far down a list the prefetch runs
};
// Of the bound, by the number of spreads that are left. The least is for a query that just misses
// the leaf of its near copy.
static const double FRACTIONS[] = {0, 1, 0.15, 1.0 / 256};
// Under a bound this small, the steps of words may be finer than the floor of the margin.
#define SMALLEST_STEPPED 0x1p-900
#define NOWHERE SIZE_MAX
#define INFINITE_WORD 0x7ff00000

// A link, with a query's number in the wave in its spare bits. One to a node has a set of its
// children in place of a count.
typedef Link Visit;

typedef struct {
  Visit *items;
  size_t count;
} Visits;

// A word is a point's sum, coarsened, with a *tag* in its lowest bits: a block here, and a lane.
typedef struct {
  int32_t words[TAGS + VI_LANES];
  // For each block, what to add to a tag for its point's position and for its place in the sums.
  int32_t to_position[MOST_BLOCKS], to_sum[MOST_BLOCKS];
} Haul;

// A block that has points to gather.
typedef struct {
  int32_t position;
  uint16_t query, lanes;
} Catch;

typedef struct {
  double bound; // -1 once the query is left
  double radius;
  size_t slot;
  int32_t least_word;     // the high word that words count from
  uint32_t blocks, count; // gathered
  double best_sum;        // for k = 1
  size_t best;            // its position, or NOWHERE
} Member;

struct Wave {
  BlockValues sums[MOST_CAUGHT + 1];
  int32_t minima[WAVE][MOST_MINIMA];
  Haul haul[WAVE];
  Catch caught[MOST_CAUGHT + 1];
  Member members[WAVE];
  size_t count;
  uint32_t left;

  void *memory;
  Tree tree;
  const Batch *batch;
  const Request *request;
  Collector *collector;
  Margin margin;
  size_t wanted, query_bytes;
  bool is_large;
  bool uncached; // the tree is large, and these queries lie too far apart to warm it for each other
  size_t share;  // of a list of visits, for each query
  Visit *lists[3];
  Visit homes[WAVE + VD_LANES];
  uint64_t last_steps[WAVE + VD_LANES]; // on the way to each: eight times a first step, plus a lane
  Visits steps;                         // the nodes on the ways home
  double *turns;                        // for each, a key that names the child that is next
  vd *paths;                            // for each, the sums to all its children
  Visits shared;                        // the nodes above those, which are on every query's way
  double *low, *high;                   // the box around the queries
  size_t seeds;                         // leaves that hold a few times k points
  bool refine;
  int misses, apart; // waves in a row that shared no node, and waves that are not to try
  double *queries;
};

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
  wave->is_large = tree->points.count * dims * dtype_size(tree->points.dtype) > CACHED_BYTES;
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

INLINE void leave(Wave *wave, size_t query) {
  wave->left |= 1u << query;
  wave->members[query].bound = -1;
}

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
  wave->uncached =
      wave->is_large && (int)wave->shared.count + WARM_HEIGHT < wave->tree.linked.height;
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

INLINE void measure(const Wave *wave, Form form, size_t query, size_t position, BlockValues *sums) {
  measure_block(form, &wave->margin, block_at(&wave->tree, form.dims, position),
                wave->tree.points.dtype, wave->queries + query * form.dims, 1, sums);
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

// Whether some bounds are far looser than others.
OUTLINE bool has_strays(const Wave *wave) {
  double least = INFINITY, most = 0;
  for (size_t i = 0; i < wave->count; i++) {
    least = LESSER(least, wave->members[i].bound);
    most = GREATER(most, wave->members[i].bound);
  }
  return least > SMALLEST_STEPPED && most > STRAY_RATIO * least;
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

uint32_t search_wave(Wave *wave, size_t place, size_t count, size_t *work) {
  wave->count = count;
  size_t blocks;
  WITH_FORM(&wave->margin, wave->tree.points.dims, form, blocks = run_wave(wave, form, place));
  if (!blocks)
    return UINT32_MAX >> (WAVE - count);
  *work += blocks;
  if (wave->request->k == 1) {
    report_best(wave);
    return wave->left;
  }
  for (size_t i = 0; i < count; i++)
    sort_haul(wave->members[i].count, wave->haul[i].words);
  bool square_root = wave->request->metric.root == SQUARE_ROOT;
  for (size_t i = 0; i < count; i++) {
    if (wave->left >> i & 1)
      continue;
    bool reported = square_root ? report(wave, i, true) : report(wave, i, false);
    if (!reported && !report_equal_sums(wave, i) && !report_by_collector(wave, i))
      leave(wave, i);
  }
  return wave->left;
}
