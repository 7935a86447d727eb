// A kernel is compiled once per target, under a name that ends in the target's.
#pragma once

#include "platform/compiler.h"

#define JOIN_NOW(name, target) name##_##target
#define JOIN(name, target) JOIN_NOW(name, target)
#define TARGETED(name) JOIN(name, TARGET)

// KERNEL declares every build of a function. Kernels define and call `TARGETED(name)`; the
// bindings call `name_on(target)`, where targets are numbered as in TARGET_NAMES.
#if defined(__x86_64__) || defined(_M_X64)
#define TARGET_NAMES "portable avx2 avx512 amx" // only the code tile has a build for AMX
#define EVERY_BUILD(name) name##_portable, name##_avx2, name##_avx512, name##_avx512
#elif defined(__aarch64__) || defined(_M_ARM64)
#define TARGET_NAMES "portable neon"
#define EVERY_BUILD(name) name##_portable, name##_neon
#else
#define TARGET_NAMES "portable"
#define EVERY_BUILD(name) name##_portable
#endif

#ifdef TARGET
#define KERNEL(result, name, parameters) result TARGETED(name) parameters
#else
#define KERNEL(result, name, parameters)                                                           \
  typedef result name##_function parameters;                                                       \
  name##_function EVERY_BUILD(name);                                                               \
  INLINE name##_function *name##_on(int target) {                                                  \
    name##_function *const builds[] = {EVERY_BUILD(name)};                                         \
    return builds[target];                                                                         \
  }                                                                                                \
  typedef int name##_declared
#endif
