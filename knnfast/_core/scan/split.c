#include "scan/split.h"

#include "metric/blocks.h"

#define LARGEST_SQUARE 0x1p700
// Rounding adds at most 256 to the length of 2^18 numbers, so that a product still fits 31 bits.
#define LONGEST_SHORTS 46000

enum { MOST_A_STEP = BYTES * WORDS_A_STEP };

REDUCTION(vd, pd, double, total, add)
REDUCTION(vi, pi, int32_t, total, add)

// The mean of a few rows, if they are nearer to that than to zero by enough to matter. The centre
// of directions is zero, so that their rows need only be given a length of 1.
void choose_centre(Splitter *splitter, const Source *data) {
  enum { SAMPLE = 8 };
  const Points *points = &data->points;
  size_t dims = points->dims, bytes = splitter->packing * splitter->words * sizeof(double);
  double *centre = splitter->centre, squares = 0, square = 0;
  memset(centre, 0, bytes);
  for (size_t axis = 0; axis < dims && !data->directions; axis++) {
    for (size_t i = 0; i < SAMPLE; i++) {
      double value =
          value_at(points->values, points->dtype, i * points->count / SAMPLE * dims + axis);
      centre[axis] += value / SAMPLE;
      squares += value * value / SAMPLE;
    }
    square += centre[axis] * centre[axis];
  }
  if (!(splitter->centred = square > squares / 2))
    memset(centre, 0, bytes);
}

// A row, whose last step is read from a copy that is padded with zeros.
typedef struct {
  const char *values;
  const double *centre;
  size_t centre_mask; // zero if the centre is, which then stays in the cache
  size_t whole;       // the axes that are in whole steps
  double tail[MOST_A_STEP];
} Row;

INLINE vd gaps_at(const Row *row, Dtype dtype, size_t step, size_t at) {
  if (step == row->whole)
    return vd_load(row->tail + at);
  return vd_sub(values_at(row->values, dtype, step + at),
                vd_load(row->centre + (step & row->centre_mask) + at));
}

INLINE double measure_row(const Row *row, Dtype dtype, size_t axes, size_t a_step, double *most) {
  vd squares[2] = {vd_set(0), vd_set(0)}, largest[2] = {vd_set(0), vd_set(0)};
  for (size_t step = 0; step < axes; step += a_step) {
    UNROLL
    for (size_t i = 0; i < a_step / VD_LANES; i++) {
      vd gaps = gaps_at(row, dtype, step, i * VD_LANES), square = vd_mul(gaps, gaps);
      squares[i % 2] = vd_add(squares[i % 2], square);
      largest[i % 2] = vd_max(largest[i % 2], square);
    }
  }
  *most = sqrt(vd_most(vd_max(largest[0], largest[1])));
  return vd_total(vd_add(squares[0], squares[1]));
}

INLINE void round_row(const Row *row, Dtype dtype, Packing packing, size_t axes, double scale,
                      int shift, int32_t *words, Split *split) {
  const vd integer_base = vd_set(0x1.8p52 + shift);
  const int bits = 32 / packing;
  vd errors[2] = {vd_set(0), vd_set(0)};
  vi totals = vi_set(0);
  for (size_t step = 0; step < axes; step += packing * VI_LANES, words += VI_LANES) {
    vi packed = vi_set(0);
    UNROLL
    for (int place = 0; place < (int)packing; place++) {
      vd biased[2];
      UNROLL
      for (int half = 0; half < 2; half++) {
        vd gaps = gaps_at(row, dtype, step, (size_t)(2 * place + half) * VD_LANES);
        vd scaled = vd_mul(gaps, vd_set(scale));
        biased[half] = vd_add(scaled, integer_base);
        vd error = vd_sub(scaled, vd_sub(biased[half], integer_base));
        errors[half] = vd_add(errors[half], vd_mul(error, error));
      }
      vi numbers = vi_load_low_words((const int64_t *)biased);
      totals = packing == BYTES ? vi_add(totals, numbers) : totals;
      packed = vi_or(vi_shift_right(packed, bits), vi_shift_left(numbers, 32 - bits));
    }
    vi_store(words, packed);
  }
  split->error = sqrt(vd_total(vd_add(errors[0], errors[1]))) * split->step;
  split->total = vi_total(totals) - shift * (int32_t)axes;
}

INLINE Split split_as(const Splitter *splitter, const Source *source, Dtype dtype, Packing packing,
                      size_t number, int shift, int32_t *words) {
  size_t dims = source->points.dims, a_step = packing * VI_LANES, axes = packing * splitter->words;
  Row row;
  row.values = (const char *)source->points.values + number * dims * dtype_size(dtype);
  row.centre = splitter->centre;
  row.centre_mask = splitter->centred ? SIZE_MAX : 0;
  row.whole = dims - dims % a_step;
  memset(row.tail, 0, a_step * sizeof *row.tail);
  for (size_t axis = row.whole; axis < dims; axis++)
    row.tail[axis - row.whole] = value_at(row.values, dtype, axis) - row.centre[axis];

  double most, square = measure_row(&row, dtype, axes, a_step, &most);
  if (!(square >= LEAST_SQUARE && square <= LARGEST_SQUARE)) {
    memset(words, shift, splitter->words * sizeof *words);
    return (Split){.square = square < LEAST_SQUARE && !source->directions ? 0 : -INFINITY};
  }
  double length = sqrt(square), scale = LESSER(splitter->highest / most, LONGEST_SHORTS / length);
  double unit = source->directions ? 1 / length : 1;
  Split split = {.square = square * unit * unit, .length = length * unit, .step = unit / scale};
  round_row(&row, dtype, packing, axes, scale, shift, words, &split);
  return split;
}

Split split_row(const Splitter *splitter, const Source *source, size_t row, int shift,
                int32_t *words) {
  Split split;
  WITH_DTYPE(source->points.dtype, dtype,
             split = splitter->packing == BYTES
                         ? split_as(splitter, source, dtype, BYTES, row, shift, words)
                         : split_as(splitter, source, dtype, SHORTS, row, 0, words));
  return split;
}
