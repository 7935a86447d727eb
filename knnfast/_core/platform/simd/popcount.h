// Counting the set bits of each lane: the part of the bit tile that differs between instruction
// sets.
//
//   pi_tally  adds a register's bits to a tally, which has room for WORDS_A_TALLY registers
//   pi_total  the count that a tally holds for each lane
//   pi_mul    the products of the lanes, which must not overflow
#pragma once

#include "platform/simd/simd.h"

#if defined(TARGET_vpopcnt)
enum { WORDS_A_TALLY = 1 << 24 };

INLINE pi pi_tally(pi tally, pi bits) { return pi_add(tally, _mm512_popcnt_epi32(bits)); }
INLINE pi pi_total(pi tally) { return tally; }
#define pi_mul _mm512_mullo_epi32

#else
enum { WORDS_A_TALLY = 255 / 8 }; // each byte counts for itself

#if defined(TARGET_avx512) || defined(TARGET_avx2)
#ifdef TARGET_avx512
#define WIDE(operation) _mm512_##operation
#define EACH_QUARTER _mm512_broadcast_i32x4
#else
#define WIDE(operation) _mm256_##operation
#define EACH_QUARTER _mm256_broadcastsi128_si256
#endif
#define pi_mul WIDE(mullo_epi32)

// Looks up each half of a byte, as in Mula, Kurz and Lemire (2018).
INLINE pi pi_tally(pi tally, pi bits) {
  pi counts = EACH_QUARTER(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  pi halves = pi_set(0x0f0f0f0f);
  pi low = WIDE(shuffle_epi8)(counts, pi_and(bits, halves));
  pi high = WIDE(shuffle_epi8)(counts, pi_and(WIDE(srli_epi16)(bits, 4), halves));
  return pi_add(tally, pi_add(low, high));
}

INLINE pi pi_total(pi tally) {
  return WIDE(madd_epi16)(WIDE(maddubs_epi16)(tally, WIDE(set1_epi8)(1)), WIDE(set1_epi16)(1));
}

#elif defined(TARGET_neon)
#define pi_mul vmulq_s32

INLINE pi pi_tally(pi tally, pi bits) {
  return pi_add(tally, vreinterpretq_s32_u8(vcntq_u8(vreinterpretq_u8_s32(bits))));
}

INLINE pi pi_total(pi tally) {
  return vreinterpretq_s32_u32(vpaddlq_u16(vpaddlq_u8(vreinterpretq_u8_s32(tally))));
}

#else
INLINE pi pi_mul(pi a, pi b) { return a * b; }

INLINE pi pi_tally(pi tally, pi bits) {
  uint32_t pairs = (uint32_t)bits - ((uint32_t)bits >> 1 & 0x55555555);
  uint32_t fours = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333);
  return pi_add(tally, (pi)((fours + (fours >> 4)) & 0x0f0f0f0f));
}

INLINE pi pi_total(pi tally) {
  pi halves = (tally & 0x00ff00ff) + (pi_shift_right(tally, 8) & 0x00ff00ff);
  return (halves & 0xffff) + (halves >> 16);
}
#endif
#endif
