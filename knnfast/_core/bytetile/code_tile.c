// The code tile in vector registers.
#include "bytetile/code_tile.h"
#include "platform/simd/bytes.h"

// The sums of this many blocks and queries stay in registers.
enum { BLOCKS = vi_PARTS == 1 ? 2 : 1, PARTS = BLOCKS * vi_PARTS, QUERIES = vi_PARTS == 1 ? 8 : 4 };

INLINE void score_blocks(Power power, const TileWork *work, size_t block, size_t first, int count) {
  size_t words = work->words, stride = query_stride(words);
  const int32_t *codes = work->codes + block * words * BLOCK;
  const int32_t *queries = work->queries + first * stride;
  pi sums[QUERIES][PARTS];
  UNROLL
  for (int i = 0; i < count * PARTS; i++)
    sums[i / PARTS][i % PARTS] = pi_load(work->biases + block * BLOCK + i % PARTS * PI_LANES);

  size_t word = 0;
  do {
    pi data[PARTS][2];
    UNROLL
    for (int i = 0; i < 2 * PARTS; i++) {
      size_t lane = i / 2 * PI_LANES;
      data[i / 2][i % 2] =
          pi_load(codes + (lane / BLOCK * words + word + i % 2) * BLOCK + lane % BLOCK);
    }
    UNROLL
    for (int i = 0; i < count; i++) {
      pi query[2] = {pi_set(queries[i * stride + word]), pi_set(queries[i * stride + word + 1])};
      UNROLL
      for (int part = 0; part < PARTS; part++)
        sums[i][part] = power == SQUARE ? pi_add_products(sums[i][part], data[part], query)
                                        : pi_add_excesses(sums[i][part], data[part], query);
    }
  } while ((word += 2) < words);

  UNROLL
  for (int i = 0; i < count * BLOCKS; i++) {
    size_t query = first + i / BLOCKS, at = block + i % BLOCKS;
    vi scores;
    UNROLL
    for (int part = 0; part < vi_PARTS; part++)
      scores.part[part] = sums[i / BLOCKS][i % BLOCKS * vi_PARTS + part];
    vi_store(work->scores + query * STRIPE + at * BLOCK, scores);
    work->passed[query].block[at] = (uint16_t)vi_lt(scores, vi_set(work->limits[query]));
  }
}

// Scores as many runs of a constant `count` of queries as there are from `first`.
INLINE size_t score_runs(Power power, TileWork work, size_t first, int count) {
  for (; first + count <= work.count; first += count)
    for (size_t block = 0; block < work.blocks; block += BLOCKS)
      score_blocks(power, &work, block, first, count);
  return first;
}

INLINE void score_by(Power power, const TileWork *work) {
  size_t done = score_runs(power, *work, 0, QUERIES);
  done = score_runs(power, *work, done, QUERIES / 2);
  score_runs(power, *work, done, 1);
}

static void score(const TileWork *work) {
  if (work->power == SQUARE)
    score_by(SQUARE, work);
  else
    score_by(ABSOLUTE, work);
}

REDUCTION(vi, pi, int32_t, total, add)

INLINE vi add_step(vi sums, const int32_t *codes, const int32_t *query, bool whole) {
  vi data[2] = {vi_load(codes), whole ? vi_load(codes + VI_LANES) : vi_set(0)};
  vi asked[2] = {vi_load(query), whole ? vi_load(query + VI_LANES) : vi_set(0)};
  EACH_PART (vi)
    sums.part[i] = pi_add_products(sums.part[i], (pi[]){data[0].part[i], data[1].part[i]},
                                   (pi[]){asked[0].part[i], asked[1].part[i]});
  return sums;
}

// The last step may read on into the next row, but multiplies that by the query's zeros.
static void score_pairs(const PairWork *work) {
  enum { AHEAD = 8, STEP = 2 * VI_LANES };
  size_t words = work->words, stride = query_stride(words), count = work->count;
  for (size_t pair = 0; pair < count; pair++) {
    size_t row = (size_t)work->rows[pair], word = 0;
    const int32_t *codes = work->codes + row * words;
    const int32_t *query = work->queries + (size_t)work->askers[pair] * stride;
    const int32_t *later =
        work->codes + (size_t)work->rows[LESSER(pair + AHEAD, count - 1)] * words;
    vi sums = vi_set(0);
    for (; word + STEP <= stride; word += STEP) {
      PREFETCH(later + word);
      PREFETCH(later + word + VI_LANES);
      sums = add_step(sums, codes + word, query + word, true);
    }
    PREFETCH(later + words - 1);
    if (word < stride)
      sums = add_step(sums, codes + word, query + word, false);
    work->scores[pair] = work->biases[row] + vi_total(sums);
  }
}

#define NAME_NOW(target) #target
#define NAME(target) NAME_NOW(target)
const CodeTile TARGETED(tile) = {.name = NAME(TARGET),
                                 .score = score,
                                 .queries = 8,
                                 .top = TOP_FACTOR,
                                 .pivot = PIVOT,
                                 .score_pairs = score_pairs};
