#include "scan/encode.h"

#include <stdlib.h>

// Before a rotation, points are clamped to this many codes from the centre, to bound its rounding.
#define FARTHEST_ROTATED 0x1p24
// What float64 may miss of a point's error, for each axis. A coordinate of f(x) is off by under
// 2^-43 from the subtraction and the product. The rotation has at most 33 roundings in turn, which
// leave under 2^-47 of a length of at most 2^24 sqrt(dims). Adding up the error leaves under 2^-37
// an axis, and gains are within 2^900 of 1, so what underflows is far less than any of these.
#define UNSEEN_ERROR 0x1p-20

// The Walsh-Hadamard transform of a power of two of axes.
static void hadamard(double *block, size_t axes) {
  size_t end = axes * BLOCK;
  for (size_t step = BLOCK; step < end; step *= 2) {
    vd scale = vd_set(2 * step < end ? 1 : 1 / sqrt((double)axes));
    for (size_t i = step; i < end; i = (i + VD_LANES) | step) {
      vd a = vd_load(block + i - step), b = vd_load(block + i);
      vd_store(block + i - step, vd_mul(vd_add(a, b), scale));
      vd_store(block + i, vd_mul(vd_sub(a, b), scale));
    }
  }
}

void rotate_block(const Codes *codes, size_t cell, double *block) {
  size_t dims = codes->source.points.dims, axes = (size_t)1 << (bit_length((unsigned)dims) - 1);
  const double *centre = codes->centres + cell * dims;
  double farthest = FARTHEST_ROTATED / codes->cells[cell].gain;
  for (size_t i = 0; i < dims * BLOCK; i += VD_LANES) {
    vd gaps = vd_sub(vd_load(block + i), vd_set(centre[i / BLOCK]));
    vd_store(block + i, vd_min(vd_max(gaps, vd_set(-farthest)), vd_set(farthest)));
  }
  hadamard(block, axes);
  if (axes < dims)
    hadamard(block + (dims - axes) * BLOCK, axes);
}

// A block of points as they are coded, and their sums over the axes so far.
typedef struct {
  vd gain, top, twice_pivot;
  BlockValues errors, twice_biases, clamped, reaches, misses;
} Coder;

// Returns the codes in the lowest byte of each lane.
INLINE vd encode_axis(Power power, Coder *coder, int half, vd gaps) {
  const vd integer_base = vd_set(0x1p52);
  vd scaled = vd_mul(gaps, coder->gain);
  vd framed = vd_min(vd_max(scaled, vd_set(0)), coder->top);
  vd biased = vd_add(framed, integer_base), code = vd_sub(biased, integer_base);
  vd error = vd_sub(framed, code), beyond = vd_abs(vd_sub(scaled, framed));
  vd *errors = &coder->errors.half[half], *biases = &coder->twice_biases.half[half];
  vd *clamped = &coder->clamped.half[half];
  *errors = vd_add(*errors, power == SQUARE ? vd_mul(error, error) : vd_abs(error));
  *biases =
      vd_add(*biases, power == SQUARE ? vd_mul(code, vd_sub(code, coder->twice_pivot)) : code);
  *clamped =
      vd_add(*clamped, power == SQUARE ? vd_mul(beyond, vd_add(beyond, coder->top)) : beyond);
  return biased;
}

// Codes up to four axes as one word.
INLINE void encode_word(Power power, Coder *coder, const double *axes, const double *origin,
                        size_t count, int32_t *word) {
  vd bytes[2] = {vd_set(0), vd_set(0)};
  UNROLL
  for (size_t i = 0; i < 8; i++)
    if (i / 2 < count) {
      vd gaps = vd_sub(vd_load(axes + i * VD_LANES), vd_set(origin[i / 2]));
      vd code = encode_axis(power, coder, i % 2, gaps);
      bytes[i % 2] = vd_or(bytes[i % 2], vd_shift_left(code, (int)(32 + i / 2 * 8)));
    }
  vi_store(word, vi_load_high_words((const int64_t *)bytes));
}

// The origin is zero and the gain a power of two, so the product and the difference are exact.
OUTLINE BlockValues add_misses(BlockValues misses, const double *axes, size_t count, vd gain,
                               vd top) {
  const vd integer_base = vd_set(0x1p52);
  for (size_t axis = 0; axis < count; axis++) {
    UNROLL
    for (int half = 0; half < 2; half++) {
      vd scaled = vd_mul(vd_load(axes + axis * BLOCK + half * VD_LANES), gain);
      vd code = vd_sub(vd_add(vd_min(vd_abs(scaled), top), integer_base), integer_base);
      misses.half[half] = vd_or(misses.half[half], vd_sub(scaled, code));
    }
  }
  return misses;
}

INLINE void add_reaches(Power power, Coder *coder, const double *axes, const double *centre,
                        size_t count) {
  BlockValues sums;
  measure_block((Form){power, count, false}, NULL, axes, FLOAT64, centre, 1, &sums);
  for (int half = 0; half < 2; half++)
    coder->reaches.half[half] = vd_add(coder->reaches.half[half], sums.half[half]);
}

// The sums that are not stored cost nothing.
INLINE void encode(Power power, bool queries, const Encoding *encoding, size_t start, size_t points,
                   int32_t *words, BlockSums *sums) {
  const Codes *codes = encoding->codes;
  const Cell *cell = &codes->cells[encoding->cell];
  size_t dims = codes->source.points.dims, step = cell->rotated ? dims : AXES_AT_ONCE;
  const double *origin = codes->origins + encoding->cell * dims;
  const double *centre = codes->centres + encoding->cell * dims;
  const BlockValues zero = {{vd_set(0), vd_set(0)}};
  Coder coder = {.gain = vd_set(cell->gain),
                 .top = vd_set(top_code(&codes->whole)),
                 .twice_pivot = vd_set(2 * codes->whole.tile->pivot),
                 .errors = zero,
                 .twice_biases = zero,
                 .clamped = zero,
                 .reaches = zero,
                 .misses = zero};
  double *axes = encoding->block;
  Gathered rows[2];
  gather_halves(rows, encoding->source, encoding->order, start, points);
  vi_store(words + (codes->whole.words - 1) * BLOCK, vi_set(0));
  for (size_t first = 0; first < dims; first += step) {
    size_t count = LESSER(dims - first, step), i = 0;
    for (int half = 0; half < 2; half++)
      gather_axes(&rows[half], first, first + count, axes + half * VD_LANES);
    if (!queries && codes->cell_count > 1)
      add_reaches(power, &coder, axes, centre + first, count);
    if (cell->exact)
      coder.misses = add_misses(coder.misses, axes, count, coder.gain, coder.top);
    if (cell->rotated)
      rotate_block(codes, encoding->cell, axes);
    for (; i + 4 <= count; i += 4, words += BLOCK)
      encode_word(power, &coder, axes + i * BLOCK, origin + first + i, 4, words);
    if (i < count)
      encode_word(power, &coder, axes + i * BLOCK, origin + first + i, count - i, words);
  }
  for (int half = 0; half < 2; half++) {
    vd errors = power == SQUARE ? vd_sqrt(coder.errors.half[half]) : coder.errors.half[half];
    vd_store(sums->errors + half * VD_LANES, vd_add(errors, vd_set(UNSEEN_ERROR * (double)dims)));
    vd_store(sums->misses + half * VD_LANES, coder.misses.half[half]);
    if (queries) {
      vd_store(sums->clamped + half * VD_LANES, coder.clamped.half[half]);
    } else {
      vd_store(sums->twice_biases + half * VD_LANES, coder.twice_biases.half[half]);
      vd_store(sums->reaches + half * VD_LANES, coder.reaches.half[half]);
    }
  }
}

INLINE double most_of(const double *values) {
  return vd_most(vd_max(vd_load(values), vd_load(values + VD_LANES)));
}

BlockExtremes encode_points(const Encoding *encoding, size_t start, size_t count, int32_t *words,
                            int32_t *biases, uint8_t *odd_biases) {
  BlockSums sums;
  if (encoding->codes->whole.power == SQUARE)
    encode(SQUARE, false, encoding, start, count, words, &sums);
  else
    encode(ABSOLUTE, false, encoding, start, count, words, &sums);
  bool exact = true;
  for (int lane = 0; lane < BLOCK; lane++)
    biases[lane] = (int32_t)sums.twice_biases[lane] >> 1;
  for (int lane = 0; odd_biases && lane < BLOCK; lane++) {
    odd_biases[lane] = (int32_t)sums.twice_biases[lane] & 1;
    exact &= sums.misses[lane] == 0;
  }
  return (BlockExtremes){most_of(sums.errors), most_of(sums.reaches), exact};
}

void encode_queries(const Encoding *encoding, size_t start, size_t count, int32_t *words,
                    BlockSums *sums) {
  if (encoding->codes->whole.power == SQUARE)
    encode(SQUARE, true, encoding, start, count, words, sums);
  else
    encode(ABSOLUTE, true, encoding, start, count, words, sums);
}

int32_t query_from_codes(const Coded *coded, size_t position, int32_t *query) {
  const int32_t *lane = words_at(coded, position);
  size_t words = coded->words;
  for (size_t word = 0; word < query_stride(words); word += VI_LANES)
    vi_store(query + word, vi_set(0));
  for (size_t word = 0; word < words; word++)
    query[word] = lane[word * BLOCK];
  return write_query(coded->tile, coded->power, (uint8_t *)query, 4 * words, (uint8_t *)query);
}

void set_biases(const Coded *coded, size_t start, size_t stop) {
  int32_t twice_pivot = 2 * coded->tile->pivot;
  for (size_t position = start; position < stop; position += BLOCK) {
    const int32_t *words = words_at(coded, position);
    int32_t sums[BLOCK] = {0};
    for (size_t word = 0; word < coded->words; word++) {
      KEEP_ROLLED
      for (size_t lane = 0; lane < BLOCK; lane++)
        for (int shift = 0; shift < 32; shift += 8) {
          int32_t code = words[word * BLOCK + lane] >> shift & 255;
          sums[lane] += code * (code - twice_pivot);
        }
    }
    for (size_t lane = 0; lane < BLOCK; lane++)
      coded->biases[position + lane] = sums[lane] >> 1;
  }
}

bool TARGETED(encode_blocks)(const Codes *codes, BlockExtremes *extremes, size_t start,
                             size_t stop) {
  Encoding encoding = {.codes = codes, .source = &codes->source, .order = codes->order};
  Arena arena = {0};
  FILL_ARENA(arena,
             encoding.block = take(&arena, BLOCK * codes->source.points.dims * sizeof(double)));
  if (!arena.memory)
    return false;
  for (size_t position = start * BLOCK; position < stop * BLOCK; position += BLOCK) {
    while (encoding.cell + 1 < codes->cell_count &&
           codes->cells[encoding.cell + 1].start <= position)
      encoding.cell++;
    // A block that only pads its cell repeats the cell's last point.
    size_t end = codes->cells[encoding.cell].stop, first = LESSER(position, end - 1);
    extremes[position / BLOCK] = encode_points(
        &encoding, first, end - first, codes->whole.codes + position * codes->whole.words,
        codes->whole.biases + position, codes->cells->exact ? codes->odd_biases + position : NULL);
  }
  free(arena.memory);
  return true;
}
