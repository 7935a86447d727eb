// The code tile: whole-number scores of a stripe of coded points for a few coded queries.
//
// A *word* holds the codes of four axes. For codes X and Q, the score is
//   SQUARE:    bias + sum of X (pivot - Q),   where bias = floor(sum of X (X - 2 pivot) / 2)
//   ABSOLUTE:  bias + sum of max(Q - X, 0),   where bias = floor(sum of X / 2)
// So the *code sum*, of (X - Q)^2 or of |X - Q|, is 2 score + offset or one more, where the query's
// offset is the sum of Q^2, or of -Q.
#pragma once

#include "metric/metric.h"
#include "metric/points.h"

// Points are taken a stripe at a time: one vector holds a bit for each of them.
enum { STRIPE = 512, STRIPE_BLOCKS = STRIPE / BLOCK };

typedef struct {
  uint16_t block[STRIPE_BLOCKS];
} StripeLanes;

enum {
  MOST_TILE_QUERIES = 32,
  WORDS_A_STEP = 16,       // a query's words are padded with zeros to a multiple of this
  MOST_CODED_DIMS = 32768, // so that every code sum fits in 31 bits
};

typedef struct {
  Power power;           // SQUARE or ABSOLUTE: callers ask is_summed_plainly
  size_t words, blocks;  // both even
  const int32_t *codes;  // [block][word][lane], readable for WORDS_A_STEP words past the end
  const int32_t *biases; // [block][lane]
  size_t count;
  const int32_t *queries; // [query][padded word], readable for MOST_TILE_QUERIES
  const int32_t *limits;  // [query]
  int32_t *scores;        // [query][STRIPE], with room for the tile's `queries`
  StripeLanes *passed;    // [query]: the scores that are below the limit
} TileWork;

// Single pairs of a query and a point whose words lie side by side, under SQUARE.
typedef struct {
  size_t words, count;
  const int32_t *codes;   // [row][word], readable for WORDS_A_STEP words past the end
  const int32_t *biases;  // [row]
  const int32_t *queries; // [query][padded word]
  int32_t *rows, *askers; // [pair]: its row and its query
  int32_t *scores;        // [pair]
} PairWork;

typedef struct {
  const char *name;
  void (*score)(const TileWork *work);
  size_t queries; // how many it is best given at once
  int top, pivot; // under SQUARE: the highest code, and what a query's codes are taken from
  void (*score_pairs)(const PairWork *work);
} CodeTile;

INLINE size_t query_stride(size_t words) { return round_up(words, WORDS_A_STEP); }

// Writes a query's codes as the tile takes them, perhaps in place, and returns its offset.
INLINE int32_t write_query(const CodeTile *tile, Power power, const uint8_t *codes, size_t count,
                           uint8_t *query) {
  int32_t offset = 0, pivot = tile->pivot;
  for (size_t i = 0; i < count; i++) {
    int code = codes[i];
    offset += power == SQUARE ? code * code : -code;
    query[i] = (uint8_t)(power == SQUARE ? pivot - code : code);
  }
  return offset;
}

// The instruction sets that have a tile, slowest first.
#if defined(__x86_64__) || defined(_M_X64)
extern const CodeTile tile_portable, tile_avx2, tile_avx512, tile_vnni, tile_amx;
#define EVERY_TILE &tile_portable, &tile_avx2, &tile_avx512, &tile_vnni, &tile_amx
#elif defined(__aarch64__) || defined(_M_ARM64)
extern const CodeTile tile_portable, tile_neon, tile_dot;
#define EVERY_TILE &tile_portable, &tile_neon, &tile_dot
#else
extern const CodeTile tile_portable;
#define EVERY_TILE &tile_portable
#endif

// Whether AMX gives the scores that VNNI does on one tile. It needs the system's permission first.
bool amx_agrees(void);
