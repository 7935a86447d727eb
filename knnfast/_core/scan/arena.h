// Working memory in one allocation.
#pragma once

#include "platform/compiler.h"

// Hands out aligned pieces. While `memory` is NULL it only adds up their sizes.
typedef struct {
  char *memory;
  size_t used;
} Arena;

INLINE void *take(Arena *arena, size_t size) {
  size_t start = round_up((size_t)arena->memory + arena->used, CACHE_LINE);
  arena->used = start + size - (size_t)arena->memory;
  return (void *)start;
}

// Runs `takes` to learn the size, and again once the memory is there. The caller frees it.
#define FILL_ARENA(arena, takes)                                                                   \
  for (int pass_ = 0; pass_ < 2; pass_++) {                                                        \
    takes;                                                                                         \
    if (!pass_)                                                                                    \
      (arena) = (Arena){malloc((arena).used + CACHE_LINE), 0};                                     \
  }
