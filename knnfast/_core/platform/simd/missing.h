// vd_where_known(test, values): the values in the lanes where `test` is not NaN, and 0 elsewhere.
#pragma once

#include "platform/simd/simd.h"

INLINE pd pd_where_known(pd test, pd values) {
#if defined(TARGET_avx512)
  return _mm512_maskz_mov_pd(_mm512_cmp_pd_mask(test, test, _CMP_ORD_Q), values);
#elif defined(TARGET_avx2)
  return _mm256_and_pd(_mm256_cmp_pd(test, test, _CMP_ORD_Q), values);
#elif defined(TARGET_neon)
  return vbslq_f64(vceqq_f64(test, test), values, pd_set(0));
#else
  return test == test ? values : 0;
#endif
}

LANE_BY_LANE(vd, pd, where_known)
