// Arithmetic on bytes, four to each lane of a register: the part of the code tile that differs
// between instruction sets. Each step takes two registers of data and two of a query.
//
//   pi_add_products  adds to each lane its eight products of a data byte and a query byte
//   pi_add_excesses  adds to each lane its eight values of max(query byte - data byte, 0)
//
// Products are exact for data bytes up to TOP_FACTOR, and query bytes that are PIVOT less such a
// byte. On x86 these are signed.
#pragma once

#include "platform/simd/simd.h"

#if defined(TARGET_vnni)
enum { TOP_FACTOR = 255, PIVOT = 127 };

INLINE pi pi_add_four_products(pi sums, pi data, pi query) {
#if defined(__GNUC__) && !defined(__clang__)
  // With the intrinsic, GCC before 14 copies every sum on every step.
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(data), "v"(query));
  return sums;
#else
  return _mm512_dpbusd_epi32(sums, data, query);
#endif
}

#define pi_excess _mm512_subs_epu8

#elif defined(TARGET_avx512) || defined(TARGET_avx2)
// Four products are added in 16 bits, so each factor gives up one bit.
enum { TOP_FACTOR = 127, PIVOT = 63 };

#ifdef TARGET_avx512
#define X86(operation) _mm512_##operation
#else
#define X86(operation) _mm256_##operation
#endif
#define pi_excess X86(subs_epu8)
#define ADDS_EIGHT_AT_ONCE

INLINE pi pi_add_products(pi sums, const pi data[2], const pi query[2]) {
  pi halves =
      X86(add_epi16)(X86(maddubs_epi16)(data[0], query[0]), X86(maddubs_epi16)(data[1], query[1]));
  return pi_add(sums, X86(madd_epi16)(halves, X86(set1_epi16)(1)));
}

#elif defined(TARGET_neon)
enum { TOP_FACTOR = 255, PIVOT = 255 };

INLINE pi pi_add_four_products(pi sums, pi data, pi query) {
  uint8x16_t a = vreinterpretq_u8_s32(data), b = vreinterpretq_u8_s32(query);
#ifdef TARGET_dot
  return vreinterpretq_s32_u32(vdotq_u32(vreinterpretq_u32_s32(sums), a, b));
#else
  uint32x4_t low = vpaddlq_u16(vmull_u8(vget_low_u8(a), vget_low_u8(b)));
  return pi_add(sums, vreinterpretq_s32_u32(vpaddq_u32(low, vpaddlq_u16(vmull_high_u8(a, b)))));
#endif
}

INLINE pi pi_excess(pi a, pi b) {
  return vreinterpretq_s32_u8(vqsubq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b)));
}

#else
enum { TOP_FACTOR = 255, PIVOT = 255 };

INLINE pi pi_add_four_products(pi sums, pi data, pi query) {
  for (int shift = 0; shift < 32; shift += 8)
    sums = pi_add(sums, (data >> shift & 255) * (query >> shift & 255));
  return sums;
}

INLINE pi pi_excess(pi a, pi b) {
  uint32_t excess = 0;
  for (int shift = 0; shift < 32; shift += 8)
    excess |= (uint32_t)GREATER((a >> shift & 255) - (b >> shift & 255), 0) << shift;
  return (pi)excess;
}
#endif

#ifndef ADDS_EIGHT_AT_ONCE
INLINE pi pi_add_products(pi sums, const pi data[2], const pi query[2]) {
  return pi_add_four_products(pi_add_four_products(sums, data[0], query[0]), data[1], query[1]);
}
#endif

INLINE pi pi_add_excesses(pi sums, const pi data[2], const pi query[2]) {
  pi excesses[2] = {pi_excess(query[0], data[0]), pi_excess(query[1], data[1])};
  pi ones[2] = {pi_set(0x01010101), pi_set(0x01010101)};
  return pi_add_products(sums, excesses, ones);
}
