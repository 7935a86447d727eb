// One register of AVX-512 (F, DQ, BW, VL). simd.h says what each operation means.
#pragma once

#include <immintrin.h>

#define PD_LANES 8
#define PI_LANES 16
#define PI_STORE_CHOSEN_IS_EXACT 1
typedef __m512d pd;
typedef __m512i pi;

#define pd_set _mm512_set1_pd
#define pd_load _mm512_loadu_pd
#define pd_store _mm512_storeu_pd
#define pd_add _mm512_add_pd
#define pd_sub _mm512_sub_pd
#define pd_mul _mm512_mul_pd
#define pd_div _mm512_div_pd
#define pd_min _mm512_min_pd
#define pd_max _mm512_max_pd
#define pd_and _mm512_and_pd
#define pd_or _mm512_or_pd
#define pd_sqrt _mm512_sqrt_pd
#define pd_first _mm512_cvtsd_f64

INLINE pd pd_load_f32(const float *from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }

INLINE pd pd_load_f16(const uint16_t *from) {
  return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)));
}

INLINE pd pd_load_u8(const uint8_t *from) {
  return _mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)from)));
}

INLINE void pd_trade(pd *a, pd *b, int flip) {
  pd low = *a, high = *b;
  *a = flip == 1   ? _mm512_unpacklo_pd(low, high)
       : flip == 2 ? _mm512_mask_permutex_pd(low, 0xcc, high, 0x4e)
                   : _mm512_shuffle_f64x2(low, high, 0x44);
  *b = flip == 1   ? _mm512_unpackhi_pd(low, high)
       : flip == 2 ? _mm512_mask_permutex_pd(high, 0x33, low, 0x4e)
                   : _mm512_shuffle_f64x2(low, high, 0xee);
}

INLINE Lanes pd_le(pd a, pd b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
INLINE pd pd_blend(Lanes chosen, pd a, pd b) { return _mm512_mask_mov_pd(a, (__mmask8)chosen, b); }

INLINE pd pd_shift_left(pd a, int by) {
  return _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(a), by));
}

INLINE pd pd_shift_right(pd a, int by) {
  return _mm512_castsi512_pd(_mm512_srli_epi64(_mm512_castpd_si512(a), by));
}

INLINE pd pd_swap(pd a, int flip) {
  a = flip & 4 ? _mm512_shuffle_f64x2(a, a, 0x4e) : a;
  a = flip & 2 ? _mm512_permutex_pd(a, 0x4e) : a;
  return flip & 1 ? _mm512_permute_pd(a, 0x55) : a;
}

INLINE void pd_store_only(double *to, pd a, Lanes chosen) {
  _mm512_mask_storeu_pd(to, (__mmask8)chosen, a);
}

// Compressing straight to memory is microcoded on Zen 4, so both of these go through a register.
INLINE void pd_store_chosen(double *to, pd a, Lanes chosen) {
  pd_store(to, _mm512_mask_compress_pd(a, (__mmask8)chosen, a));
}

INLINE void pi_store_chosen(int32_t *to, pi a, Lanes chosen) {
  __mmask16 filled = (__mmask16)((1u << count_bits(chosen)) - 1);
  _mm512_mask_storeu_epi32(to, filled, _mm512_mask_compress_epi32(a, (__mmask16)chosen, a));
}

#define pi_set _mm512_set1_epi32
#define pi_load _mm512_loadu_si512
#define pi_store _mm512_storeu_si512
#define pi_add _mm512_add_epi32
#define pi_sub _mm512_sub_epi32
#define pi_min _mm512_min_epi32
#define pi_max _mm512_max_epi32
#define pi_and _mm512_and_si512
#define pi_or _mm512_or_si512
#define pi_xor _mm512_xor_si512
#define pi_lt _mm512_cmplt_epi32_mask

INLINE int32_t pi_first(pi a) { return _mm_cvtsi128_si32(_mm512_castsi512_si128(a)); }
INLINE pi pi_shift_left(pi a, int by) { return _mm512_sllv_epi32(a, pi_set(by)); }
INLINE pi pi_shift_right(pi a, int by) { return _mm512_srlv_epi32(a, pi_set(by)); }

INLINE pi pi_blend(Lanes chosen, pi a, pi b) {
  return _mm512_mask_mov_epi32(a, (__mmask16)chosen, b);
}

INLINE pi pi_swap(pi a, int flip) {
  if (flip == 1)
    return _mm512_shuffle_epi32(a, _MM_PERM_CDAB);
  if (flip == 2)
    return _mm512_shuffle_epi32(a, _MM_PERM_BADC);
  if (flip == 3)
    return _mm512_shuffle_epi32(a, _MM_PERM_ABCD);
  pi lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  return flip ? _mm512_permutexvar_epi32(pi_xor(lanes, pi_set(flip)), a) : a;
}

INLINE pi pi_signs(pi a) { return _mm512_srai_epi32(a, 31); }

INLINE pi pi_load_u16(const uint16_t *from) {
  return _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from));
}

INLINE pi pi_load_u8(const uint8_t *from) {
  return _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
}

INLINE pi pi_load_low_words(const int64_t *from) {
  pi even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
  return _mm512_permutex2var_epi32(pi_load(from), even, pi_load(from + 8));
}

INLINE pi pi_load_high_words(const int64_t *from) {
  pi odd = _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
  return _mm512_permutex2var_epi32(pi_load(from), odd, pi_load(from + 8));
}
