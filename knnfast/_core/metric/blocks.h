// Widening values of any dtype to float64.
#pragma once

#include "metric/points.h"
#include "platform/simd/simd.h"

// Runs `call` with `dtype` a constant.
#define WITH_DTYPE(of, dtype, call)                                                                \
  do {                                                                                             \
    if ((of) == FLOAT64) {                                                                         \
      const Dtype dtype = FLOAT64;                                                                 \
      call;                                                                                        \
    } else if ((of) == FLOAT32) {                                                                  \
      const Dtype dtype = FLOAT32;                                                                 \
      call;                                                                                        \
    } else if ((of) == FLOAT16) {                                                                  \
      const Dtype dtype = FLOAT16;                                                                 \
      call;                                                                                        \
    } else if ((of) == UINT8) {                                                                    \
      const Dtype dtype = UINT8;                                                                   \
      call;                                                                                        \
    } else                                                                                         \
      abort();                                                                                     \
  } while (0)

// As value_at, for eight values in a row.
INLINE vd values_at(const void *values, Dtype dtype, size_t offset) {
  return dtype == FLOAT64   ? vd_load((const double *)values + offset)
         : dtype == FLOAT32 ? vd_load_f32((const float *)values + offset)
         : dtype == FLOAT16 ? vd_load_f16((const uint16_t *)values + offset)
         : dtype == UINT8   ? vd_load_u8((const uint8_t *)values + offset)
                            : (abort(), vd_set(0));
}

INLINE void widen_values(const void *values, Dtype dtype, size_t offset, size_t count, double *to) {
  size_t i = 0;
  for (; i + VD_LANES <= count; i += VD_LANES)
    vd_store(to + i, values_at(values, dtype, offset + i));
  for (; i < count; i++)
    to[i] = value_at(values, dtype, offset + i);
}
