// Values that threads read and write at once. Each access is whole, and orders no other.
#pragma once

#include "platform/compiler.h"

#if defined(_MSC_VER) && !defined(__clang__)
#define LOAD_SHARED(type, address) (*(const volatile type *)(address))
#define STORE_SHARED(type, address, value) (*(volatile type *)(address) = (value))

INLINE bool replace_shared(int32_t *address, int32_t expected, int32_t value) {
  return _InterlockedCompareExchange((volatile long *)address, value, expected) == expected;
}
#else
#define LOAD_SHARED(type, address) __atomic_load_n(address, __ATOMIC_RELAXED)
#define STORE_SHARED(type, address, value) __atomic_store_n(address, value, __ATOMIC_RELAXED)

// Stores the value only over the expected one, and returns whether it did.
INLINE bool replace_shared(int32_t *address, int32_t expected, int32_t value) {
  return __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
}
#endif
