// Making zones: the steps of k-means (Lloyd, 1982) on codes, and the walls.
#include "scan/zones.h"

#include "scan/seeds.h"

void TARGETED(copy_coded)(const Coded *from, const int32_t *order, const Coded *to, size_t start,
                          size_t stop) {
  for (size_t position = start, words = from->words; position < stop; position++) {
    const int32_t *source = words_at(from, (size_t)order[position]);
    int32_t *copy = words_at(to, position);
    for (size_t word = 0; word < words; word++)
      copy[word * BLOCK] = source[word * BLOCK];
    to->biases[position] = from->biases[order[position]];
  }
}

// The caller frees the arena's memory.
static Seeds seeds_from(const Coded *centres, size_t count, Arena *arena) {
  Seeds seeds;
  FILL_ARENA(*arena, seeds = take_seeds(centres, count, arena));
  for (size_t seed = 0; arena->memory && seed < count; seed++)
    set_seed(&seeds, seed, centres, seed);
  return seeds;
}

bool TARGETED(label_coded)(const Coded *coded, const Coded *centres, size_t count, int32_t *labels,
                           size_t start, size_t stop) {
  Arena arena = {0};
  Seeds seeds = seeds_from(centres, count, &arena);
  if (!arena.memory)
    return false;
  for (; start < stop; start += STRIPE) {
    size_t size = LESSER(stop - start, STRIPE);
    int32_t found[STRIPE];
    aim_at_stripe(&seeds.work, coded, start, size);
    label_stripe(&seeds, found);
    memcpy(labels + start, found, size * sizeof *found);
  }
  free(arena.memory);
  return true;
}

bool TARGETED(move_centres)(const Coded *coded, const int32_t *labels, size_t size,
                            const Coded *centres, size_t count) {
  size_t axes = 4 * coded->words;
  uint32_t *sizes = calloc(count * (axes + 1), sizeof *sizes);
  if (!sizes)
    return false;
  uint32_t *sums = sizes + count;
  for (size_t position = 0; position < size; position++) {
    const uint8_t *codes = (const uint8_t *)words_at(coded, position);
    uint32_t *sum = sums + (size_t)labels[position] * axes;
    sizes[labels[position]]++;
    for (size_t axis = 0; axis < axes; axis += 4)
      for (size_t i = 0; i < 4; i++)
        sum[axis + i] += codes[axis * BLOCK + i];
  }
  for (size_t centre = 0; centre < count; centre++) {
    uint8_t *codes = (uint8_t *)words_at(centres, centre);
    for (size_t axis = 0; sizes[centre] && axis < axes; axis++)
      codes[axis / 4 * 4 * BLOCK + axis % 4] =
          (uint8_t)((sums[centre * axes + axis] + sizes[centre] / 2) / sizes[centre]);
  }
  set_biases(centres, 0, round_up(count, BLOCK));
  free(sizes);
  return true;
}

// Lowers a zone's walls to the stripe that the seeds are aimed at. A point's two code sums share
// the bit that its bias lost, so 2 g is exactly their difference.
static void lower_walls(Seeds *seeds, const Zones *zones, size_t zone) {
  const TileWork *work = &seeds->work;
  size_t size = work->blocks * BLOCK;
  int32_t own[STRIPE];
  score_seeds(seeds, zone, 1);
  memcpy(own, work->scores, size * sizeof *own);
  for (size_t first = 0; first < zones->count; first += work->count) {
    score_seeds(seeds, first, zones->count - first);
    for (size_t i = 0; i < work->count; i++) {
      vi least = vi_set(INT32_MAX);
      for (size_t at = 0; at < size; at += BLOCK)
        least = vi_min(least, vi_sub(vi_load(work->scores + i * STRIPE + at), vi_load(own + at)));
      int32_t lowest = vi_least(least) + ((seeds->offsets[first + i] - seeds->offsets[zone]) >> 1);
      int32_t *wall = &zones->walls[(first + i) * zones->count + zone];
      *wall = LESSER(*wall, lowest);
    }
  }
}

bool TARGETED(measure_walls)(const Coded *coded, const Zones *zones, size_t start, size_t stop) {
  Arena arena = {0};
  Seeds seeds = seeds_from(&zones->centres, zones->count, &arena);
  if (!arena.memory)
    return false;
  for (size_t zone = start; zone < stop; zone++)
    for (size_t at = zones->starts[zone]; at < zones->stops[zone]; at += STRIPE) {
      aim_at_stripe(&seeds.work, coded, at, LESSER(zones->stops[zone] - at, STRIPE));
      lower_walls(&seeds, zones, zone);
    }
  free(arena.memory);
  return true;
}
