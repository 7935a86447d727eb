// The bookkeeping of Boruvka's rounds, which serves every engine.
#include "graph/forest.h"
#include "graph/groups.h"
#include "sort/order.h"

enum { LINES_AHEAD = 8 };

void TARGETED(hide_copies)(const Forest *forest, const Points *points, const Nearest *nearest) {
  for (size_t row = 0; row < forest->count; row++) {
    size_t other = (size_t)nearest->indices[row * nearest->k];
    if (nearest->distances[row * nearest->k] != 0 || other > row)
      continue;
    size_t copy = (size_t)forest->positions[row], original = (size_t)forest->positions[other];
    size_t axis = 0;
    while (axis < points->dims &&
           coordinate(points, copy, axis) == coordinate(points, original, axis))
      axis++;
    if (axis == points->dims)
      forest->shown[copy / BLOCK] &= (uint16_t)~(1u << copy % BLOCK);
  }
}

INLINE bool comes_before(double length, int32_t row, double other_length, int32_t other_row) {
  return length < other_length || (length == other_length && row < other_row);
}

// Without cores the edges are in order already. With them, each is sorted in.
INLINE void sow(const Forest *forest, size_t position, const double *distances,
                const intptr_t *indices, size_t k) {
  size_t width = forest->width, count = 0;
  double *lengths = forest->seed_lengths + position * width;
  int32_t *ends = forest->seed_ends + position * width;
  double floor = distances[k - 1];
  int32_t floor_row = (int32_t)LESSER(indices[k - 1], INT32_MAX);
  if (forest->cores && forest->cores[position] > floor)
    floor = forest->cores[position], floor_row = -1;

  for (size_t i = 0; i < k && indices[i] != MISSING; i++) {
    int32_t row = (int32_t)indices[i], end = forest->positions[row];
    if (!is_shown(forest, (size_t)end) ||
        (forest->taken && forest->groups[end] == forest->groups[position]))
      continue;
    double length = length_of(forest, position, (size_t)end, distances[i]);
    size_t place = count;
    for (; forest->cores && place &&
           comes_before(length, row, lengths[place - 1], forest->rows[ends[place - 1]]);
         place--)
      if (place < width)
        lengths[place] = lengths[place - 1], ends[place] = ends[place - 1];
    if (place < width)
      lengths[place] = length, ends[place] = end;
    if (count < width) {
      count++;
    } else if (comes_before(lengths[width - 1], forest->rows[ends[width - 1]], floor, floor_row)) {
      floor = lengths[width - 1]; // an edge after the last seed has been dropped
      floor_row = forest->rows[ends[width - 1]];
    }
  }
  for (; count < width; count++)
    ends[count] = (int32_t)position; // spent, as it is in its own group
  forest->heads[position] = 0;
  forest->floor_lengths[position] = floor;
  forest->floor_rows[position] = floor_row;
}

void TARGETED(sow_seeds)(const Forest *forest, const Nearest *nearest, size_t start, size_t stop) {
  size_t k = nearest->k;
  for (size_t i = start; i < stop; i++) {
    size_t position = nearest->rows ? (size_t)forest->positions[nearest->rows[i]] : i;
    size_t line = nearest->rows ? i : (size_t)forest->rows[i];
    if (!nearest->rows && i + LINES_AHEAD < stop) {
      prefetch_bytes(nearest->distances + forest->rows[i + LINES_AHEAD] * k, k * sizeof(double));
      prefetch_bytes(nearest->indices + forest->rows[i + LINES_AHEAD] * k, k * sizeof(intptr_t));
    }
    sow(forest, position, nearest->distances + line * k, nearest->indices + line * k, k);
  }
}

INLINE void offer_head(const Forest *forest, size_t position) {
  size_t width = forest->width, head = forest->heads[position];
  const int32_t *ends = forest->seed_ends + position * width;
  int32_t group = forest->groups[position];
  while (head < width && forest->groups[ends[head]] == group)
    head++;
  forest->heads[position] = (uint8_t)head;
  if (head == width)
    return;
  Edge *least = &forest->least[group];
  double length = forest->seed_lengths[position * width + head];
  if (length > least->length)
    return;
  int64_t rows = pair_of(forest->rows[position], forest->rows[ends[head]]);
  if (length < least->length || rows < least->rows) {
    *least = (Edge){length, rows, ends[head]};
    forest->limits[group] = (int64_t)bits_of(length);
  }
}

void TARGETED(offer_seeds)(const Forest *forest, size_t start, size_t stop) {
  for (size_t position = start; position < stop; position++)
    if (forest->heads[position] < forest->width)
      offer_head(forest, position);
}

static void offer_renewed(const Forest *forest) {
  for (size_t block = 0; block * BLOCK < forest->count; block++) {
    for (Lanes lanes = forest->renewed[block]; lanes; lanes &= lanes - 1)
      offer_head(forest, block * BLOCK + lowest_bit(lanes));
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
