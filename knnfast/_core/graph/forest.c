// The bookkeeping of Boruvka's rounds, which serves every engine.
#include "graph/forest.h"
#include "graph/groups.h"
#include "graph/squad.h"

enum { LINES_AHEAD = 8, MOST_SORTED = 2 * MOST_SEEDS };

void TARGETED(hide_copies)(Forest *forest, const Points *points, const Nearest *nearest) {
  for (size_t row = 0; row < forest->count; row++) {
    size_t other = (size_t)nearest->indices[row * nearest->k];
    if (nearest->distances[row * nearest->k] != 0 || other > row)
      continue;
    size_t copy = (size_t)forest->positions[row], original = (size_t)forest->positions[other];
    size_t axis = 0;
    while (axis < points->dims &&
           coordinate(points, copy, axis) == coordinate(points, original, axis))
      axis++;
    if (axis == points->dims) {
      forest->shown[copy / BLOCK] &= (uint16_t)~(1u << copy % BLOCK);
      forest->takes_all = false;
    }
  }
}

// Some edges of one point, with room for a vector past them.
typedef struct {
  size_t count;
  double lengths[MOST_SORTED + BLOCK];
  int32_t rows[MOST_SORTED + BLOCK], ends[MOST_SORTED + BLOCK];
} EdgeList;

// Puts each edge at its rank, which takes no branch.
INLINE void rank_edges(const EdgeList *from, EdgeList *to) {
  for (size_t i = 0; i < from->count; i++) {
    BlockValues own = all_lanes(from->lengths[i]);
    size_t rank = 0;
    for (size_t j = 0; j < from->count; j += BLOCK) {
      BlockValues others = load_block_values(from->lengths + j);
      Lanes lower_rows = vi_lt(vi_load(from->rows + j), vi_set(from->rows[i]));
      Lanes before = ~lanes_at_most(own, others) | (lanes_at_most(others, own) & lower_rows);
      rank += count_bits(before & first_lanes(from->count - j));
    }
    to->lengths[rank] = from->lengths[i];
    to->rows[rank] = from->rows[i];
    to->ends[rank] = from->ends[i];
  }
  to->count = from->count;
}

INLINE void lower_floor(const Forest *forest, size_t position, double length, int32_t row) {
  double *floor = forest->floor_lengths + position;
  int32_t *floor_row = forest->floor_rows + position;
  bool is_lower = (length < *floor) | ((length == *floor) & (row < *floor_row));
  *floor_row = is_lower ? row : *floor_row;
  *floor = LESSER(length, *floor);
}

// Without cores, the edges come in order.
INLINE void sow(const Forest *forest, size_t position, const double *distances,
                const intptr_t *indices, size_t k, EdgeList lists[2], bool has_cores) {
  size_t width = forest->width;
  bool is_core_past = has_cores && forest->cores[position] > distances[k - 1];
  forest->floor_lengths[position] = is_core_past ? forest->cores[position] : distances[k - 1];
  forest->floor_rows[position] = is_core_past ? -1 : (int32_t)LESSER(indices[k - 1], INT32_MAX);
  while (k && RARELY(indices[k - 1] == MISSING))
    k--;

  EdgeList *list = lists;
  list->count = 0;
  for (size_t i = 0; i < k;) {
    size_t count = list->count;
    for (; i < k && count < MOST_SORTED; i++) {
      size_t end = (size_t)forest->positions[indices[i]];
      list->lengths[count] =
          has_cores ? length_of(forest, position, end, distances[i]) : distances[i];
      list->rows[count] = (int32_t)indices[i];
      list->ends[count] = (int32_t)end;
      count += forest->takes_all ||
               (is_shown(forest, end) && forest->groups[end] != forest->groups[position]);
    }
    list->count = count;
    if (has_cores) {
      EdgeList *sorted = lists + (list == lists);
      rank_edges(list, sorted);
      list = sorted;
    }
    if (count > width) {
      lower_floor(forest, position, list->lengths[width - 1], list->rows[width - 1]);
      list->count = width;
    }
  }
  // A seed that leads to the point itself is spent.
  for (size_t i = 0; i < width; i++) {
    forest->seed_lengths[position * width + i] = list->lengths[i];
    forest->seed_ends[position * width + i] = i < list->count ? list->ends[i] : (int32_t)position;
  }
  forest->heads[position] = 0;
}

void TARGETED(sow_seeds)(const Forest *shared, const Nearest *nearest, size_t start, size_t stop) {
  const Forest copy = *shared, *forest = &copy; // no store can change its fields
  size_t k = nearest->k;
  EdgeList lists[2] = {0};
  for (size_t i = start; i < stop; i++) {
    size_t position = nearest->rows ? (size_t)forest->positions[nearest->rows[i]] : i;
    size_t line = nearest->rows ? i : (size_t)forest->rows[i];
    if (!nearest->rows && i + LINES_AHEAD < stop) {
      prefetch_bytes(nearest->distances + forest->rows[i + LINES_AHEAD] * k, k * sizeof(double));
      prefetch_bytes(nearest->indices + forest->rows[i + LINES_AHEAD] * k, k * sizeof(intptr_t));
    }
    const double *distances = nearest->distances + line * k;
    if (forest->cores)
      sow(forest, position, distances, nearest->indices + line * k, k, lists, true);
    else
      sow(forest, position, distances, nearest->indices + line * k, k, lists, false);
  }
}

// Which seeds are spent and which edge is less cannot be predicted, so this takes no branch.
INLINE void offer_head(const Forest *forest, size_t position) {
  size_t width = forest->width;
  const int32_t *ends = forest->seed_ends + position * width;
  int32_t group = forest->groups[position];
  unsigned unspent = 1;
  for (size_t i = width; i--;)
    unspent = 2 * unspent + (forest->groups[ends[i]] != group);
  size_t head = forest->heads[position] = (uint8_t)lowest_bit(unspent);
  size_t seed = LESSER(head, width - 1);
  Edge edge = {forest->seed_lengths[position * width + seed],
               pair_of(forest->rows[position], forest->rows[ends[seed]]), ends[seed]};
  Edge *least = &forest->least[group], unwanted, *places[] = {&unwanted, least};
  bool is_less =
      (edge.length < least->length) | ((edge.length == least->length) & (edge.rows < least->rows));
  *places[is_less & (head < width)] = edge;
}

INLINE void offer_heads(const Forest *forest, size_t block, Lanes lanes) {
  for (; lanes; lanes &= lanes - 1)
    offer_head(forest, block * BLOCK + lowest_bit(lanes));
}

void TARGETED(offer_seeds)(const Forest *shared, size_t start, size_t stop) {
  const Forest forest = *shared; // a copy, whose fields no store can change
  for (size_t block = start; block < stop; block++)
    offer_heads(&forest, block,
                vi_lt(vi_load_u8(forest.heads + block * BLOCK), vi_set((int32_t)forest.width)));
  for (size_t group = 0; stop * BLOCK >= forest.count && group < forest.group_count; group++)
    forest.limits[group] = (int64_t)bits_of(forest.least[group].length);
}

static void offer_renewed(const Forest *forest) {
  for (size_t block = 0; block * BLOCK < forest->count; block++) {
    offer_heads(forest, block, forest->renewed[block]);
    forest->renewed[block] = 0;
  }
}

// A group's parent is lower, and so has its new number already.
static void renumber_groups(Forest *forest) {
  int32_t *numbers = forest->parents, *sizes = forest->sizes, count = 0;
  for (int32_t group = 0; group < (int32_t)forest->group_count; group++) {
    int32_t size = sizes[group], parent = numbers[group];
    bool is_new = parent == group;
    numbers[group] = count;
    sizes[group] = 0;
    sizes[numbers[group] = numbers[parent]] += size;
    count += is_new;
  }
  for (size_t position = 0; position < forest->count; position++)
    forest->groups[position] = numbers[forest->groups[position]];
  forest->group_count = (size_t)count;
  forest->largest = 0;
  for (int32_t group = 0; group < count; group++)
    forest->largest = sizes[group] > sizes[forest->largest] ? group : forest->largest;
}

void TARGETED(take_edges)(Forest *forest) {
  offer_renewed(forest);
  forest->takes_all = false;
  for (int32_t group = 0; group < (int32_t)forest->group_count; group++) {
    const Edge *edge = &forest->least[group];
    if (group == forest->largest || edge->length == INFINITY)
      continue;
    forest->lengths[forest->taken] = edge->length;
    forest->pairs[forest->taken] = edge->rows;
    forest->taken += join(forest->parents, group, forest->groups[edge->to]);
  }
  renumber_groups(forest);
  start_round(forest);
}

// Turns a double's bits into an integer in the same order, and back.
INLINE int64_t ordered(int64_t bits) { return bits < 0 ? bits ^ INT64_MAX : bits; }

Status TARGETED(sort_edges)(const Forest *forest, intptr_t *pairs) {
  size_t count = forest->taken, room = count + VI_LANES;
  int64_t *keys = (int64_t *)forest->lengths;
  int64_t *spare_keys = malloc(room * (2 * sizeof(int64_t) + 3 * sizeof(int32_t)));
  if (!spare_keys)
    return OUT_OF_MEMORY;
  int64_t *rows = spare_keys + room;
  int32_t *places = (int32_t *)(rows + room), *words = places + room;
  Pairs spare = {spare_keys, words + room};
  for (size_t i = 0; i < count; i++)
    keys[i] = ordered(keys[i]), places[i] = (int32_t)i;
  sort_pairs((Pairs){keys, places}, count, spare, words);
  for (size_t i = 0; i < count; i++)
    keys[i] = ordered(keys[i]), rows[i] = forest->pairs[places[i]];
  for (size_t start = 0, stop; start < count; start = stop) {
    for (stop = start + 1; stop < count && keys[stop] == keys[start];)
      stop++;
    if (stop - start > 1)
      sort_pairs((Pairs){rows + start, places + start}, stop - start, spare, words);
  }
  for (size_t i = 0; i < count; i++)
    pairs[2 * i] = (intptr_t)(rows[i] >> 32), pairs[2 * i + 1] = (int32_t)rows[i];
  free(spare_keys);
  return SUCCESS;
}
