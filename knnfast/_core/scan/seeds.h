// Finding for each coded point the nearest of some others, its *seeds*.
#pragma once

#include "scan/encode.h"

typedef struct {
  const CodeTile *tile;
  TileWork work; // the caller aims it at a stripe
  size_t count;
  int32_t *queries, *offsets;
} Seeds;

INLINE Seeds take_seeds(const Coded *like, size_t count, Arena *arena) {
  Seeds seeds = {.tile = like->tile, .work = take_tile_work(like, arena), .count = count};
  seeds.queries = take_queries(like, count, arena);
  seeds.offsets = take(arena, count * sizeof(int32_t));
  return seeds;
}

INLINE void set_seed(Seeds *seeds, size_t seed, const Coded *coded, size_t position) {
  int32_t *query = seeds->queries + seed * query_stride(coded->words);
  seeds->offsets[seed] = query_from_codes(coded, position, query);
}

// Leaves in `work` the scores of at most a tile's worth of seeds.
INLINE void score_seeds(Seeds *seeds, size_t first, size_t most) {
  TileWork *work = &seeds->work;
  work->queries = seeds->queries + first * query_stride(work->words);
  work->count = LESSER(most, seeds->tile->queries);
  seeds->tile->score(work);
}

// As score_seeds. Leaves in `nearest` the least code sum of each point so far, and in `labels` its
// seed.
OUTLINE void approach(Seeds *seeds, size_t first, size_t most, int32_t *nearest, int32_t *labels) {
  const TileWork *work = &seeds->work;
  score_seeds(seeds, first, most);
  for (size_t at = 0; at < work->blocks * BLOCK; at += BLOCK) {
    vi least = vi_load(nearest + at), label = vi_load(labels + at);
    for (size_t i = 0; i < work->count; i++) {
      vi scores = vi_load(work->scores + i * STRIPE + at);
      vi sums = vi_add(vi_add(scores, scores), vi_set(seeds->offsets[first + i]));
      label = vi_blend(vi_lt(sums, least), label, vi_set((int32_t)(first + i)));
      least = vi_min(least, sums);
    }
    vi_store(nearest + at, least);
    vi_store(labels + at, label);
  }
}

INLINE void label_stripe(Seeds *seeds, int32_t labels[STRIPE]) {
  int32_t nearest[STRIPE];
  for (size_t i = 0; i < STRIPE; i++) {
    nearest[i] = INT32_MAX;
    labels[i] = 0;
  }
  for (size_t seed = 0; seed < seeds->count; seed += seeds->work.count)
    approach(seeds, seed, seeds->count - seed, nearest, labels);
}
