// Which code tiles this CPU can run.
#pragma once

#include "bytetile/code_tile.h"
#include "platform/cpu.h"

static const CodeTile *const CODE_TILES[] = {EVERY_TILE};

// The tiles that a target allows are the first so many. Threads that race here write the same.
static inline int usable_tiles(int target) {
#if defined(__x86_64__) || defined(_M_X64)
  static int with_avx512, with_amx; // asking the CPU is slow in a virtual machine
  if (target >= 2 && !with_avx512)
    with_avx512 = 3 + has_byte_products();
  if (target == 3 && !with_amx)
    with_amx = 4 + (amx_permitted() && amx_agrees());
  return target == 3 ? with_amx : target == 2 ? with_avx512 : target + 1;
#elif defined(__aarch64__) || defined(_M_ARM64)
  return target ? 2 + has_byte_products() : 1;
#else
  return 1;
#endif
}
