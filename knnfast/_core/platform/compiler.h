// What GCC, Clang and MSVC spell differently.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#pragma fp_contract(off) // before Visual Studio 2022, /fp:precise may fuse
#define INLINE static __forceinline
#define OUTLINE static __declspec(noinline)
#define UNROLL
#define KEEP_ROLLED
#define RARELY(condition) (condition)
#define IS_CONSTANT(value) 0
#ifdef _M_X64
#define PREFETCH(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define PREFETCH(address) __prefetch(address)
#endif

INLINE int lowest_bit(unsigned set) {
  unsigned long index;
  _BitScanForward(&index, set);
  return (int)index;
}

INLINE int bit_length(unsigned value) {
  unsigned long index;
  return _BitScanReverse(&index, value) ? (int)index + 1 : 0;
}

INLINE int count_bits(unsigned set) {
#ifdef __AVX2__
  return (int)__popcnt(set);
#else
  int count = 0;
  for (; set; set &= set - 1)
    count++;
  return count;
#endif
}
#else
#if defined(TARGET_portable) || defined(__SANITIZE_ADDRESS__)
#define INLINE static inline // forcing it makes these builds ten times as long
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define OUTLINE static __attribute__((noinline, unused))
#ifdef __clang__
#define UNROLL // Clang unrolls short loops unasked, and warns of any request it cannot meet
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define KEEP_ROLLED _Pragma("GCC unroll 1")
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define IS_CONSTANT(value) __builtin_constant_p(value)
#define PREFETCH(address) __builtin_prefetch(address)

INLINE int lowest_bit(unsigned set) { return __builtin_ctz(set); }
INLINE int bit_length(unsigned value) { return value ? 32 - __builtin_clz(value) : 0; }
INLINE int count_bits(unsigned set) { return __builtin_popcount(set); }
#endif

enum { CACHE_LINE = 64 };

// For a list of names that makes both an enum and the words by which Python chooses from it.
#define AS_ENUMERATOR(name) name,
#define AS_WORD(name) #name " "

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

INLINE size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

INLINE void prefetch_bytes(const void *start, size_t size) {
  for (size_t offset = 0; offset < size - 1; offset += CACHE_LINE)
    PREFETCH((const char *)start + offset);
  PREFETCH((const char *)start + size - 1);
}

INLINE uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE double double_of(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

INLINE double widen_float16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  if (RARELY(exponent == 31)) // infinite or NaN
    return double_of((uint64_t)(bits >> 15) << 63 | 0x7ffull << 52 | (uint64_t)fraction << 42);
  double unit = double_of((uint64_t)(1023 - 25 + GREATER(exponent, 1)) << 52);
  double magnitude = (exponent ? 1024 + fraction : fraction) * unit;
  return bits >> 15 ? -magnitude : magnitude;
}
