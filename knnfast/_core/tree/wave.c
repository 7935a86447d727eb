// A depth-first search spends its time waiting: on each comparison, on the branch that follows it,
// and on memory. A wave has a list of independent things to do at every step, and appends to the
// next list without branching.
//
//   1. Each query descends to its *home* leaf.
//   2. The leaves nearest home give a bound that at least k points are within.
//   3. The wave *spreads* down the tree a step at a time, to every leaf within that bound.
//   4. The points within the bound are *gathered*, and sorted by 32-bit words.
//
// Where the words are too coarse to order the best k + 1, the collector does it. A query that
// reaches too many leaves is left to a lone search, which tightens its bound as it goes.
#include "tree/wave.h"

#include "sort/network.h"

enum {
  MOST_WANTED = 64, // beyond this, the leaves of one node give too loose a bound
  MOST_BLOCKS = 64, // with points to gather, for one query
  TAGS = MOST_BLOCKS * BLOCK,
  MOST_MINIMA = 8 * VI_LANES,
  WORD_RANGE = 1 << 25, // of the high words of sums: 32 octaves below the bound
  WORD_SHIFT = 6,       // from that range to the 31 bits of a word
  SEEDS_PER_WANTED = 4,
  // From here on, the leaves near home give so loose a bound that it pays to spread twice, first to
  // a fraction of it.
  LEAST_REFINED_DIMS = 5,
  LEAVES_WORTH_REFINING = 5,
  CACHED_DEPTH = 3, // the nodes above it need no prefetch
  VISITS_AHEAD = 8, // how far down a list the prefetch runs
};
#define REFINING_FRACTION 0.15
// Under a bound this small, the steps of words may be finer than the floor of the margin.
#define SMALLEST_STEPPED 0x1p-900
#define INFINITE_WORD 0x7ff00000

// A link, with a query's number in the wave in its spare bits.
typedef Link Visit;

typedef struct {
  Visit *items;
  size_t count;
} Visits;

// A word is a point's sum, coarsened, with a *tag* in its lowest bits that says where it is here.
typedef struct {
  BlockValues sums[MOST_BLOCKS];
  int32_t words[TAGS + VI_LANES];
  int32_t positions[MOST_BLOCKS]; // of each block's first point
} Haul;

typedef struct {
  double bound; // -1 once the query is left
  double radius;
  size_t slot;
  Visit home;
  size_t last_step;       // on the way there
  int32_t least_word;     // the high word that words count from
  uint32_t blocks, count; // gathered
} Member;

struct Wave {
  int32_t minima[WAVE][MOST_MINIMA];
  Haul haul[WAVE];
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
  bool uncached;
  size_t share; // of a list of visits, for each query
  Visit *lists[3];
  Visits steps; // the nodes on the ways home
  vd *paths;    // for each, the sums to its children. The one that is the next step is at infinity
  size_t seeds; // leaves that hold a few times k points
  bool refine;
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
  size_t room = WAVE * share + 2 * FANOUT, steps = WAVE * (size_t)tree->linked.height + 1;
  char *memory = malloc(2 * CACHE_LINE + sizeof(Wave) + steps * sizeof(vd) +
                        (3 * room + steps + WAVE * dims) * sizeof(double));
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
  wave->paths = (vd *)((char *)wave + round_up(sizeof(Wave), CACHE_LINE));
  wave->steps.items = (Visit *)(wave->paths + steps);
  for (size_t list = 0; list < 3; list++)
    wave->lists[list] = wave->steps.items + steps + list * room;
  wave->queries = (double *)(wave->lists[2] + room);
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
    wave->members[i] = (Member){.bound = INFINITY, .radius = radius, .slot = slot};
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

INLINE void descend(Wave *wave, Form form) {
  Visits steps = {wave->steps.items, wave->count};
  for (size_t i = 0; i < steps.count; i++)
    steps.items[i] = visit_by(i, wave->tree.linked.count - 1);
  for (size_t i = 0, depth = 0; i < steps.count; depth++)
    for (size_t end = steps.count; i < end; i++) {
      Visit step = steps.items[i];
      if (depth >= CACHED_DEPTH)
        prefetch_ahead(wave, form.dims, steps, i, false);
      vd sums = sums_for(wave, form, step);
      // No sum is the least if another thread put NaN in the data while the tree was built.
      int lane = lowest_bit(vd_le(sums, vd_set(vd_least(sums))) | 1u << (FANOUT - 1));
      Visit next = visit_by(query_of(step), links_of(wave, step)[lane]);
      wave->paths[i] = vd_blend((Lanes)!is_leaf(next) << lane, sums, vd_set(INFINITY));
      wave->members[query_of(step)].home = next;
      wave->members[query_of(step)].last_step = i;
      steps.items[steps.count] = next;
      steps.count += !is_leaf(next);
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
INLINE Visits leaves_near_home(Wave *wave, size_t place) {
  Visits visits = {wave->lists[0], 0};
  bool scattered = wave->batch->order || wave->batch->queries.rows;
  for (size_t i = 0; i < wave->count; i++) {
    const Member *member = &wave->members[i];
    size_t first = visits.count, points = count_in(member->home);
    if (scattered)
      prefetch_for(wave, i, place);
    if (wave->seeds == 1) {
      visits.items[visits.count++] = member->home;
    } else {
      const Link *links = links_of(wave, wave->steps.items[member->last_step]);
      vd keys = keys_of(wave->paths[member->last_step], lane_numbers(), FANOUT - 1);
      double nearest[FANOUT];
      vd_store(nearest, sort_keys(keys));
      points = 0;
      for (size_t rank = 0; rank < wave->seeds; rank++) {
        Link link = links[bits_of(nearest[rank]) % FANOUT];
        visits.items[visits.count] = visit_by(i, link);
        visits.count += is_leaf(link);
        points += count_in(link);
      }
    }
    if (RARELY(points < 2 * wave->wanted - 1))
      visits.count = first + list_around(wave, member->home, visits.items + first);
  }
  return visits;
}

INLINE void measure(const Wave *wave, Form form, size_t query, size_t position, BlockValues *sums) {
  measure_block(form, &wave->margin, block_at(&wave->tree, form.dims, position),
                wave->tree.points.dtype, wave->queries + query * form.dims, 1, sums);
}

#define EACH_WANTED_BLOCK(wave, visit, position, lanes)                                            \
  EACH_BLOCK(target_of(visit), wanted_end(&(wave)->tree, (wave)->collector, visit), position, lanes)

// Keeps the least sum in each of a few dozen places. They belong to different points, so the k-th
// least of them is a bound, and finding it costs little.
INLINE void tighten(Wave *wave, Form form, Visits visits, size_t vectors) {
  for (size_t i = 0; i < wave->count; i++)
    for (size_t vector = 0; vector < vectors; vector++)
      vi_store(wave->minima[i] + vector * VI_LANES, vi_set(INFINITE_WORD));
  size_t vector = 0;
  for (size_t i = 0; i < visits.count; i++)
    EACH_WANTED_BLOCK(wave, visits.items[i], position, lanes) {
      size_t query = query_of(visits.items[i]);
      prefetch_ahead(wave, form.dims, visits, i, true);
      BlockValues sums;
      measure(wave, form, query, position, &sums);
      Lanes present =
          unmasked(wave->request, vi_load(wave->tree.points.rows + position), (Lanes)lanes);
      int32_t *minima = wave->minima[query] + vector * VI_LANES;
      vi least = vi_min(vi_load(minima), vi_load_high_words((const int64_t *)&sums));
      vi_store(minima, vi_blend(present, vi_load(minima), least));
      vector = vector + 1 < vectors ? vector + 1 : 0;
    }
  for (size_t i = 0; i < wave->count; i++) {
    int32_t *minima = wave->minima[i], word;
    if (vectors > 1) {
      word = select_word(minima, vectors * VI_LANES, wave->wanted - 1, minima);
    } else if (wave->wanted > 1) {
      vi_store(minima, sort_lanes(vi_load(minima)));
      word = minima[wave->wanted - 1];
    } else {
      word = vi_least(vi_load(minima));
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

INLINE void append_children(Wave *wave, Visits *visits, Visit visit, vd sums, double fraction) {
  size_t query = query_of(visit);
  vd children =
      vd_or(vd_load((const double *)links_of(wave, visit)), vd_set_bits(visit_by(query, 0)));
  append(wave, visits, children, vd_le(sums, vd_set(wave->members[query].bound * fraction)));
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
  for (size_t i = 0; i < wave->count; i++)
    if (RARELY(wave->members[i].bound == INFINITY))
      leave(wave, i);
  Visits leaves = {wave->lists[2], 0}, visits = {wave->lists[0], 0};
  // The descent has already measured the nodes on the way home.
  for (size_t i = 0; i < wave->steps.count; i++)
    append_children(wave, &visits, wave->steps.items[i], wave->paths[i], fraction);
  for (int list = 1; (visits.count = sift_leaves(wave, visits, &leaves)); list = !list) {
    Visits below = {wave->lists[list], 0};
    for (size_t i = 0; i < visits.count; i++) {
      prefetch_ahead(wave, form.dims, visits, i, false);
      append_children(wave, &below, visits.items[i], sums_for(wave, form, visits.items[i]),
                      fraction);
    }
    visits = below;
  }
  return leaves;
}

INLINE void gather(Wave *wave, Form form, Visits visits) {
  for (size_t i = 0; i < wave->count; i++)
    wave->members[i].least_word =
        (int32_t)(bits_of(fabs(wave->members[i].bound)) >> 32) + 64 - WORD_RANGE;
  for (size_t i = 0; i < visits.count; i++)
    EACH_WANTED_BLOCK(wave, visits.items[i], position, lanes) {
      size_t query = query_of(visits.items[i]);
      prefetch_ahead(wave, form.dims, visits, i, true);
      Member *member = &wave->members[query];
      Haul *haul = &wave->haul[query];
      const int32_t *rows = wave->tree.points.rows + position;
      BlockValues sums;
      measure(wave, form, query, position, &sums);
      Lanes chosen =
          unmasked(wave->request, vi_load(rows), (Lanes)lanes & at_most(sums, member->bound));
      PREFETCH(rows);

      uint32_t block = member->blocks;
      vi least = vi_set(member->least_word);
      vi steps = vi_sub(vi_max(vi_load_high_words((const int64_t *)&sums), least), least);
      vi words = vi_and(vi_shift_left(steps, WORD_SHIFT), vi_set(-TAGS));
      vi_store_chosen(haul->words + member->count,
                      vi_or(words, vi_count_from((int32_t)block * BLOCK)), chosen);
      haul->sums[block] = sums;
      haul->positions[block] = (int32_t)position;
      member->count += count_bits(chosen);
      member->blocks = block + (chosen != 0);
      if (RARELY(member->blocks == MOST_BLOCKS)) {
        member->blocks = member->count = 0;
        leave(wave, query);
      }
    }
}

INLINE size_t run_wave(Wave *wave, Form form, size_t place) {
  if (RARELY(!enlist(wave, form.dims, place))) {
    for (size_t i = 0; i < wave->count; i++)
      leave(wave, i);
    return 0;
  }
  descend(wave, form);
  size_t vectors = (wave->wanted + wave->wanted / 4 - 1) / VI_LANES + 1;
  Visits visits = leaves_near_home(wave, place);
  for (bool refine = wave->refine;; refine = false) {
    if (vectors == 1)
      tighten(wave, form, visits, 1);
    else
      tighten(wave, form, visits, vectors);
    visits = spread(wave, form, refine ? REFINING_FRACTION : 1);
    if (!refine)
      break;
    vectors = LESSER(2 * vectors, MOST_MINIMA / VI_LANES);
  }
  // Wide points that fill few dimensions reach as few leaves as narrow ones.
  wave->refine = form.dims >= LEAST_REFINED_DIMS &&
                 visits.count > wave->count * (LEAVES_WORTH_REFINING + 2 * wave->seeds);
  gather(wave, form, visits);
  return (visits.count + wave->count) * (wave->tree.leaf_size / BLOCK);
}

INLINE int32_t position_of(const Haul *haul, size_t tag) {
  return haul->positions[tag / BLOCK] + (int32_t)(tag % BLOCK);
}

// Words that are two steps apart have sums more than the margin apart, unless those are tiny.
INLINE bool steps_are_too_fine(const Member *member) { return member->bound < SMALLEST_STEPPED; }

// Sorts the words, with INT32_MAX after the last. Where one untied word is all that is wanted, the
// others are dropped.
INLINE void sort_haul(const Wave *wave, Member *member, int32_t *words) {
  size_t count = member->count;
  if (wave->wanted == 1 && count && count <= VI_LANES && !steps_are_too_fine(member)) {
    vi all = vi_blend(first_lanes(count), vi_set(INT32_MAX), vi_load(words));
    int32_t least = vi_least(all);
    if (count_bits(vi_lt(vi_sub(all, vi_set(2 * TAGS)), vi_set(least))) == 1) {
      words[0] = least;
      words[1] = INT32_MAX;
      member->count = 1;
      return;
    }
  }
  if (count) {
    sort_words(words, count, words);
    words[count] = INT32_MAX;
  }
}

// Returns false, having perhaps written to the slot, if the words do not settle the order.
INLINE bool report(const Wave *wave, size_t query, bool square_root) {
  const Request *request = wave->request;
  const Points *points = &wave->tree.points;
  const Member *member = &wave->members[query];
  const Haul *haul = &wave->haul[query];
  const double *sums = (const double *)haul->sums;
  bool tied = steps_are_too_fine(member) && member->count > 1;
  // Untied, a query that is a row of the data finds that row first.
  size_t own = meets_own_row(request, member->slot) && member->count;
  const int32_t *words = haul->words + own;
  size_t k = request->k, found = LESSER(member->count - own, k);
  tied |= own && words[0] - words[-1] < 2 * TAGS;

  double *distances = request->distances + member->slot * k;
  intptr_t *indices = request->indices + member->slot * k;
  for (size_t rank = 0; rank < found; rank++) {
    size_t tag = (size_t)words[rank] % TAGS;
    tied |= words[rank + 1] - words[rank] < 2 * TAGS;
    distances[rank] = square_root ? sqrt(sums[tag]) : root_of(&request->metric, sums[tag]);
    indices[rank] = points->rows[position_of(haul, tag)];
  }
  size_t first = found ? (size_t)words[0] % TAGS : 0;
  if (found && sums[first] < SMALLEST_ACCURATE_SUM)
    distances[0] = distance_to(&request->metric, points, position_of(haul, first),
                               wave->queries + query * points->dims);
  if (member->radius < INFINITY)
    while (found && distances[found - 1] > member->radius)
      found--;
  for (size_t rank = found; RARELY(rank < k); rank++) {
    distances[rank] = INFINITY;
    indices[rank] = MISSING;
  }
  return !tied;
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
      measure(wave, (Form){LARGEST, dims, false}, query, (size_t)haul->positions[block], &gaps);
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
  const double *sums = (const double *)haul->sums;
  const int32_t *words = haul->words;
  size_t k = request->k, found = 0;
  double *distances = request->distances + member->slot * k;
  intptr_t *indices = request->indices + member->slot * k;
  int32_t rows[TAGS + VI_LANES];
  for (size_t next = 0, count; found < k; next += count) {
    if (next == member->count)
      return false;
    double sum = sums[words[next] % TAGS];
    bool equal = true;
    count = 0;
    do {
      size_t tag = (size_t)words[next + count] % TAGS;
      equal &= sums[tag] == sum;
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
    collector_add(collector, ((const double *)haul->sums)[tag], position_of(haul, tag));
  }
  return collector_finish(collector) == SUCCESS;
}

uint32_t search_wave(Wave *wave, size_t place, size_t count, size_t *work) {
  wave->count = count;
  WITH_FORM(&wave->margin, wave->tree.points.dims, form, *work += run_wave(wave, form, place));
  for (size_t i = 0; i < count; i++)
    sort_haul(wave, &wave->members[i], wave->haul[i].words);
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
