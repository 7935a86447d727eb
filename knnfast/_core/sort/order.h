// Sorting and selection, for the tree's builder, the collectors and select_k.
//
// The work is done on 32-bit *words*, 16 to a vector. Every array here must be readable, and every
// array of words writable, for a whole vector past its end.
#pragma once

#include "platform/simd/simd.h"

#define count_at_most TARGETED(count_at_most)
#define select_word TARGETED(select_word)
#define sort_pairs TARGETED(sort_pairs)

size_t count_at_most(const int32_t *words, size_t count, int32_t limit);

// The word that sorting would put at `rank`, in linear time whatever the words. `scratch` holds
// `count` words and is not written past them. It may be `words`.
int32_t select_word(const int32_t *words, size_t count, size_t rank, int32_t *scratch);

// Sixteen keys, each as two signed words. The low word counts only in *wide* keys.
typedef struct {
  vi high, low;
} Keys;

// The lanes that sort before `own`, where the `earlier` ones win ties. Their count is its rank,
// which for a few keys is quicker than a sort and takes no branch.
INLINE Lanes lanes_before(bool wide, Keys keys, Keys own, Lanes earlier) {
  if (wide)
    earlier = vi_lt(keys.low, own.low) | (earlier & vi_le(keys.low, own.low));
  return vi_lt(keys.high, own.high) | (earlier & vi_le(keys.high, own.high));
}

// Doubles that are not negative are in the same order as their bits, and so serve as keys.
typedef struct {
  int64_t *keys;
  int32_t *rows;
} Pairs;

INLINE void copy_pairs(Pairs to, Pairs from, size_t count) {
  memcpy(to.keys, from.keys, count * sizeof *to.keys);
  memcpy(to.rows, from.rows, count * sizeof *to.rows);
}

// Sorts by key, and equal keys by row. No two pairs are equal. `spare` holds `count` pairs and is
// not touched past them; `words` holds `count` words.
void sort_pairs(Pairs pairs, size_t count, Pairs spare, int32_t *words);
