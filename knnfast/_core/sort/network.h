// Batcher's bitonic sorting network on words, in the form where every comparison points the same
// way. Absent vectors then act as infinities, and any number of vectors can be sorted.
#pragma once

#include "platform/simd/simd.h"

// Compares each lane with lane ^ flip, and leaves the larger word in the higher lane.
INLINE vi exchange(vi words, int flip) {
  vi partners = vi_swap(words, flip);
  return vi_blend(lanes_with_bit(flip), vi_min(words, partners), vi_max(words, partners));
}

INLINE vi sort_bitonic_lanes(vi words) {
  return exchange(exchange(exchange(exchange(words, 8), 4), 2), 1);
}

INLINE vi sort_lanes(vi words) {
  words = exchange(words, 1);
  words = exchange(exchange(words, 3), 1);
  words = exchange(exchange(exchange(words, 7), 2), 1);
  return exchange(exchange(exchange(exchange(words, 15), 4), 2), 1);
}

// The same network on a vector of doubles.
INLINE vd exchange_keys(vd keys, int flip) {
  vd partners = vd_swap(keys, flip);
  Lanes higher = lanes_with_bit(flip) & ALL_VD_LANES;
  return vd_blend(higher, vd_min(keys, partners), vd_max(keys, partners));
}

INLINE vd sort_keys(vd keys) {
  keys = exchange_keys(exchange_keys(exchange_keys(keys, 1), 3), 1);
  return exchange_keys(exchange_keys(exchange_keys(keys, 7), 2), 1);
}

// Compares two vectors in memory, with the second one's lanes swapped by `flip`.
INLINE void exchange_vectors(int32_t *lower, int32_t *higher, int flip) {
  vi a = vi_load(lower), b = vi_swap(vi_load(higher), flip);
  vi_store(lower, vi_min(a, b));
  vi_store(higher, vi_swap(vi_max(a, b), flip));
}

INLINE void sort_vectors(const int32_t *words, size_t count, size_t vectors, int32_t *sorted) {
  size_t end = vectors * VI_LANES;
  for (size_t i = 0; i < end; i += VI_LANES) {
    Lanes present = first_lanes(count - i);
    vi_store(sorted + i, sort_lanes(vi_blend(present, vi_set(INT32_MAX), vi_load(words + i))));
  }
  for (size_t run = VI_LANES; run < end; run *= 2) {
    // `(i + VI_LANES) | step` is the next vector whose position has the bit `step`.
    for (size_t i = run; i < end; i = (i + VI_LANES) | run)
      exchange_vectors(sorted + (i ^ (2 * run - VI_LANES)), sorted + i, VI_LANES - 1);
    for (size_t step = run / 2; step >= VI_LANES; step /= 2)
      for (size_t i = step; i < end; i = (i + VI_LANES) | step)
        exchange_vectors(sorted + i - step, sorted + i, 0);
    for (size_t i = 0; i < end; i += VI_LANES)
      vi_store(sorted + i, sort_bitonic_lanes(vi_load(sorted + i)));
  }
}

// Fills the last vector of `sorted` with INT32_MAX. `sorted` may be `words`.
OUTLINE void sort_words(const int32_t *words, size_t count, int32_t *sorted) {
  size_t vectors = (count + VI_LANES - 1) / VI_LANES;
  if (vectors == 1) // constant sizes unroll
    sort_vectors(words, count, 1, sorted);
  else if (vectors == 2)
    sort_vectors(words, count, 2, sorted);
  else if (vectors == 4)
    sort_vectors(words, count, 4, sorted);
  else
    sort_vectors(words, count, vectors, sorted);
}
