#include "codes_encode.h"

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

typedef struct {
  BlockValues errors, twice_biases, clamped;
} Totals;

// Returns the codes in the lowest bits of each lane.
INLINE vd encode_axis(Power power, vd scaled, vd top, vd twice_pivot, Totals *totals, int half) {
  const vd integer_base = vd_set(0x1p52);
  vd framed = vd_min(vd_max(scaled, vd_set(0)), top);
  vd biased = vd_add(framed, integer_base), code = vd_sub(biased, integer_base);
  vd error = vd_sub(framed, code), beyond = vd_abs(vd_sub(scaled, framed));
  vd *errors = &totals->errors.half[half], *biases = &totals->twice_biases.half[half];
  vd *clamped = &totals->clamped.half[half];
  *errors = vd_add(*errors, power == SQUARE ? vd_mul(error, error) : vd_abs(error));
  *biases = vd_add(*biases, power == SQUARE ? vd_mul(code, vd_sub(code, twice_pivot)) : code);
  *clamped = vd_add(*clamped, power == SQUARE ? vd_mul(beyond, vd_add(beyond, top)) : beyond);
  return biased;
}

// The totals that a caller does not use cost it nothing.
INLINE Totals encode(Power power, const Codes *codes, size_t cell, double *block, int32_t *words) {
  if (codes->cells[cell].rotated)
    rotate_block(codes, cell, block);
  size_t dims = codes->source.points.dims;
  const double *origin = codes->origins + cell * dims;
  vd gain = vd_set(codes->cells[cell].gain), top = vd_set(top_code(codes));
  vd twice_pivot = vd_set(2 * codes->tile->pivot), zero = vd_set(0);
  Totals totals = {{{zero, zero}}, {{zero, zero}}, {{zero, zero}}};
  for (size_t word = 0, count = codes->words; word < count; word++) {
    vd bytes[2] = {zero, zero};
    UNROLL
    for (int i = 0; i < 8; i++) {
      size_t axis = 4 * word + i / 2;
      if (axis >= dims)
        break;
      vd gaps = vd_sub(vd_load(block + axis * BLOCK + i % 2 * VD_LANES), vd_set(origin[axis]));
      vd code = encode_axis(power, vd_mul(gaps, gain), top, twice_pivot, &totals, i % 2);
      bytes[i % 2] = vd_or(bytes[i % 2], vd_shift_left(code, 32 + i / 2 * 8));
    }
    double lanes[BLOCK];
    vd_store(lanes, bytes[0]);
    vd_store(lanes + VD_LANES, bytes[1]);
    vi_store(words + word * BLOCK, vi_load_high_words((const int64_t *)lanes));
  }
  for (int half = 0; half < 2; half++) {
    vd *errors = &totals.errors.half[half];
    *errors =
        vd_add(power == SQUARE ? vd_sqrt(*errors) : *errors, vd_set(UNSEEN_ERROR * (double)dims));
  }
  return totals;
}

INLINE void store_block_values(double *to, BlockValues values) {
  vd_store(to, values.half[0]);
  vd_store(to + VD_LANES, values.half[1]);
}

INLINE double most_of(BlockValues values) {
  return vd_most(vd_max(values.half[0], values.half[1]));
}

double encode_points(const Codes *codes, size_t cell, double *block, int32_t *words,
                     int32_t *biases) {
  Totals totals = codes->power == SQUARE ? encode(SQUARE, codes, cell, block, words)
                                         : encode(ABSOLUTE, codes, cell, block, words);
  double twice[BLOCK];
  store_block_values(twice, totals.twice_biases);
  for (int lane = 0; lane < BLOCK; lane++)
    biases[lane] = (int32_t)twice[lane] >> 1;
  return most_of(totals.errors);
}

void encode_queries(const Codes *codes, size_t cell, double *block, int32_t *words,
                    Losses *losses) {
  Totals totals = codes->power == SQUARE ? encode(SQUARE, codes, cell, block, words)
                                         : encode(ABSOLUTE, codes, cell, block, words);
  store_block_values(losses->errors, totals.errors);
  store_block_values(losses->clamped, totals.clamped);
}

int32_t query_from_codes(const Codes *codes, const int32_t *lane, int32_t *query) {
  size_t words = codes->words;
  for (size_t word = 0; word < query_stride(codes); word += VI_LANES)
    vi_store(query + word, vi_set(0));
  for (size_t word = 0; word < words; word++)
    query[word] = lane[word * BLOCK];
  uint8_t *bytes = (uint8_t *)query, pivot = (uint8_t)codes->tile->pivot;
  int32_t offset = 0;
  if (codes->power == ABSOLUTE)
    for (size_t i = 0; i < 4 * words; i++)
      offset -= bytes[i];
  else
    for (size_t i = 0; i < 4 * words; i++) {
      offset += bytes[i] * bytes[i];
      bytes[i] = (uint8_t)(pivot - bytes[i]);
    }
  return offset;
}

bool TARGETED(encode_blocks)(const Codes *codes, BlockExtremes *extremes, size_t start,
                             size_t stop) {
  size_t dims = codes->source.points.dims, cell = 0;
  double *block;
  Arena arena = {0};
  FILL_ARENA(arena, block = take(&arena, BLOCK * dims * sizeof *block));
  if (!arena.memory)
    return false;
  for (size_t position = start * BLOCK; position < stop * BLOCK; position += BLOCK) {
    while (cell + 1 < codes->cell_count && codes->cells[cell + 1].start <= position)
      cell++;
    // A block that only pads its cell repeats the cell's last point.
    size_t end = codes->cells[cell].stop, first = LESSER(position, end - 1);
    gather_block(&codes->source, codes->order, first, end - first, block);
    BlockValues sums = {{vd_set(0), vd_set(0)}};
    if (codes->cell_count > 1)
      measure_block((Form){codes->power == SQUARE ? SQUARE : ABSOLUTE, dims, false}, NULL, block,
                    FLOAT64, codes->centres + cell * dims, 1, &sums);
    extremes[position / BLOCK].reach = most_of(sums);
    extremes[position / BLOCK].error = encode_points(
        codes, cell, block, codes->codes + position * codes->words, codes->biases + position);
  }
  free(arena.memory);
  return true;
}
