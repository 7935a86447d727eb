// The one counting kernel: Harley and Seal's carry-save adders, which count the set bits of some
// slices for each of 512 rows in two operations a slice.
#pragma once

#include "bits/bits.h"
#include "platform/simd/adders.h"

// A *run* of slices is counted in registers. Its columns stay in the cache for the next query.
enum { SLICES_A_RUN = (1 << RUN_DIGITS) - SLICES_A_STEP };

// What a query counts. Mostly that is the slices of its set bits, and `entries` has their offsets.
// One that goes `by_codes` counts the columns that match. It has planes + 1 entries for each: all
// ones unless its value is a stranger, and then each bit of its code, inverted and spread.
typedef struct {
  const int32_t *entries;
  size_t length; // a multiple of SLICES_A_STEP, and not 0
  bool by_codes;
} Picks;

INLINE vi picked(bool by_codes, const Bits *bits, const int32_t *stripe, const int32_t *entries,
                 size_t pick) {
  if (!by_codes)
    return vi_load(stripe + (uint32_t)entries[pick]);
  const int32_t *slice = stripe + pick * bits->planes * bits->lanes;
  entries += pick * (bits->planes + 1);
  vi matches = vi_set(*entries++);
  for (const int32_t *end = entries + bits->planes; entries < end; slice += bits->lanes)
    matches = vi_and(matches, vi_xor(vi_load(slice), vi_set(*entries++)));
  return matches;
}

// Adds four slices to the two lowest digits, and returns the carry.
INLINE vi add_four(bool by_codes, const Bits *bits, const int32_t *stripe, const int32_t *entries,
                   size_t pick, vi *digits) {
  vi slices[4];
  UNROLL
  for (size_t i = 0; i < 4; i++)
    slices[i] = picked(by_codes, bits, stripe, entries, pick + i);
  // Three are added among themselves first, so that less waits for the lowest digit.
  vi twos = vi_add_to_digit(slices, slices[1], slices[2]);
  return vi_add_to_digit(digits + 1, twos, vi_add_to_digit(digits, slices[0], slices[3]));
}

// Counts the run of picks from `start`, and writes `before` plus those counts to `sums`, which may
// be the same. The slices of `before` are `step` words apart.
INLINE void add_run(bool by_codes, const Bits *bits, const int32_t *stripe, const Picks *picks,
                    size_t start, const int32_t *before, size_t step, vi *sums) {
  vi digits[RUN_DIGITS];
  UNROLL
  for (int i = 0; i < RUN_DIGITS; i++)
    digits[i] = vi_set(0);
  const size_t stop = LESSER(start + SLICES_A_RUN, picks->length);
  for (size_t pick = start; pick < stop; pick += SLICES_A_STEP) {
    vi eights[2];
    UNROLL
    for (size_t i = 0; i < 2; i++) {
      vi fours = add_four(by_codes, bits, stripe, picks->entries, pick + 8 * i, digits);
      vi more = add_four(by_codes, bits, stripe, picks->entries, pick + 8 * i + 4, digits);
      eights[i] = vi_add_to_digit(digits + 2, fours, more);
    }
    vi carry = vi_add_to_digit(digits + 3, eights[0], eights[1]);
    UNROLL
    for (int i = 4; i < RUN_DIGITS; i++) {
      vi next = vi_and(digits[i], carry);
      digits[i] = vi_xor(digits[i], carry);
      carry = next;
    }
  }
  vi carry = vi_set(0);
  UNROLL
  for (size_t i = 0; i < RUN_DIGITS; i++) {
    vi digit = vi_load(before + i * step);
    sums[i] = vi_parity(digits[i], digit, carry);
    carry = vi_majority(digits[i], digit, carry);
  }
  KEEP_ROLLED
  for (size_t i = RUN_DIGITS, count = bits->digits; i < count; i++) {
    vi digit = vi_load(before + i * step);
    sums[i] = vi_xor(digit, carry);
    carry = vi_and(digit, carry);
  }
}

// The bit of a number, inverted and spread over a word.
INLINE int32_t unless_bit(int64_t number, size_t digit) {
  return (int32_t)(number >> digit & 1) - 1;
}

// The counts of one block of a stripe's rows. The slices are `step` words apart.
INLINE vi counts_of_block(const int32_t *slices, size_t step, size_t digits, size_t block) {
  vi counts = vi_set(0), weight = vi_set(1);
  slices += block / 2;
  KEEP_ROLLED
  for (size_t digit = 0; digit < digits; digit++, slices += step) {
    Lanes set = (uint32_t)*slices >> block % 2 * BLOCK & ALL_VI_LANES;
    counts = vi_blend(set, counts, vi_add(counts, weight));
    weight = vi_add(weight, weight);
  }
  return counts;
}
