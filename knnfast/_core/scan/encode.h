// Coding a block of points in a cell's frame.
#pragma once

#include "scan/codes.h"
#include "metric/gather.h"
#include "metric/tile.h"

// Points to be coded in one cell's frame.
typedef struct {
  const Codes *codes;
  size_t cell;
  const Source *source;
  const int32_t *order; // the row at each position, or NULL if positions are rows
  double *block;        // room for a float64 block
} Encoding;

typedef struct {
  double errors[BLOCK];
  double twice_biases[BLOCK], reaches[BLOCK]; // of the data
  double clamped[BLOCK];                      // of queries: roughly what the clamp takes off a sum
} BlockSums;

#define rotate_block TARGETED(rotate_block)
#define encode_points TARGETED(encode_points)
#define encode_queries TARGETED(encode_queries)
#define query_from_codes TARGETED(query_from_codes)

// Turns a float64 block about the cell's centre, so that a wide axis is shared among all the axes.
void rotate_block(const Codes *codes, size_t cell, double *block);

// These write a block of words, for the first of `count` positions from `start`.
BlockExtremes encode_points(const Encoding *encoding, size_t start, size_t count, int32_t *words,
                            int32_t *biases);
void encode_queries(const Encoding *encoding, size_t start, size_t count, int32_t *words,
                    BlockSums *sums);

// Writes one lane of a block of words as the tile takes a query, and returns its offset.
int32_t query_from_codes(const Codes *codes, const int32_t *lane, int32_t *query);

// Points the tile at `count` positions from `start`.
INLINE void aim_at_stripe(TileWork *work, const Codes *codes, size_t start, size_t count) {
  work->codes = codes->codes + start * codes->words;
  work->biases = codes->biases + start;
  work->blocks = round_up(count, CELL_STEP) / BLOCK;
}

// Hands out aligned pieces of one allocation. While `memory` is NULL it only adds up their sizes.
typedef struct {
  char *memory;
  size_t used;
} Arena;

INLINE void *take(Arena *arena, size_t size) {
  size_t start = round_up((size_t)arena->memory + arena->used, sizeof(vd));
  arena->used = start + size - (size_t)arena->memory;
  return (void *)start;
}

INLINE TileWork take_tile_work(const Codes *codes, Arena *arena) {
  TileWork work = {.power = codes->power, .words = codes->words};
  work.passed = take(arena, codes->tile->queries * sizeof(StripeLanes));
  work.scores = take(arena, codes->tile->queries * STRIPE * sizeof(int32_t));
  return work;
}

// Runs `takes` to learn the size, and again once the memory is there. The caller frees it.
#define FILL_ARENA(arena, takes)                                                                   \
  for (int pass_ = 0; pass_ < 2; pass_++) {                                                        \
    takes;                                                                                         \
    if (!pass_)                                                                                    \
      (arena) = (Arena){malloc((arena).used + sizeof(vd)), 0};                                     \
  }
