// The two halves of a full adder, for each of a vector's 512 bits.
#pragma once

#include "platform/simd/simd.h"

#if defined(TARGET_avx512)
INLINE pi pi_parity(pi a, pi b, pi c) { return _mm512_ternarylogic_epi32(a, b, c, 0x96); }
INLINE pi pi_majority(pi a, pi b, pi c) { return _mm512_ternarylogic_epi32(a, b, c, 0xe8); }

// The majority of the three whose parity is `sum`. It may overwrite an operand that is done with.
INLINE pi pi_carry(pi a, pi b, pi sum) { return _mm512_ternarylogic_epi32(a, b, sum, 0xd4); }
#else
INLINE pi pi_parity(pi a, pi b, pi c) { return pi_xor(a, pi_xor(b, c)); }
INLINE pi pi_majority(pi a, pi b, pi c) { return pi_or(pi_and(a, b), pi_and(pi_xor(a, b), c)); }

INLINE pi pi_carry(pi a, pi b, pi sum) { return pi_xor(pi_or(a, b), pi_and(pi_xor(a, b), sum)); }
#endif

// clang-format off
BY_PARTS(vi, vi_parity, (vi a, vi b, vi c), pi_parity(a.part[i], b.part[i], c.part[i]))
BY_PARTS(vi, vi_majority, (vi a, vi b, vi c), pi_majority(a.part[i], b.part[i], c.part[i]))
BY_PARTS(vi, vi_carry, (vi a, vi b, vi sum), pi_carry(a.part[i], b.part[i], sum.part[i]))
// clang-format on

// Adds a and b to a digit, and returns the carry.
INLINE vi vi_add_to_digit(vi *digit, vi a, vi b) {
  *digit = vi_parity(*digit, a, b);
  return vi_carry(a, b, *digit);
}

// The lanes that are not zero.
INLINE Lanes vi_nonzero(vi a) { return vi_lt(vi_set(INT32_MIN), vi_xor(a, vi_set(INT32_MIN))); }
