// Patches of two uint8 matrices. Every term and sum is a whole number that float64 holds exactly,
// so the code tile gives the sums of the one distance, with the bytes themselves as the codes.
#include <stdlib.h>

#include "cdist/patch.h"

// The tile's biases and limits. A bias is halved, and so would lose the last bit of a sum.
static const int32_t ZEROS[STRIPE];

// A sum is twice the score plus the offsets of its point and query. Its parts may wrap around.
typedef struct {
  int32_t scores[MOST_TILE_QUERIES * STRIPE];
  uint32_t query_offsets[LONGEST_BYTE_BAND], point_offsets[STRIPE];
  StripeLanes passed[MOST_TILE_QUERIES];
  int32_t *queries, *codes;
  TileWork work;
} Coded;

INLINE const uint8_t *bytes_of(const Points *points, size_t row) {
  return (const uint8_t *)points->values + row * points->dims;
}

static void code_band(const Patch *patch, Coded *coded) {
  const AllPairs *plan = patch->plan;
  for (size_t query = 0; query < patch->queries; query++) {
    const uint8_t *bytes = bytes_of(&plan->queries, patch->first_query + query);
    uint8_t *to = (uint8_t *)(coded->queries + query * query_stride(coded->work.words));
    coded->query_offsets[query] =
        (uint32_t)write_query(plan->tile, plan->metric.power, bytes, plan->queries.dims, to);
  }
}

// Words may run on into the next row, where the queries have zeros, but not off the matrix.
INLINE vi words_at(const uint8_t *from, const uint8_t *end) {
  int32_t words[VI_LANES];
  if (!RARELY((size_t)(end - from) < sizeof words))
    return vi_load((const int32_t *)from);
  memset(words, 0, sizeof words);
  return vi_load(memcpy(words, from, (size_t)(end - from)));
}

// Twice the bias of code_tile.h, before it is rounded.
INLINE void offset_block(const AllPairs *plan, const int32_t *codes, uint32_t *restrict offsets) {
  uint32_t sums[BLOCK] = {0}, squares[BLOCK] = {0}, pivot = (uint32_t)plan->tile->pivot;
  for (size_t axis = 0; axis < plan->data.dims; axis += 4, codes += BLOCK) {
    uint32_t present = UINT32_MAX >> 8 * (4 - LESSER(plan->data.dims - axis, 4));
    for (size_t lane = 0; lane < BLOCK; lane++)
      for (int shift = 0; shift < 32; shift += 8) {
        uint32_t byte = ((uint32_t)codes[lane] & present) >> shift & UINT8_MAX;
        sums[lane] += byte;
        squares[lane] += byte * byte;
      }
  }
  for (size_t lane = 0; lane < BLOCK; lane++)
    offsets[lane] =
        plan->metric.power == SQUARE ? squares[lane] - 2 * pivot * sums[lane] : sums[lane];
}

// Lanes past the last point repeat it.
static void code_block(const Patch *patch, Coded *coded, size_t first) {
  const AllPairs *plan = patch->plan;
  const uint8_t *rows[BLOCK], *end = bytes_of(&plan->data, plan->data.count);
  size_t words = coded->work.words;
  for (size_t lane = 0; lane < BLOCK; lane++)
    rows[lane] =
        bytes_of(&plan->data, patch->first_point + LESSER(first + lane, patch->points - 1));
  int32_t *codes = coded->codes + first * words;
  for (size_t word = 0; word < words; word += VI_LANES) {
    vi square[VI_LANES];
    UNROLL
    for (size_t lane = 0; lane < BLOCK; lane++)
      square[lane] = words_at(rows[lane] + word * sizeof(int32_t), end);
    vi_transpose(square);
    for (size_t i = 0; i < LESSER(words - word, VI_LANES); i++)
      vi_store(codes + (word + i) * BLOCK, square[i]);
  }
  offset_block(plan, codes, coded->point_offsets + first);
}

INLINE void write_row(bool rooted, const int32_t *scores, const uint32_t *offsets, uint32_t offset,
                      size_t count, size_t step, double *restrict distances) {
  for (size_t point = 0; point < count; point++) {
    double sum = (int32_t)(2 * (uint32_t)scores[point] + offsets[point] + offset);
    distances[point * step] = rooted ? sqrt(sum) : sum;
  }
}

static void report_scores(const Patch *patch, const Coded *coded, size_t query,
                          const int32_t *scores) {
  const uint32_t *offsets = coded->point_offsets, offset = coded->query_offsets[query];
  double *distances = distance_at(patch, query, 0);
  size_t step = patch->plan->data_step;
  bool rooted = patch->plan->metric.root == SQUARE_ROOT;
  if (step != 1)
    write_row(rooted, scores, offsets, offset, patch->points, step, distances);
  else if (rooted) // constants let the compiler use vectors
    write_row(true, scores, offsets, offset, patch->points, 1, distances);
  else
    write_row(false, scores, offsets, offset, patch->points, 1, distances);
}

static void measure_coded_band(const Patch *patch, Coded *coded) {
  const CodeTile *tile = patch->plan->tile;
  TileWork *work = &coded->work;
  work->blocks = round_up(patch->points, 2 * BLOCK) / BLOCK;
  for (size_t block = 0; block < work->blocks; block++)
    code_block(patch, coded, block * BLOCK);
  for (size_t first = 0; first < patch->queries; first += tile->queries) {
    work->queries = coded->queries + first * query_stride(work->words);
    work->count = LESSER(patch->queries - first, tile->queries);
    tile->score(work);
    for (size_t i = 0; i < work->count; i++)
      report_scores(patch, coded, first + i, coded->scores + i * STRIPE);
  }
}

Status measure_byte_patches(const AllPairs *plan, size_t start, size_t stop) {
  size_t words = round_up(plan->data.dims, 2 * sizeof(int32_t)) / sizeof(int32_t);
  size_t code_words = plan->panel * words + WORDS_A_STEP * BLOCK;
  size_t query_words = (plan->band + MOST_TILE_QUERIES) * query_stride(words);
  char *memory = malloc((code_words + query_words) * sizeof(int32_t) + sizeof(Coded) + CACHE_LINE);
  if (!memory)
    return OUT_OF_MEMORY;
  int32_t *codes = (int32_t *)round_up((uintptr_t)memory, CACHE_LINE);
  Coded *coded = (Coded *)(codes + code_words + query_words);
  coded->codes = codes;
  coded->queries = memset(codes + code_words, 0, query_words * sizeof(int32_t));
  coded->work = (TileWork){.power = plan->metric.power,
                           .words = words,
                           .codes = codes,
                           .biases = ZEROS,
                           .limits = ZEROS,
                           .scores = coded->scores,
                           .passed = coded->passed};
  Patch patch = {plan};
  for (size_t number = start; number < stop; number++) {
    if (enter_patch(&patch, number, start))
      code_band(&patch, coded);
    measure_coded_band(&patch, coded);
  }
  free(memory);
  return SUCCESS;
}
