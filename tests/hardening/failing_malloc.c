// Preloaded over glibc's allocator, to fail a chosen one of the allocations that the kernels make.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

enum { MOST_SPANS = 256 };
static uintptr_t starts[MOST_SPANS], stops[MOST_SPANS];
static size_t spans;

long countdown; // the allocation that brings this to 0 fails

void watch_code(uintptr_t start, uintptr_t stop) {
  starts[spans] = start;
  stops[spans++] = stop;
}

static bool fails(void *caller) {
  for (size_t i = 0; countdown && i < spans; i++)
    if (starts[i] <= (uintptr_t)caller && (uintptr_t)caller < stops[i])
      return !--countdown;
  return false;
}

void *malloc(size_t size) {
  return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
  return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size) {
  return fails(__builtin_return_address(0)) ? NULL : __libc_realloc(memory, size);
}
