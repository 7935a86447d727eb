// A `vf` is 16 floats. A product may be fused with its sum, so these are only for estimates.
#pragma once

#include "platform/simd/simd.h"

#if defined(TARGET_avx512)
typedef __m512 pf;
#define FLOATS(operation) _mm512_##operation##_ps
#elif defined(TARGET_avx2)
typedef __m256 pf;
#define FLOATS(operation) _mm256_##operation##_ps
#endif

#ifdef FLOATS
#define pf_set FLOATS(set1)
#define pf_load FLOATS(loadu)
#define pf_store FLOATS(storeu)
#define pf_sub FLOATS(sub)
#define pf_abs(a) FLOATS(andnot)(pf_set(-0.0f), a)
#define pf_add_product(sum, a, b) FLOATS(fmadd)(a, b, sum)
#elif defined(TARGET_neon)
typedef float32x4_t pf;
#define pf_set vdupq_n_f32
#define pf_load vld1q_f32
#define pf_store vst1q_f32
#define pf_sub vsubq_f32
#define pf_abs vabsq_f32
#define pf_add_product vfmaq_f32
#else
typedef float pf;
#define pf_set(value) (value)
#define pf_load(from) (*(from))
#define pf_store(to, a) (*(to) = (a))
#define pf_sub(a, b) ((a) - (b))
#define pf_abs fabsf
#define pf_add_product(sum, a, b) ((sum) + (a) * (b))
#endif

enum { VF_LANES = VI_LANES, vf_PARTS = vi_PARTS };

typedef struct {
  pf part[vf_PARTS];
} vf;

// clang-format off
BY_PARTS(vf, vf_set, (float value), pf_set(value))
BY_PARTS(vf, vf_load, (const float *from), pf_load(from + i * PI_LANES))
BY_PARTS(vf, vf_abs, (vf a), pf_abs(a.part[i]))
BY_PARTS(vf, vf_add_product, (vf sum, vf a, vf b), pf_add_product(sum.part[i], a.part[i], b.part[i]))
LANE_BY_LANE(vf, pf, sub)
// clang-format on

// The two halves, widened and added.
INLINE vd vf_fold(vf a) {
  float values[VF_LANES];
  EACH_PART (vf)
    pf_store(values + i * PI_LANES, a.part[i]);
  return vd_add(vd_load_f32(values), vd_load_f32(values + VD_LANES));
}
