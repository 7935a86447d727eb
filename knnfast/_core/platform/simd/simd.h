// The vector vocabulary. On every target a `vd` is 8 doubles and a `vi` is 16 int32, so a kernel
// and its memory layout are the same everywhere. Each is made of as many registers (`pd`, `pi`) as
// that takes, and the target's header gives the operations on one register.
#pragma once

#include "platform/targets.h"

typedef unsigned Lanes; // a set of lanes: lane i is bit i

#if defined(TARGET_avx512)
#include "platform/simd/avx512.h"
#elif defined(TARGET_avx2)
#include "platform/simd/avx2.h"
#elif defined(TARGET_neon)
#include "platform/simd/neon.h"
#else
#include "platform/simd/portable.h"
#endif

enum { VD_LANES = 8, VI_LANES = 16 };
enum { vd_PARTS = VD_LANES / PD_LANES, vi_PARTS = VI_LANES / PI_LANES };
enum { vd_WIDTH = PD_LANES, vi_WIDTH = PI_LANES };

typedef struct {
  pd part[vd_PARTS];
} vd;

typedef struct {
  pi part[vi_PARTS];
} vi;

#define EACH_PART(type)                                                                            \
  UNROLL                                                                                           \
  for (int i = 0; i < type##_PARTS; i++)
#define PART_OF(type, lanes) ((lanes) >> i * type##_WIDTH & ((1u << type##_WIDTH) - 1))

// Defines a function whose result has `expression` as its part i.
#define BY_PARTS(type, name, parameters, expression)                                               \
  INLINE type name parameters {                                                                    \
    type result;                                                                                   \
    EACH_PART (type)                                                                               \
      result.part[i] = expression;                                                                 \
    return result;                                                                                 \
  }

#define LANE_BY_LANE(type, part_type, operation)                                                   \
  BY_PARTS(type, type##_##operation, (type a, type b),                                             \
           part_type##_##operation(a.part[i], b.part[i]))

#define COMPARISON(type, part_type, operation)                                                     \
  INLINE Lanes type##_##operation(type a, type b) {                                                \
    Lanes lanes = 0;                                                                               \
    EACH_PART (type)                                                                               \
      lanes |= (Lanes)part_type##_##operation(a.part[i], b.part[i]) << i * type##_WIDTH;           \
    return lanes;                                                                                  \
  }

#define REDUCTION(type, part_type, scalar, name, operation)                                        \
  INLINE scalar type##_##name(type a) {                                                            \
    part_type folded = a.part[0];                                                                  \
    UNROLL                                                                                         \
    for (int i = 1; i < type##_PARTS; i++)                                                         \
      folded = part_type##_##operation(folded, a.part[i]);                                         \
    UNROLL                                                                                         \
    for (int flip = type##_WIDTH / 2; flip; flip /= 2)                                             \
      folded = part_type##_##operation(folded, part_type##_swap(folded, flip));                    \
    return part_type##_first(folded);                                                              \
  }

#define TRANSPOSITION(type, lanes)                                                                 \
  INLINE void type##_transpose(type rows[lanes]) {                                                 \
    UNROLL                                                                                         \
    for (int flip = 1; flip < lanes; flip *= 2) {                                                  \
      UNROLL                                                                                       \
      for (int row = 0; row < lanes; row++)                                                        \
        if (!(row & flip))                                                                         \
          type##_trade(&rows[row], &rows[row | flip], flip);                                       \
    }                                                                                              \
  }

// What every vector type has. No operand of `min` or `max` may be NaN.
//   blend         b in the chosen lanes, a in the others
//   swap          lane i takes the value of lane i ^ flip, for a constant flip
//   shift_*       shifts the bits of each lane, filling with zeros
//   store_chosen  stores the chosen lanes side by side, and may spoil a whole vector's room
//   least, most   over the lanes
#define VECTOR(type, part_type, scalar)                                                            \
  BY_PARTS(type, type##_set, (scalar value), part_type##_set(value))                               \
  BY_PARTS(type, type##_load, (const scalar *from), part_type##_load(from + i * type##_WIDTH))     \
  BY_PARTS(type, type##_blend, (Lanes chosen, type a, type b),                                     \
           part_type##_blend(PART_OF(type, chosen), a.part[i], b.part[i]))                         \
  BY_PARTS(type, type##_swap, (type a, int flip),                                                  \
           part_type##_swap(a.part[i ^ flip / type##_WIDTH], flip % type##_WIDTH))                 \
  BY_PARTS(type, type##_shift_left, (type a, int by), part_type##_shift_left(a.part[i], by))       \
  BY_PARTS(type, type##_shift_right, (type a, int by), part_type##_shift_right(a.part[i], by))     \
  LANE_BY_LANE(type, part_type, add)                                                               \
  LANE_BY_LANE(type, part_type, sub)                                                               \
  LANE_BY_LANE(type, part_type, min)                                                               \
  LANE_BY_LANE(type, part_type, max)                                                               \
  LANE_BY_LANE(type, part_type, and)                                                               \
  LANE_BY_LANE(type, part_type, or)                                                                \
  REDUCTION(type, part_type, scalar, least, min)                                                   \
  REDUCTION(type, part_type, scalar, most, max)                                                    \
  INLINE void type##_store(scalar *to, type a) {                                                   \
    EACH_PART (type)                                                                               \
      part_type##_store(to + i * type##_WIDTH, a.part[i]);                                         \
  }                                                                                                \
  INLINE void type##_store_chosen(scalar *to, type a, Lanes chosen) {                              \
    EACH_PART (type) {                                                                             \
      part_type##_store_chosen(to, a.part[i], PART_OF(type, chosen));                              \
      to += count_bits(PART_OF(type, chosen));                                                     \
    }                                                                                              \
  }

// clang-format off
VECTOR(vd, pd, double)
LANE_BY_LANE(vd, pd, mul)
LANE_BY_LANE(vd, pd, div)
COMPARISON(vd, pd, le)
BY_PARTS(vd, vd_sqrt, (vd a), pd_sqrt(a.part[i]))
BY_PARTS(vd, vd_load_f32, (const float *from), pd_load_f32(from + i * PD_LANES))
BY_PARTS(vd, vd_load_f16, (const uint16_t *from), pd_load_f16(from + i * PD_LANES))
BY_PARTS(vd, vd_load_u8, (const uint8_t *from), pd_load_u8(from + i * PD_LANES))

VECTOR(vi, pi, int32_t)
LANE_BY_LANE(vi, pi, xor)
COMPARISON(vi, pi, lt)
// All ones in the negative lanes, and zero in the others.
BY_PARTS(vi, vi_signs, (vi a), pi_signs(a.part[i]))
BY_PARTS(vi, vi_load_u16, (const uint16_t *from), pi_load_u16(from + i * PI_LANES))
BY_PARTS(vi, vi_load_u8, (const uint8_t *from), pi_load_u8(from + i * PI_LANES))
// The lower and upper halves of 16 keys of 64 bits.
BY_PARTS(vi, vi_load_low_words, (const int64_t *from), pi_load_low_words(from + i * PI_LANES))
BY_PARTS(vi, vi_load_high_words, (const int64_t *from), pi_load_high_words(from + i * PI_LANES))
// clang-format on

enum { ALL_VD_LANES = 0xff, ALL_VI_LANES = 0xffff };

// The first `count` lanes, or all 16.
INLINE Lanes first_lanes(size_t count) { return (1u << LESSER(count, VI_LANES)) - 1; }

INLINE vd vd_set_bits(uint64_t bits) { return vd_set(double_of(bits)); }
INLINE vd vd_abs(vd a) { return vd_and(a, vd_set_bits(INT64_MAX)); }
INLINE Lanes vi_le(vi a, vi b) { return vi_lt(b, a) ^ ALL_VI_LANES; }

INLINE vi vi_count_from(int32_t first) {
  static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return vi_add(vi_load(lanes), vi_set(first));
}

// Trades each lane i of `a` that has the constant bit `flip` for lane i ^ flip of `b`.
INLINE void vd_trade(vd *a, vd *b, int flip) {
  EACH_PART (vd) {
    if (flip < PD_LANES) {
      pd_trade(&a->part[i], &b->part[i], flip);
    } else if (i & flip / PD_LANES) {
      pd held = a->part[i];
      a->part[i] = b->part[i ^ flip / PD_LANES];
      b->part[i ^ flip / PD_LANES] = held;
    }
  }
}

// The lanes whose numbers have the highest bit of `flip`.
INLINE Lanes lanes_with_bit(int flip) {
  return flip >= 8 ? 0xff00 : flip >= 4 ? 0xf0f0 : flip >= 2 ? 0xcccc : 0xaaaa;
}

// As vd_trade. Only selection transposes words, and it does not repay instructions of its own.
INLINE void vi_trade(vi *a, vi *b, int flip) {
  vi held = *a;
  *a = vi_blend(lanes_with_bit(flip), held, vi_swap(*b, flip));
  *b = vi_blend(lanes_with_bit(flip), vi_swap(held, flip), *b);
}

TRANSPOSITION(vd, VD_LANES)
TRANSPOSITION(vi, VI_LANES)

// Touches no memory past `count` values.
INLINE void vd_store_first(double *to, vd a, size_t count) {
  if (count >= VD_LANES) {
    vd_store(to, a);
    return;
  }
  EACH_PART (vd)
    pd_store_only(to + i * PD_LANES, a.part[i], PART_OF(vd, first_lanes(count)));
}

// As vi_store_chosen, but spoils nothing past `room` values.
INLINE void vi_store_chosen_within(int32_t *to, vi a, Lanes chosen, size_t room) {
  if (PI_STORE_CHOSEN_IS_EXACT || room >= VI_LANES) {
    vi_store_chosen(to, a, chosen);
    return;
  }
  int32_t spill[VI_LANES];
  vi_store_chosen(spill, a, chosen);
  for (int lane = 0, count = count_bits(chosen); lane < count; lane++)
    to[lane] = spill[lane];
}
