// The code tile in Intel's matrix registers: 32 queries by 32 points at a time.
#include <stdlib.h>

#include "bytetile/code_tile.h"
#include "platform/simd/simd.h"

#if !defined(__AMX_INT8__) && !(defined(_MSC_VER) && !defined(__clang__)) // as before GCC 11
const CodeTile tile_amx = {.name = "amx"};
bool amx_agrees(void) { return false; }
#else

// A matrix register holds 16 rows of 16 words. The intrinsics need registers as literal numbers:
// 0 to 3 hold sums, 4 and 5 queries, and 6 and 7 data.
enum { ROWS = 16, ROW_BYTES = 64 };

typedef struct {
  uint8_t palette, start_row, reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
} Shapes;

#define EIGHT(value) {value, value, value, value, value, value, value, value}
static const Shapes SHAPES = {.palette = 1, .row_bytes = EIGHT(ROW_BYTES), .rows = EIGHT(ROWS)};

// GCC's intrinsics do not declare all the memory that they read and write.
#ifdef __GNUC__
#define FENCE() __asm__ volatile("" ::: "memory")
#else
#define FENCE()
#endif

// The last step may read on into the next block, but multiplies that by the query's zeros.
static void multiply(const TileWork *work, size_t block) {
  size_t stride = query_stride(work->words);
  const int32_t *codes = work->codes + block * work->words * BLOCK;
  const int32_t *biases = work->biases + block * BLOCK;
  int32_t *scores = work->scores + block * BLOCK;
  FENCE();
  _tile_loadd(0, biases, 0);
  _tile_loadd(1, biases + BLOCK, 0);
  _tile_loadd(2, biases, 0);
  _tile_loadd(3, biases + BLOCK, 0);
  for (size_t word = 0; word < work->words; word += WORDS_A_STEP) {
    _tile_loadd(4, work->queries + word, stride * sizeof(int32_t));
    _tile_loadd(6, codes + word * BLOCK, ROW_BYTES);
    _tile_dpbsud(0, 4, 6);
    _tile_loadd(7, codes + (work->words + word) * BLOCK, ROW_BYTES);
    _tile_dpbsud(1, 4, 7);
    _tile_loadd(5, work->queries + ROWS * stride + word, stride * sizeof(int32_t));
    _tile_dpbsud(2, 5, 6);
    _tile_dpbsud(3, 5, 7);
  }
  _tile_stored(0, scores, STRIPE * sizeof(int32_t));
  _tile_stored(1, scores + BLOCK, STRIPE * sizeof(int32_t));
  _tile_stored(2, scores + ROWS * STRIPE, STRIPE * sizeof(int32_t));
  _tile_stored(3, scores + ROWS * STRIPE + BLOCK, STRIPE * sizeof(int32_t));
  FENCE();
}

static void compare(TileWork work, size_t block) {
  for (size_t query = 0; query < work.count; query++)
    for (size_t at = block; at < block + 2; at++)
      work.passed[query].block[at] = (uint16_t)vi_lt(
          vi_load(work.scores + query * STRIPE + at * BLOCK), vi_set(work.limits[query]));
}

static void score(const TileWork *work) {
  // The matrix unit only multiplies, and takes as long for a part of a register as for all of it.
  if (work->power != SQUARE || work->count * LESSER(work->words, WORDS_A_STEP) <= 4 * 2 * ROWS) {
    tile_vnni.score(work);
    return;
  }
  _tile_loadconfig(&SHAPES);
  // Each comparison is a step behind, so that it does not wait for the store of its scores.
  for (size_t block = 0; block <= work->blocks; block += 2) {
    if (block < work->blocks)
      multiply(work, block);
    if (block)
      compare(*work, block - 2);
  }
  _tile_release();
}

static void score_pairs(const PairWork *work) { tile_vnni.score_pairs(work); }

const CodeTile tile_amx = {.name = "amx",
                           .score = score,
                           .queries = MOST_TILE_QUERIES,
                           .top = 255,
                           .pivot = 127,
                           .score_pairs = score_pairs};

enum { TRIAL_WORDS = 22, TRIAL_BLOCKS = 4, TRIAL_QUERIES = 29 };

typedef struct {
  int32_t codes[(TRIAL_BLOCKS * TRIAL_WORDS + WORDS_A_STEP) * BLOCK];
  int32_t queries[MOST_TILE_QUERIES][2 * WORDS_A_STEP];
  struct {
    int32_t scores[MOST_TILE_QUERIES * STRIPE];
    StripeLanes passed[MOST_TILE_QUERIES];
  } by[2];
} Trial;

bool amx_agrees(void) {
  Trial *trial = calloc(1, sizeof *trial);
  if (!trial)
    return false;
  uint32_t noise = 1;
  for (size_t i = 0; i < sizeof trial->codes / sizeof *trial->codes; i++)
    trial->codes[i] = (int32_t)(noise = noise * 2891336453u + 1);
  for (size_t i = 0; i < TRIAL_QUERIES * TRIAL_WORDS; i++)
    trial->queries[i / TRIAL_WORDS][i % TRIAL_WORDS] = (int32_t)(noise = noise * 2891336453u + 1);
  for (int i = 0; i < 2; i++)
    (i ? score : tile_vnni.score)(&(TileWork){
        .power = SQUARE,
        .words = TRIAL_WORDS,
        .blocks = TRIAL_BLOCKS,
        .codes = trial->codes,
        .biases = trial->codes,
        .count = TRIAL_QUERIES,
        .queries = trial->queries[0],
        .limits = trial->codes + 1,
        .scores = trial->by[i].scores,
        .passed = trial->by[i].passed,
    });
  bool agrees =
      !memcmp(trial->by[0].scores, trial->by[1].scores, TRIAL_QUERIES * STRIPE * sizeof(int32_t)) &&
      !memcmp(trial->by[0].passed, trial->by[1].passed, sizeof trial->by[0].passed);
  free(trial);
  return agrees;
}
#endif
