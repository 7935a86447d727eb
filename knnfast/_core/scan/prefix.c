#include "scan/prefix.h"

#include "scan/encode.h"

// The code sum to the mean is known to within 1, and float64 misses under 2^-10 of |Pv|^2. With a
// half added, |Rv| is then off by less than the root of 0.51. The other roundings are far smaller.
#define UNSEEN_REST 0.75

typedef struct {
  const Prefix *prefix;
  const Coded *prefixes;
  size_t start, size;
  double *errors; // squared, so far
} Projection;

// Codes one coordinate of each point.
INLINE void add_coordinate(const Projection *projection, size_t axis, const double *values) {
  const vd integer_base = vd_set(0x1p52), gain = vd_set(projection->prefix->gain);
  double top = top_code(projection->prefixes);
  for (size_t at = 0; at < projection->size; at += BLOCK) {
    vd codes[2];
    for (size_t half = 0; half < 2; half++) {
      double *errors = projection->errors + at + half * VD_LANES;
      vd framed = vd_add(vd_mul(vd_load(values + at + half * VD_LANES), gain), vd_set(top / 2));
      framed = vd_min(vd_max(framed, vd_set(0)), vd_set(top));
      codes[half] = vd_add(framed, integer_base);
      vd error = vd_sub(framed, vd_sub(codes[half], integer_base));
      vd_store(errors, vd_add(vd_load(errors), vd_mul(error, error)));
    }
    int32_t *word = words_at(projection->prefixes, projection->start + at) + axis / 4 * BLOCK;
    vi bytes = vi_shift_left(vi_load_low_words((const int64_t *)codes), (int)(axis % 4 * 8));
    vi_store(word, axis % 4 ? vi_or(vi_load(word), bytes) : bytes);
  }
}

void project_stripe(const Prefix *prefix, const Coded *whole, const Coded *prefixes, size_t start,
                    size_t count, TileWork work, double errors[STRIPE]) {
  static const int32_t no_limits[MOST_TILE_QUERIES] = {0};
  size_t size = round_up(count, CELL_STEP), queries = 4 * prefixes->words + 1;
  Projection projection = {prefix, prefixes, start, size, errors};
  double bases[STRIPE], rests[STRIPE], values[STRIPE], scale = prefix->scale;
  memset(errors, 0, size * sizeof *errors);
  aim_at_stripe(&work, whole, start, count);
  work.limits = no_limits;
  for (size_t query = 0; query < queries; query++) {
    size_t place = query % whole->tile->queries;
    if (!place) {
      work.count = LESSER(queries - query, whole->tile->queries);
      work.queries = prefix->queries + query * query_stride(whole->words);
      whole->tile->score(&work);
    }
    const int32_t *scores = work.scores + place * STRIPE;
    if (query == 0) {
      for (size_t i = 0; i < size; i++)
        bases[i] = scores[i];
    } else if (query == 1) {
      for (size_t i = 0; i < size; i++)
        rests[i] = 2.0 * scores[i] + prefix->mean_offset + 0.5;
    } else {
      double mean_product = prefix->mean_products[query - 2];
      for (size_t i = 0; i < size; i++) {
        values[i] = (bases[i] - scores[i] - mean_product) * scale;
        rests[i] -= values[i] * values[i];
      }
      add_coordinate(&projection, query - 2, values);
    }
  }
  for (size_t i = 0; i < size; i++)
    values[i] = sqrt(GREATER(rests[i], 0)) - prefix->usual_rest;
  add_coordinate(&projection, queries - 2, values);
  for (size_t i = 0; i < size; i++)
    errors[i] = sqrt(errors[i]) + prefix->gain * UNSEEN_REST;
  set_biases(prefixes, start, start + size);
}

// From [word][lane] to [lane][word].
static void turn_block(int32_t *block, size_t words, int32_t *copy) {
  memcpy(copy, block, words * BLOCK * sizeof *copy);
  size_t word = 0;
  for (; word + VI_LANES <= words; word += VI_LANES) {
    vi square[VI_LANES];
    UNROLL
    for (size_t i = 0; i < VI_LANES; i++)
      square[i] = vi_load(copy + (word + i) * BLOCK);
    vi_transpose(square);
    UNROLL
    for (size_t lane = 0; lane < BLOCK; lane++)
      vi_store(block + lane * words + word, square[lane]);
  }
  for (; word < words; word++)
    for (size_t lane = 0; lane < BLOCK; lane++)
      block[lane * words + word] = copy[word * BLOCK + lane];
}

bool TARGETED(make_prefixes)(const Prefix *prefix, const Coded *whole, const Coded *prefixes,
                             double *largest, size_t start, size_t stop) {
  TileWork work;
  int32_t *copy;
  Arena arena = {0};
  FILL_ARENA(arena, {
    work = take_tile_work(whole, &arena);
    copy = take(&arena, whole->words * BLOCK * sizeof *copy);
  });
  if (!arena.memory)
    return false;
  for (; start < stop; start += STRIPE) {
    size_t count = LESSER(stop - start, STRIPE);
    double errors[STRIPE], most = 0;
    project_stripe(prefix, whole, prefixes, start, count, work, errors);
    for (size_t i = 0; i < count; i++)
      most = GREATER(most, errors[i]);
    largest[start / STRIPE] = most;
    for (size_t at = start; at < start + count; at += BLOCK)
      turn_block(words_at(whole, at), whole->words, copy);
  }
  free(arena.memory);
  return true;
}
