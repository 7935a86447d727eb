// Dividing points among cells, for data whose neighbours are much closer than its extent: tight
// clusters, or a dominant axis. Seeds are picked as by k-means++ (Arthur and Vassilvitskii, 2007).
#include <stdlib.h>

#include "scan/encode.h"

typedef struct {
  TileWork work;
  int32_t *queries, offsets[MOST_CELLS], limits[MOST_TILE_QUERIES];
} Seeds;

static void take_seeds(Seeds *seeds, const Codes *sample, size_t count, Arena *arena) {
  size_t stride = query_stride(sample->words);
  *seeds = (Seeds){.work = take_tile_work(sample, arena)};
  seeds->queries = take(arena, (count + MOST_TILE_QUERIES) * stride * sizeof(int32_t));
  seeds->work.limits = seeds->limits;
}

static void set_seed(Seeds *seeds, const Codes *sample, size_t seed, size_t row) {
  const int32_t *lane = sample->codes + (row - row % BLOCK) * sample->words + row % BLOCK;
  seeds->offsets[seed] =
      query_from_codes(sample, lane, seeds->queries + seed * query_stride(sample->words));
}

// Leaves in `nearest` the least code sum of each point so far, and in `labels` its seed.
static void approach(Seeds *seeds, const Codes *sample, size_t first, size_t count,
                     int32_t *nearest, int32_t *labels) {
  TileWork *work = &seeds->work;
  work->queries = seeds->queries + first * query_stride(sample->words);
  work->count = count;
  sample->tile->score(work);
  for (size_t at = 0; at < work->blocks * BLOCK; at += BLOCK) {
    vi least = vi_load(nearest + at), label = vi_load(labels + at);
    for (size_t i = 0; i < count; i++) {
      vi scores = vi_load(work->scores + i * STRIPE + at);
      vi sums = vi_add(vi_add(scores, scores), vi_set(seeds->offsets[first + i]));
      label = vi_blend(vi_lt(sums, least), label, vi_set((int32_t)(first + i)));
      least = vi_min(least, sums);
    }
    vi_store(nearest + at, least);
    vi_store(labels + at, label);
  }
}

INLINE int64_t weight_of(Power power, int32_t sum) {
  int64_t at_least = GREATER(sum, 0);
  return power == SQUARE ? at_least : at_least * at_least;
}

static int64_t total_weight(Power power, const int32_t *sums, size_t count) {
  int64_t total = 0;
  for (size_t i = 0; i < count; i++)
    total += weight_of(power, sums[i]);
  return total;
}

// The point at which the weights, added up in turn, pass `goal`.
static size_t point_at_weight(Power power, const int32_t *sums, size_t count, int64_t goal) {
  enum { STRIDE = 4 * BLOCK };
  size_t point = 0;
  for (; point + STRIDE < count; point += STRIDE) {
    int64_t some = total_weight(power, sums + point, STRIDE);
    if (some > goal)
      break;
    goal -= some;
  }
  while (point + 1 < count && (goal -= weight_of(power, sums[point])) >= 0)
    point++;
  return point;
}

bool TARGETED(pick_seeds)(const Codes *sample, size_t count, int32_t *rows, double *spreads) {
  size_t size = sample->source.points.count, padded = round_up(size, CELL_STEP);
  Seeds seeds;
  int32_t *nearest, labels[STRIPE] = {0};
  Arena arena = {0};
  FILL_ARENA(arena, {
    take_seeds(&seeds, sample, count, &arena);
    nearest = take(&arena, padded * sizeof *nearest);
  });
  if (!arena.memory)
    return false;
  for (size_t i = 0; i < padded; i++)
    nearest[i] = INT32_MAX;
  for (size_t seed = 0, row = size / 2; seed < count; seed++) {
    rows[seed] = (int32_t)row;
    set_seed(&seeds, sample, seed, row);
    for (size_t start = 0; start < size; start += STRIPE) {
      aim_at_stripe(&seeds.work, sample, start, LESSER(size - start, STRIPE));
      approach(&seeds, sample, seed, 1, nearest + start, labels);
    }
    spreads[seed] = (double)total_weight(sample->power, nearest, size);
    double chance = (double)((seed + 1) * 0x9e37 & 0xffff) / 0x10000;
    row = point_at_weight(sample->power, nearest, size, (int64_t)(chance * spreads[seed]));
  }
  free(arena.memory);
  return true;
}

bool TARGETED(label_rows)(const Codes *sample, const int32_t *rows, size_t count,
                          const Source *data, uint8_t *labels, size_t start, size_t stop) {
  Seeds seeds;
  Encoding encoding = {.codes = sample, .source = data};
  int32_t *words, biases[STRIPE], nearest[STRIPE], found[STRIPE];
  Arena arena = {0};
  FILL_ARENA(arena, {
    take_seeds(&seeds, sample, count, &arena);
    encoding.block = take(&arena, BLOCK * data->points.dims * sizeof(double));
    words = take(&arena, (STRIPE * sample->words + WORDS_A_STEP * BLOCK) * sizeof *words);
  });
  if (!arena.memory)
    return false;
  for (size_t seed = 0; seed < count; seed++)
    set_seed(&seeds, sample, seed, (size_t)rows[seed]);
  seeds.work.codes = words;
  seeds.work.biases = biases;
  for (; start < stop; start += STRIPE) {
    size_t size = LESSER(stop - start, STRIPE), at_once = sample->tile->queries;
    seeds.work.blocks = round_up(size, CELL_STEP) / BLOCK;
    for (size_t at = 0; at < seeds.work.blocks * BLOCK; at += BLOCK) {
      size_t first = LESSER(at, size - 1);
      encode_points(&encoding, start + first, size - first, words + at * sample->words,
                    biases + at);
      vi_store(nearest + at, vi_set(INT32_MAX));
      vi_store(found + at, vi_set(0));
    }
    for (size_t seed = 0; seed < count; seed += at_once)
      approach(&seeds, sample, seed, LESSER(count - seed, at_once), nearest, found);
    for (size_t i = 0; i < size; i++)
      labels[start + i] = (uint8_t)found[i];
  }
  free(arena.memory);
  return true;
}
