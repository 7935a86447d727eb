// a - b, on the units that multiply. Recent x86 CPUs add on units of their own, which a distance
// keeps twice as busy. The product with 1 is exact, so the one rounding is the subtraction's.
#pragma once

#include "platform/simd/simd.h"

#if defined(TARGET_avx512)
INLINE pd pd_sub_fused(pd a, pd b) { return _mm512_fmsub_pd(a, pd_set(1), b); }
#elif defined(TARGET_avx2)
INLINE pd pd_sub_fused(pd a, pd b) { return _mm256_fmsub_pd(a, pd_set(1), b); }
#else
#define pd_sub_fused pd_sub
#endif

LANE_BY_LANE(vd, pd, sub_fused)
