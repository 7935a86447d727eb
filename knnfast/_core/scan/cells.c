// Dividing points among cells, for data whose neighbours are much closer than its extent: tight
// clusters, or a dominant axis. Seeds are picked as by k-means++ (Arthur and Vassilvitskii, 2007).
#include "scan/seeds.h"

INLINE int64_t weight_of(Power power, int32_t sum) {
  int64_t at_least = GREATER(sum, 0);
  return power == SQUARE ? at_least : at_least * at_least;
}

static int64_t total_weight(Power power, const int32_t *sums, size_t count) {
  int64_t total = 0;
  for (size_t i = 0; i < count; i++)
    total += weight_of(power, sums[i]);
  return total;
}

// The point at which the weights, added up in turn, pass `goal`.
static size_t point_at_weight(Power power, const int32_t *sums, size_t count, int64_t goal) {
  enum { STRIDE = 4 * BLOCK };
  size_t point = 0;
  for (; point + STRIDE < count; point += STRIDE) {
    int64_t some = total_weight(power, sums + point, STRIDE);
    if (some > goal)
      break;
    goal -= some;
  }
  while (point + 1 < count && (goal -= weight_of(power, sums[point])) >= 0)
    point++;
  return point;
}

bool TARGETED(pick_seeds)(const Codes *sample, size_t count, int32_t *rows, double *spreads) {
  size_t size = sample->source.points.count, padded = round_up(size, CELL_STEP);
  Seeds seeds;
  int32_t *nearest, labels[STRIPE] = {0};
  Arena arena = {0};
  FILL_ARENA(arena, {
    seeds = take_seeds(&sample->whole, count, &arena);
    nearest = take(&arena, padded * sizeof *nearest);
  });
  if (!arena.memory)
    return false;
  for (size_t i = 0; i < padded; i++)
    nearest[i] = INT32_MAX;
  for (size_t seed = 0, row = size / 2; seed < count; seed++) {
    rows[seed] = (int32_t)row;
    set_seed(&seeds, seed, &sample->whole, row);
    for (size_t start = 0; start < size; start += STRIPE) {
      aim_at_stripe(&seeds.work, &sample->whole, start, LESSER(size - start, STRIPE));
      approach(&seeds, seed, 1, nearest + start, labels);
    }
    spreads[seed] = (double)total_weight(sample->whole.power, nearest, size);
    double chance = (double)((seed + 1) * 0x9e37 & 0xffff) / 0x10000;
    row = point_at_weight(sample->whole.power, nearest, size, (int64_t)(chance * spreads[seed]));
  }
  free(arena.memory);
  return true;
}

bool TARGETED(label_rows)(const Codes *sample, const int32_t *rows, size_t count,
                          const Source *data, uint8_t *labels, size_t start, size_t stop) {
  Seeds seeds;
  Encoding encoding = {.codes = sample, .source = data};
  Coded stripe;
  int32_t found[STRIPE];
  Arena arena = {0};
  FILL_ARENA(arena, {
    seeds = take_seeds(&sample->whole, count, &arena);
    encoding.block = take(&arena, BLOCK * data->points.dims * sizeof(double));
    stripe = take_coded(sample->whole, STRIPE, &arena);
  });
  if (!arena.memory)
    return false;
  for (size_t seed = 0; seed < count; seed++)
    set_seed(&seeds, seed, &sample->whole, (size_t)rows[seed]);
  for (; start < stop; start += STRIPE) {
    size_t size = LESSER(stop - start, STRIPE);
    for (size_t at = 0; at < round_up(size, CELL_STEP); at += BLOCK) {
      size_t first = LESSER(at, size - 1);
      encode_points(&encoding, start + first, size - first, words_at(&stripe, at),
                    stripe.biases + at, NULL);
    }
    aim_at_stripe(&seeds.work, &stripe, 0, size);
    label_stripe(&seeds, found);
    for (size_t i = 0; i < size; i++)
      labels[start + i] = (uint8_t)found[i];
  }
  free(arena.memory);
  return true;
}
