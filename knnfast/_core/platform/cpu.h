// Which target this CPU and its operating system can run.
#pragma once

#include "platform/targets.h"

#if defined(__x86_64__) || defined(_M_X64)
typedef struct {
  unsigned eax, ebx, ecx, edx;
} CpuLeaf;

#ifdef _MSC_VER
#include <immintrin.h>
#include <intrin.h>

static inline CpuLeaf cpu_leaf(int leaf) {
  int words[4];
  __cpuidex(words, leaf, 0);
  return (CpuLeaf){words[0], words[1], words[2], words[3]};
}

static inline unsigned saved_registers(void) { return (unsigned)_xgetbv(0); }
#else
#include <cpuid.h>

static inline CpuLeaf cpu_leaf(int leaf) {
  CpuLeaf words;
  __cpuid_count(leaf, 0, words.eax, words.ebx, words.ecx, words.edx);
  return words;
}

static inline unsigned saved_registers(void) {
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}
#endif

static inline bool has_all(unsigned features, unsigned wanted) {
  return (features & wanted) == wanted;
}

// AVX-512 VNNI.
static inline bool has_byte_products(void) { return has_all(cpu_leaf(7).ecx, 1u << 11); }

static inline int best_target(void) {
  const unsigned FMA = 1u << 12, POPCNT = 1u << 23, OSXSAVE = 1u << 27, F16C = 1u << 29;
  const unsigned BMI1 = 1u << 3, AVX2 = 1u << 5, BMI2 = 1u << 8;
  const unsigned AVX512_F_DQ_BW_VL = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
  const unsigned AMX_TILE_INT8 = 3u << 24;
  const unsigned YMM_STATE = 0x6, ZMM_STATE = 0xe6, TILE_STATE = 3u << 17;

  if (cpu_leaf(0).eax < 7 || !has_all(cpu_leaf(1).ecx, FMA | POPCNT | OSXSAVE | F16C))
    return 0;
  unsigned features = cpu_leaf(7).ebx, saved = saved_registers();
  if (!has_all(features, BMI1 | AVX2 | BMI2) || !has_all(saved, YMM_STATE))
    return 0;
  if (!has_all(features, AVX512_F_DQ_BW_VL) || !has_all(saved, ZMM_STATE))
    return 1;
  return has_byte_products() && has_all(cpu_leaf(7).edx, AMX_TILE_INT8) &&
                 has_all(saved, TILE_STATE)
             ? 3
             : 2;
}

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>

// This enlarges every signal frame of the process, so it waits until AMX is needed.
static inline bool amx_permitted(void) {
  const int REQUEST_PERMISSION = 0x1023, TILE_DATA = 18;
  return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#else
static inline bool amx_permitted(void) { return true; }
#endif
#elif defined(__aarch64__) || defined(_M_ARM64)
static inline int best_target(void) { return 1; }

// The dot product extension.
#if defined(__ARM_FEATURE_DOTPROD) || defined(__APPLE__)
static inline bool has_byte_products(void) { return true; }
#elif defined(__linux__)
#include <sys/auxv.h>

static inline bool has_byte_products(void) { return getauxval(AT_HWCAP) >> 20 & 1; }
#elif defined(_WIN32)
// Declared here, since windows.h defines macros such as ABSOLUTE.
__declspec(dllimport) int __stdcall IsProcessorFeaturePresent(unsigned long feature);

static inline bool has_byte_products(void) {
  const unsigned long ARM_V82_DOT_PRODUCT = 43;
  return IsProcessorFeaturePresent(ARM_V82_DOT_PRODUCT);
}
#else
static inline bool has_byte_products(void) { return false; }
#endif
#else
static inline int best_target(void) { return 0; }
#endif
