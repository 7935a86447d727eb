// Plain C, where a register is one number. simd.h says what each operation means.
#pragma once

#include <math.h>

#define PD_LANES 1
#define PI_LANES 1
#define PI_STORE_CHOSEN_IS_EXACT 0
typedef double pd;
typedef int32_t pi;

// Unrolled, these one-lane parts would multiply the size of every kernel.
#undef UNROLL
#define UNROLL

INLINE pd pd_set(double value) { return value; }
INLINE pd pd_load(const double *from) { return *from; }
INLINE pd pd_load_f32(const float *from) { return *from; }
INLINE pd pd_load_f16(const uint16_t *from) { return widen_float16(*from); }
INLINE pd pd_load_u8(const uint8_t *from) { return *from; }
#define pd_trade(a, b, flip) (void)0
INLINE void pd_store(double *to, pd a) { *to = a; }
#define pd_store_only(to, a, chosen) (chosen ? pd_store(to, a) : (void)0)
#define pd_store_chosen(to, a, chosen) pd_store(to, a)
INLINE double pd_first(pd a) { return a; }
INLINE pd pd_add(pd a, pd b) { return a + b; }
INLINE pd pd_sub(pd a, pd b) { return a - b; }
INLINE pd pd_mul(pd a, pd b) { return a * b; }
INLINE pd pd_div(pd a, pd b) { return a / b; }
INLINE pd pd_min(pd a, pd b) { return LESSER(a, b); }
INLINE pd pd_max(pd a, pd b) { return GREATER(a, b); }
INLINE pd pd_sqrt(pd a) { return sqrt(a); }
INLINE pd pd_and(pd a, pd b) { return double_of(bits_of(a) & bits_of(b)); }
INLINE pd pd_or(pd a, pd b) { return double_of(bits_of(a) | bits_of(b)); }
INLINE pd pd_shift_left(pd a, int by) { return double_of(bits_of(a) << by); }
INLINE pd pd_shift_right(pd a, int by) { return double_of(bits_of(a) >> by); }
INLINE Lanes pd_le(pd a, pd b) { return a <= b; }
INLINE pd pd_blend(Lanes chosen, pd a, pd b) { return chosen ? b : a; }
#define pd_swap(a, flip) (a)

INLINE pi pi_set(int32_t value) { return value; }
INLINE pi pi_load(const int32_t *from) { return *from; }
INLINE pi pi_load_u16(const uint16_t *from) { return *from; }
INLINE pi pi_load_u8(const uint8_t *from) { return *from; }
INLINE pi pi_signs(pi a) { return -(a < 0); }
INLINE pi pi_load_low_words(const int64_t *from) { return (pi)*from; }
INLINE pi pi_load_high_words(const int64_t *from) { return (pi)(*from >> 32); }
INLINE void pi_store(int32_t *to, pi a) { *to = a; }
#define pi_store_chosen(to, a, chosen) pi_store(to, a)
INLINE int32_t pi_first(pi a) { return a; }
INLINE pi pi_add(pi a, pi b) { return (pi)((uint32_t)a + (uint32_t)b); }
INLINE pi pi_sub(pi a, pi b) { return (pi)((uint32_t)a - (uint32_t)b); }
INLINE pi pi_min(pi a, pi b) { return LESSER(a, b); }
INLINE pi pi_max(pi a, pi b) { return GREATER(a, b); }
INLINE pi pi_and(pi a, pi b) { return a & b; }
INLINE pi pi_or(pi a, pi b) { return a | b; }
INLINE pi pi_xor(pi a, pi b) { return a ^ b; }
INLINE pi pi_shift_left(pi a, int by) { return (pi)((uint32_t)a << by); }
INLINE pi pi_shift_right(pi a, int by) { return (pi)((uint32_t)a >> by); }
INLINE Lanes pi_lt(pi a, pi b) { return a < b; }
INLINE pi pi_blend(Lanes chosen, pi a, pi b) { return chosen ? b : a; }
#define pi_swap(a, flip) (a)
