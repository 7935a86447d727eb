// Between floats and integers: the same bits as either, and bytes as floats.
#pragma once

#include "platform/simd/floats.h"

#ifdef FLOATS
#define pf_of_integers FLOATS(cvtepi32)
#elif defined(TARGET_neon)
#define pf_of_integers vcvtq_f32_s32
#else
#define pf_of_integers(a) ((float)(a))
#endif

BY_PARTS(vf, vf_load_u8, (const uint8_t *from), pf_of_integers(pi_load_u8(from + i * PI_LANES)))

#define REINTERPRETATION(to, name, from)                                                           \
  INLINE to name(from given) {                                                                     \
    to same_bits;                                                                                  \
    memcpy(&same_bits, &given, sizeof same_bits);                                                  \
    return same_bits;                                                                              \
  }

REINTERPRETATION(vi, words_of, vf)
REINTERPRETATION(vf, floats_of, vi)
REINTERPRETATION(int32_t, word_of, float)
REINTERPRETATION(float, float_of, int32_t)
