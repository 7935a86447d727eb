// Products of signed 16-bit numbers, two to each lane of a register.
//
//   pi_add_short_products  adds to each lane the two products of its halves of `a` and `b`
//   vd_load_words          widens eight of the sums
#pragma once

#include "platform/simd/simd.h"

INLINE pi pi_add_short_products(pi sums, pi a, pi b) {
#if defined(TARGET_avx512)
  return pi_add(sums, _mm512_madd_epi16(a, b));
#elif defined(TARGET_avx2)
  return pi_add(sums, _mm256_madd_epi16(a, b));
#elif defined(TARGET_neon)
  int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(b);
  return pi_add(sums,
                vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
#else
  return pi_add(sums, (int16_t)a * (int16_t)b + (a >> 16) * (b >> 16));
#endif
}

INLINE pd pd_load_words(const int32_t *from) {
#if defined(TARGET_avx512)
  return _mm512_cvtepi32_pd(_mm256_loadu_si256((const __m256i *)from));
#elif defined(TARGET_avx2)
  return _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)from));
#elif defined(TARGET_neon)
  return vcvtq_f64_s64(vmovl_s32(vld1_s32(from)));
#else
  return *from;
#endif
}

BY_PARTS(vd, vd_load_words, (const int32_t *from), pd_load_words(from + i * PD_LANES))
