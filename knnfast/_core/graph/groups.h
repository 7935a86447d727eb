// Disjoint sets that threads may join at once (Anderson and Woll, 1991).
//
// Each item has a parent no higher than itself, and the lowest of a *group* is its own parent. A
// parent is only ever replaced by a lower item of the same group, so a stale one is still right.
#pragma once

#include "platform/atomic.h"

INLINE int32_t lowest_of(int32_t *parents, int32_t item) {
  for (;;) {
    int32_t parent = LOAD_SHARED(int32_t, parents + item);
    int32_t above = LOAD_SHARED(int32_t, parents + parent);
    if (above == parent)
      return parent;
    STORE_SHARED(int32_t, parents + item, above);
    item = above;
  }
}

// Returns whether they were apart.
INLINE bool join(int32_t *parents, int32_t a, int32_t b) {
  while ((a = lowest_of(parents, a)) != (b = lowest_of(parents, b)))
    if (replace_shared(parents + GREATER(a, b), GREATER(a, b), LESSER(a, b)))
      return true;
  return false;
}
