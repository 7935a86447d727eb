// One register of 64-bit Arm's NEON. simd.h says what each operation means.
#pragma once

#include <arm_neon.h>

#include "platform/simd/chosen_first.h"

#define PD_LANES 2
#define PI_LANES 4
#define PI_STORE_CHOSEN_IS_EXACT 0
typedef float64x2_t pd;
typedef int32x4_t pi;

#define pi_set vdupq_n_s32
#define pi_load vld1q_s32
#define pi_store vst1q_s32
#define pi_add vaddq_s32
#define pi_sub vsubq_s32
#define pi_min vminq_s32
#define pi_max vmaxq_s32
#define pi_and vandq_s32
#define pi_or vorrq_s32
#define pi_xor veorq_s32

INLINE uint32x4_t own_bits(void) {
  static const uint32_t bits[] = {1, 2, 4, 8};
  return vld1q_u32(bits);
}

INLINE int32_t pi_first(pi a) { return vgetq_lane_s32(a, 0); }
INLINE Lanes pi_lt(pi a, pi b) { return vaddvq_u32(vandq_u32(vcltq_s32(a, b), own_bits())); }
INLINE pi pi_shift_left(pi a, int by) { return vshlq_s32(a, pi_set(by)); }

INLINE pi pi_shift_right(pi a, int by) {
  return vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(a), pi_set(-by)));
}

INLINE pi pi_blend(Lanes chosen, pi a, pi b) {
  return vbslq_s32(vtstq_u32(vdupq_n_u32(chosen), own_bits()), b, a);
}

INLINE pi pi_swap(pi a, int flip) {
  a = flip & 2 ? vextq_s32(a, a, 2) : a;
  return flip & 1 ? vrev64q_s32(a) : a;
}

INLINE pi pi_signs(pi a) { return vshrq_n_s32(a, 31); }
INLINE pi pi_load_u16(const uint16_t *from) {
  return vreinterpretq_s32_u32(vmovl_u16(vld1_u16(from)));
}

INLINE pi pi_load_u8(const uint8_t *from) {
  uint32_t bytes;
  memcpy(&bytes, from, sizeof bytes);
  uint16x8_t halves = vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(bytes)));
  return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(halves)));
}

INLINE pi pi_load_low_words(const int64_t *from) { return vld2q_s32((const int32_t *)from).val[0]; }

INLINE pi pi_load_high_words(const int64_t *from) {
  return vld2q_s32((const int32_t *)from).val[1];
}

INLINE void pi_store_chosen(int32_t *to, pi a, Lanes chosen) {
  static const int32_t nibbles[] = {0, -4, -8, -12};
  uint32x4_t sources = vshlq_u32(vdupq_n_u32(CHOSEN_FIRST[chosen]), pi_load(nibbles));
  sources = vandq_u32(sources, vdupq_n_u32(3));
  uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), sources, 0x04040404);
  pi_store(to,
           vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_u32(bytes))));
}

#define pd_set vdupq_n_f64
#define pd_load vld1q_f64
#define pd_store vst1q_f64
#define pd_add vaddq_f64
#define pd_sub vsubq_f64
#define pd_mul vmulq_f64
#define pd_div vdivq_f64
#define pd_min vminq_f64
#define pd_max vmaxq_f64
#define pd_sqrt vsqrtq_f64

#define pd_bits vreinterpretq_u64_f64
#define pd_of_bits vreinterpretq_f64_u64

INLINE double pd_first(pd a) { return vgetq_lane_f64(a, 0); }
INLINE pd pd_load_f32(const float *from) { return vcvt_f64_f32(vld1_f32(from)); }
INLINE pd pd_and(pd a, pd b) { return pd_of_bits(vandq_u64(pd_bits(a), pd_bits(b))); }
INLINE pd pd_or(pd a, pd b) { return pd_of_bits(vorrq_u64(pd_bits(a), pd_bits(b))); }
INLINE pd pd_shift_left(pd a, int by) { return pd_of_bits(vshlq_u64(pd_bits(a), vdupq_n_s64(by))); }
INLINE pd pd_shift_right(pd a, int by) { return pd_shift_left(a, -by); }
INLINE pd pd_swap(pd a, int flip) { return flip ? vextq_f64(a, a, 1) : a; }

INLINE pd pd_load_f16(const uint16_t *from) {
  uint32_t halves;
  memcpy(&halves, from, sizeof halves);
  return vcvt_f64_f32(vget_low_f32(vcvt_f32_f16(vreinterpret_f16_u32(vdup_n_u32(halves)))));
}

INLINE pd pd_load_u8(const uint8_t *from) {
  return vcvtq_f64_u64(vsetq_lane_u64(from[1], vdupq_n_u64(from[0]), 1));
}

INLINE void pd_trade(pd *a, pd *b, int flip) {
  (void)flip;
  pd low = *a, high = *b;
  *a = vzip1q_f64(low, high);
  *b = vzip2q_f64(low, high);
}

INLINE Lanes pd_le(pd a, pd b) {
  return vaddv_u32(vand_u32(vmovn_u64(vcleq_f64(a, b)), vget_low_u32(own_bits())));
}

INLINE pd pd_blend(Lanes chosen, pd a, pd b) {
  return vbslq_f64(vtstq_u64(vdupq_n_u64(chosen), vmovl_u32(vget_low_u32(own_bits()))), b, a);
}

INLINE void pd_store_only(double *to, pd a, Lanes chosen) {
  if (chosen & 1)
    vst1q_lane_f64(to, a, 0);
  if (chosen & 2)
    vst1q_lane_f64(to + 1, a, 1);
}

INLINE void pd_store_chosen(double *to, pd a, Lanes chosen) {
  vst1q_lane_f64(to, a, 0);
  vst1q_lane_f64(to + (chosen & 1), a, 1);
}
