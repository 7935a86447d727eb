// Coding the data, as codes.h describes.
#include "formulas/codes.h"

void TARGETED(survey_rows)(const Points *data, const double *centre, double *spreads, size_t start,
                           size_t stop) {
  for (size_t row = start; row < stop; row += VD_LANES) {
    Gathered rows;
    gather(&rows, &(Source){*data, false}, NULL, row, stop - row);
    vd squares = vd_set(0), low = vd_set(INFINITY), high = vd_set(-INFINITY);
    EACH_AXIS(&rows, axis, values, {
      vd centred = vd_sub(values, vd_set(centre[axis]));
      squares = vd_add(squares, vd_mul(centred, centred));
      low = vd_min(low, centred);
      high = vd_max(high, centred);
    });
    vd_store_first(spreads + row, vd_sqrt(squares), stop - row);
    vd_store_first(spreads + data->count + row, low, stop - row);
    vd_store_first(spreads + 2 * data->count + row, high, stop - row);
  }
}

// Whole numbers as the words of a block. The low bits of a double near 2^52 hold its integer part.
INLINE void store_words(int32_t *to, BlockValues numbers) {
  double shifted[BLOCK];
  for (int half = 0; half < 2; half++)
    vd_store(shifted + half * VD_LANES, vd_add(numbers.half[half], vd_set(0x1.8p52)));
  vi_store(to, vi_load_low_words((const int64_t *)shifted));
}

INLINE vd plus_product(vd sum, vd values, double factor) {
  return vd_add(sum, vd_mul(values, vd_set(factor)));
}

// Returns the largest |f|^2 in the block.
static double encode_for_products(const FormulaCodes *codes, const Spread *stripe,
                                  const double *block, int32_t *words, int32_t *biases) {
  size_t dims = codes->data.dims;
  double step = step_of(codes->tile, stripe), gain = 1 / step;
  const BlockValues zeros = {{vd_set(0), vd_set(0)}};
  BlockValues errors = zeros, bias = zeros;
  for (size_t first = 0; first < dims; first += 4) {
    BlockValues word = zeros;
    for (size_t axis = first; axis < LESSER(first + 4, dims); axis++) {
      BlockValues values = load_axis(block, FLOAT64, axis);
      UNROLL
      for (int half = 0; half < 2; half++) {
        vd above =
            vd_sub(vd_sub(values.half[half], vd_set(codes->centre[axis])), vd_set(stripe->low));
        vd code = rounded(vd_mul(above, vd_set(gain))), error = plus_product(above, code, -step);
        errors.half[half] = vd_add(errors.half[half], vd_mul(error, error));
        word.half[half] = plus_product(word.half[half], code, 1 << 8 * (axis - first));
        bias.half[half] = plus_product(bias.half[half], code, -zero_weight(codes->tile));
      }
    }
    store_words(words + first / 4 * BLOCK, word);
  }
  store_words(biases, bias);
  return vd_most(vd_max(errors.half[0], errors.half[1]));
}

// The words of each of the three parts follow those of the part before.
static void encode_for_missing(const FormulaCodes *codes, const double *block, int32_t *words,
                               int32_t *biases) {
  const CodeTile *tile = codes->tile;
  size_t dims = codes->data.dims, words_a_part = (dims + 3) / 4;
  const BlockValues zeros = {{vd_set(0), vd_set(0)}};
  BlockValues bias = zeros;
  for (size_t first = 0; first < dims; first += 4) {
    BlockValues parts[3] = {zeros, zeros, zeros};
    for (size_t i = 2 * first; i < 2 * LESSER(first + 4, dims); i++) {
      vd values = vd_load(block + i * VD_LANES), unit = vd_set(missing_unit(tile));
      vd code = clamped_codes(codes, values, vd_set(codes->centre[i / 2]));
      vd halves = vd_mul(vd_mul(code, code), vd_set(0.5));
      vd bytes[3] = {
          vd_add(code, vd_set(mid_of(tile))),
          rounded(plus_product(vd_set(0.499), halves, 1.0 / square_unit(tile))), // up
          vd_sub(unit, vd_where_known(values, unit)),
      };
      vd *own_bias = &bias.half[i % 2];
      *own_bias = vd_add(*own_bias, halves);
      for (int part = 0; part < 3; part++) {
        vd *word = &parts[part].half[i % 2];
        *word = plus_product(*word, bytes[part], 1 << 8 * (i / 2 - first));
        *own_bias = plus_product(*own_bias, bytes[part], -zero_weight(tile));
      }
    }
    for (size_t part = 0; part < 3; part++)
      store_words(words + (part * words_a_part + first / 4) * BLOCK, parts[part]);
  }
  for (int half = 0; half < 2; half++) // so that a half is rounded down
    bias.half[half] = vd_sub(bias.half[half], vd_set(0.25));
  store_words(biases, bias);
}

Status TARGETED(encode_stripes)(const FormulaCodes *codes, size_t start, size_t stop) {
  Gauge gauge;
  if (!open_gauge(&gauge, NULL, &codes->data))
    return OUT_OF_MEMORY;
  size_t count = codes->data.count;
  for (size_t position = start * STRIPE; position < LESSER(stop * STRIPE, count);
       position += BLOCK) {
    int32_t *words = codes->codes + position * codes->words, *biases = codes->biases + position;
    load_gauge(&gauge, codes->order, position, count - position);
    if (codes->kind == NAN_EUCLIDEAN) {
      encode_for_missing(codes, gauge.block, words, biases);
    } else {
      Spread *stripe = &codes->stripes[position / STRIPE];
      double error = sqrt(encode_for_products(codes, stripe, gauge.block, words, biases));
      stripe->error = GREATER(stripe->error, error);
    }
  }
  free(gauge.memory);
  return SUCCESS;
}
