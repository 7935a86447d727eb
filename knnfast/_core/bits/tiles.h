// Which bit tiles this CPU can run.
#pragma once

#include "bits/bits.h"
#include "platform/cpu.h"

// The target's own tile, or if it is `extended` the best that the CPU has. The caller holds the
// GIL.
static inline BitTile *bit_tile(int target, bool extended) {
#if defined(__x86_64__) || defined(_M_X64)
  extern BitTile screen_panels_vpopcnt;
  const unsigned AVX512_VPOPCNTDQ = 1u << 14;
  static BitTile *with_avx512; // asking the CPU is slow in a virtual machine
  if (extended && target >= 2) {
    if (!with_avx512)
      with_avx512 =
          has_all(cpu_leaf(7).ecx, AVX512_VPOPCNTDQ) ? screen_panels_vpopcnt : screen_panels_avx512;
    return with_avx512;
  }
#else
  (void)extended;
#endif
  return screen_panels_on(target);
}
