// One register of AVX2. simd.h says what each operation means.
#pragma once

#include <immintrin.h>

#include "platform/simd/chosen_first.h"

#define PD_LANES 4
#define PI_LANES 8
#define PI_STORE_CHOSEN_IS_EXACT 0
typedef __m256d pd;
typedef __m256i pi;

#define pi_set _mm256_set1_epi32
#define pi_add _mm256_add_epi32
#define pi_sub _mm256_sub_epi32
#define pi_min _mm256_min_epi32
#define pi_max _mm256_max_epi32
#define pi_and _mm256_and_si256
#define pi_or _mm256_or_si256
#define pi_xor _mm256_xor_si256

INLINE pi pi_load(const void *from) { return _mm256_loadu_si256((const pi *)from); }
INLINE void pi_store(void *to, pi a) { _mm256_storeu_si256((pi *)to, a); }
INLINE int32_t pi_first(pi a) { return _mm_cvtsi128_si32(_mm256_castsi256_si128(a)); }
INLINE pi pi_shift_left(pi a, int by) { return _mm256_sllv_epi32(a, pi_set(by)); }
INLINE pi pi_shift_right(pi a, int by) { return _mm256_srlv_epi32(a, pi_set(by)); }

INLINE Lanes pi_lt(pi a, pi b) {
  return (Lanes)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(b, a)));
}

INLINE pi pi_blend(Lanes chosen, pi a, pi b) {
  // The patterns of the sorting network are constants, which have a cheaper instruction.
  if (IS_CONSTANT(chosen) && (chosen == 0xaa || chosen == 0xcc || chosen == 0xf0))
    return chosen == 0xaa   ? _mm256_blend_epi32(a, b, 0xaa)
           : chosen == 0xcc ? _mm256_blend_epi32(a, b, 0xcc)
                            : _mm256_blend_epi32(a, b, 0xf0);
  if (IS_CONSTANT(chosen) && (chosen == 0 || chosen == 0xff))
    return chosen ? b : a;
  pi own_bit = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
  pi is_chosen = _mm256_cmpeq_epi32(pi_and(pi_set((int)chosen), own_bit), own_bit);
  return _mm256_blendv_epi8(a, b, is_chosen);
}

INLINE pi pi_swap(pi a, int flip) {
  if (flip == 1)
    return _mm256_shuffle_epi32(a, 0xb1);
  if (flip == 2)
    return _mm256_shuffle_epi32(a, 0x4e);
  if (flip == 3)
    return _mm256_shuffle_epi32(a, 0x1b);
  pi lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return flip ? _mm256_permutevar8x32_epi32(a, pi_xor(lanes, pi_set(flip))) : a;
}

INLINE pi pi_signs(pi a) { return _mm256_srai_epi32(a, 31); }

INLINE pi pi_load_u16(const uint16_t *from) {
  return _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from));
}

INLINE pi pi_load_u8(const uint8_t *from) {
  return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

INLINE pi pi_load_low_words(const int64_t *from) {
  __m256 even = _mm256_shuffle_ps(_mm256_castsi256_ps(pi_load(from)),
                                  _mm256_castsi256_ps(pi_load(from + 4)), 0x88);
  return _mm256_permute4x64_epi64(_mm256_castps_si256(even), 0xd8);
}

INLINE pi pi_load_high_words(const int64_t *from) {
  __m256 odd = _mm256_shuffle_ps(_mm256_castsi256_ps(pi_load(from)),
                                 _mm256_castsi256_ps(pi_load(from + 4)), 0xdd);
  return _mm256_permute4x64_epi64(_mm256_castps_si256(odd), 0xd8);
}

INLINE void pi_store_chosen(int32_t *to, pi a, Lanes chosen) {
  pi nibbles = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
  pi sources = _mm256_srlv_epi32(pi_set((int)CHOSEN_FIRST[chosen]), nibbles);
  pi_store(to, _mm256_permutevar8x32_epi32(a, sources));
}

#define pd_set _mm256_set1_pd
#define pd_load _mm256_loadu_pd
#define pd_store _mm256_storeu_pd
#define pd_add _mm256_add_pd
#define pd_sub _mm256_sub_pd
#define pd_mul _mm256_mul_pd
#define pd_div _mm256_div_pd
#define pd_min _mm256_min_pd
#define pd_max _mm256_max_pd
#define pd_and _mm256_and_pd
#define pd_or _mm256_or_pd
#define pd_sqrt _mm256_sqrt_pd
#define pd_first _mm256_cvtsd_f64

INLINE pd pd_load_f32(const float *from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }

INLINE pd pd_load_f16(const uint16_t *from) {
  return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const __m128i *)from)));
}

INLINE pd pd_load_u8(const uint8_t *from) {
  int32_t bytes;
  memcpy(&bytes, from, sizeof bytes);
  return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(bytes)));
}

INLINE void pd_trade(pd *a, pd *b, int flip) {
  pd low = *a, high = *b;
  *a = flip == 1 ? _mm256_unpacklo_pd(low, high) : _mm256_permute2f128_pd(low, high, 0x20);
  *b = flip == 1 ? _mm256_unpackhi_pd(low, high) : _mm256_permute2f128_pd(low, high, 0x31);
}

INLINE Lanes pd_le(pd a, pd b) {
  return (Lanes)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ));
}

INLINE pi lanes_as_signs(Lanes chosen) {
  return _mm256_sllv_epi64(_mm256_set1_epi64x(chosen), _mm256_setr_epi64x(63, 62, 61, 60));
}

INLINE pd pd_blend(Lanes chosen, pd a, pd b) {
  return _mm256_blendv_pd(a, b, _mm256_castsi256_pd(lanes_as_signs(chosen)));
}

INLINE void pd_store_only(double *to, pd a, Lanes chosen) {
  _mm256_maskstore_pd(to, lanes_as_signs(chosen), a);
}

INLINE pd pd_shift_left(pd a, int by) {
  return _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(a), by));
}

INLINE pd pd_shift_right(pd a, int by) {
  return _mm256_castsi256_pd(_mm256_srli_epi64(_mm256_castpd_si256(a), by));
}

INLINE pd pd_swap(pd a, int flip) {
  a = flip & 2 ? _mm256_permute2f128_pd(a, a, 1) : a;
  return flip & 1 ? _mm256_permute_pd(a, 5) : a;
}

INLINE void pd_store_chosen(double *to, pd a, Lanes chosen) {
  pi_store_chosen((int32_t *)to, _mm256_castpd_si256(a), EACH_LANE_TWICE[chosen]);
}
