// Numbers of any type as keys, 16 at a time.
//
// A key is held as two signed words. Only values of 8 bytes are *wide*: the others have no use for
// the low word, and a constant `wide` drops the work on it.
#pragma once

#include "sort/order.h"
#include "select_k/top_k.h"

typedef struct {
  int32_t *high, *low;
} KeyArray;

// What a kernel is specialised on.
typedef struct {
  size_t size;
  bool floating;
} Format;

// Runs `call` with `format` a constant.
#define WITH_FORMAT(lines, format, call)                                                           \
  switch ((lines)->size + ((lines)->kind == FLOATING)) {                                           \
    FORMAT_CASE(1, false, format, call)                                                            \
    FORMAT_CASE(2, false, format, call)                                                            \
    FORMAT_CASE(2, true, format, call)                                                             \
    FORMAT_CASE(4, false, format, call)                                                            \
    FORMAT_CASE(4, true, format, call)                                                             \
    FORMAT_CASE(8, false, format, call)                                                            \
    FORMAT_CASE(8, true, format, call)                                                             \
  }

#define FORMAT_CASE(size, floating, format, call)                                                  \
  case size + floating: {                                                                          \
    const Format format = {size, floating};                                                        \
    call;                                                                                          \
    break;                                                                                         \
  }

INLINE bool is_wide(Format format) { return format.size == 8; }

// The bits of a high word to flip for the order that is asked for.
INLINE int32_t flips_for(const Lines *lines) {
  if (lines->kind == FLOATING)
    return lines->largest ? INT32_MIN : 0;
  return (lines->largest ? -1 : 0) ^ (lines->kind == UNSIGNED ? INT32_MIN : 0);
}

INLINE Keys integer_keys(vi high, vi low, int32_t flips) {
  return (Keys){vi_xor(high, vi_set(flips)),
                vi_xor(low, vi_set(flips & 1 ? INT32_MAX : INT32_MIN))};
}

// The bits of a magnitude are in its order, and are inverted below zero. Both zeros get one key,
// and every NaN gets the last.
INLINE Keys floating_keys(Format format, vi high, vi low, int32_t flips) {
  int32_t infinity = format.size == 8 ? 0x7ff00000 : format.size == 4 ? 0x7f800000 : 0x7c000000;
  vi zero = vi_set(0), top = vi_set(INT32_MIN), magnitude = vi_and(high, vi_set(INT32_MAX));
  vi sticky = magnitude; // odd if the low word has any bit
  if (is_wide(format))
    sticky = vi_or(magnitude, vi_shift_right(vi_or(low, vi_sub(zero, low)), 31));
  vi negative = vi_signs(vi_and(vi_xor(high, vi_set(flips)), vi_sub(zero, sticky)));
  vi nan = vi_signs(vi_sub(vi_set(infinity), sticky));
  return (Keys){vi_max(vi_xor(magnitude, negative), vi_xor(nan, top)),
                vi_xor(vi_or(vi_xor(low, negative), nan), top)};
}

// Narrow values go to the top of the high word.
INLINE Keys keys_of(Format format, const void *values, int32_t flips) {
  vi high = format.size == 8   ? vi_load_high_words(values)
            : format.size == 4 ? vi_load(values)
            : format.size == 2 ? vi_shift_left(vi_load_u16(values), 16)
                               : vi_shift_left(vi_load_u8(values), 24);
  vi low = is_wide(format) ? vi_load_low_words(values) : vi_set(0);
  return format.floating ? floating_keys(format, high, low, flips) : integer_keys(high, low, flips);
}

INLINE int64_t key_from(int32_t high, int32_t low) {
  return (int64_t)((uint64_t)high << 32 | ((uint32_t)low ^ 1u << 31));
}

INLINE int64_t key_at(bool wide, KeyArray keys, size_t i) {
  return key_from(keys.high[i], wide ? keys.low[i] : INT32_MIN);
}

INLINE Keys keys_set(int64_t key) {
  return (Keys){vi_set((int32_t)(key >> 32)), vi_set((int32_t)((uint32_t)key ^ 1u << 31))};
}

INLINE Keys keys_load(bool wide, KeyArray keys, size_t i) {
  return (Keys){vi_load(keys.high + i), wide ? vi_load(keys.low + i) : vi_set(0)};
}

INLINE void keys_store(bool wide, KeyArray to, size_t i, Keys keys) {
  vi_store(to.high + i, keys.high);
  if (wide)
    vi_store(to.low + i, keys.low);
}

INLINE Keys keys_blend(Lanes chosen, Keys a, Keys b) {
  return (Keys){vi_blend(chosen, a.high, b.high), vi_blend(chosen, a.low, b.low)};
}

INLINE Lanes keys_lt(bool wide, Keys a, Keys b) {
  Lanes less = vi_lt(a.high, b.high);
  return wide ? less | (vi_lt(a.low, b.low) & ~vi_lt(b.high, a.high)) : less;
}

INLINE Lanes keys_le(bool wide, Keys a, Keys b) { return keys_lt(wide, b, a) ^ ALL_VI_LANES; }

// Each side's low word counts only where its high word is not the greater.
INLINE Keys keys_min(bool wide, Keys a, Keys b) {
  Keys least = {vi_min(a.high, b.high), a.low};
  if (wide)
    least.low = vi_blend(vi_lt(a.high, b.high),
                         vi_blend(vi_lt(b.high, a.high), vi_min(a.low, b.low), b.low), a.low);
  return least;
}

// The key that sorting would put at `rank`. `scratch` holds `count` words and a vector.
INLINE int64_t select_key(bool wide, KeyArray keys, size_t count, size_t rank, int32_t *scratch) {
  int32_t high = select_word(keys.high, count, rank, scratch);
  if (!wide)
    return key_from(high, INT32_MIN);
  size_t tied = 0;
  for (size_t i = 0; i < count; i += VI_LANES) {
    vi words = vi_load(keys.high + i);
    Lanes present = first_lanes(count - i), below = vi_lt(words, vi_set(high)) & present;
    Lanes equal = vi_le(words, vi_set(high)) & present & ~below;
    vi_store_chosen(scratch + tied, vi_load(keys.low + i), equal);
    tied += count_bits(equal);
    rank -= count_bits(below);
  }
  return key_from(high, tied == 1 ? scratch[0] : select_word(scratch, tied, rank, scratch));
}
