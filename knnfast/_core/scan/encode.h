// Coding a block of points in a cell's frame.
#pragma once

#include "scan/arena.h"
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
  double misses[BLOCK];                       // zero where an exact cell codes a point exactly
} BlockSums;

#define rotate_block TARGETED(rotate_block)
#define encode_points TARGETED(encode_points)
#define encode_queries TARGETED(encode_queries)
#define set_biases TARGETED(set_biases)
#define query_from_codes TARGETED(query_from_codes)

// Turns a float64 block about the cell's centre, so that a wide axis is shared among all the axes.
void rotate_block(const Codes *codes, size_t cell, double *block);

// These write a block of words, for the first of `count` positions from `start`.
// `odd_biases` may be NULL.
BlockExtremes encode_points(const Encoding *encoding, size_t start, size_t count, int32_t *words,
                            int32_t *biases, uint8_t *odd_biases);
void encode_queries(const Encoding *encoding, size_t start, size_t count, int32_t *words,
                    BlockSums *sums);

// A point's first word. The others follow, BLOCK apart.
INLINE int32_t *words_at(const Coded *coded, size_t position) {
  return coded->codes + (position - position % BLOCK) * coded->words + position % BLOCK;
}

// Writes a point as the tile takes a query, and returns its offset.
int32_t query_from_codes(const Coded *coded, size_t position, int32_t *query);

// Derives the biases of whole blocks from their codes, under SQUARE.
void set_biases(const Coded *coded, size_t start, size_t stop);

// Points the tile at `count` positions from `start`.
INLINE void aim_at_stripe(TileWork *work, const Coded *coded, size_t start, size_t count) {
  work->words = coded->words;
  work->codes = coded->codes + start * coded->words;
  work->biases = coded->biases + start;
  work->blocks = round_up(count, CELL_STEP) / BLOCK;
}

// Its limits are for those who want only the scores.
INLINE TileWork take_tile_work(const Coded *coded, Arena *arena) {
  static const int32_t no_limits[MOST_TILE_QUERIES] = {0};
  TileWork work = {.power = coded->power, .limits = no_limits};
  work.passed = take(arena, coded->tile->queries * sizeof(StripeLanes));
  work.scores = take(arena, coded->tile->queries * STRIPE * sizeof(int32_t));
  return work;
}

// Room for so many points like those of `coded`.
INLINE Coded take_coded(Coded coded, size_t count, Arena *arena) {
  count = round_up(count, CELL_STEP);
  coded.codes = take(arena, (count * coded.words + WORDS_A_STEP * BLOCK) * sizeof(int32_t));
  coded.biases = take(arena, count * sizeof(int32_t));
  return coded;
}

INLINE int32_t *take_queries(const Coded *coded, size_t count, Arena *arena) {
  return take(arena, (count + MOST_TILE_QUERIES) * query_stride(coded->words) * sizeof(int32_t));
}
