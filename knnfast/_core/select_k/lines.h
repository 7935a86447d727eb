// Reading the lines of an array of any layout as keys, and never past its memory.
#pragma once

#include "select_k/keys.h"

enum {
  MOST_VALUE_BYTES = 8,
  STAGED_LINES = VI_LANES, // strided lines are copied together, as they may share cache lines...
  STAGED_BYTES = 1 << 24,  // ...unless they would take more than this
  STAGED_AT_A_TIME = 64,
};

// Contiguous values. Memory may be read up to `end`, which can be past them.
typedef struct {
  const char *values, *end;
} Line;

INLINE size_t length_of(const Lines *lines) { return (size_t)lines->shape[lines->ndim - 1]; }

INLINE Keys whole_vector(Format format, Line line, size_t i, int32_t flips) {
  return keys_of(format, line.values + i * format.size, flips);
}

// The last vector of a line may overhang it, but not the memory.
INLINE Keys last_vector(Format format, Line line, size_t i, int32_t flips) {
  const char *from = line.values + i * format.size;
  int64_t padded[VI_LANES];
  if (RARELY((size_t)(line.end - from) < VI_LANES * format.size)) {
    memset(padded, 0, sizeof padded);
    from = memcpy(padded, from, (size_t)(line.end - from));
  }
  return keys_of(format, from, flips);
}

INLINE const char *start_of(const Lines *lines, size_t number) {
  const char *start = lines->values;
  for (int axis = lines->ndim - 2; axis > 0; axis--) {
    start += (ptrdiff_t)(number % (size_t)lines->shape[axis]) * lines->strides[axis];
    number /= (size_t)lines->shape[axis];
  }
  return start + (ptrdiff_t)number * lines->strides[0];
}

// Where the memory ends if the array has no gaps and runs forward, and otherwise NULL.
INLINE const char *dense_end(const Lines *lines) {
  ptrdiff_t bytes = (ptrdiff_t)lines->size;
  for (int axis = lines->ndim - 1; axis >= 0; bytes *= lines->shape[axis--])
    if (lines->strides[axis] != bytes && lines->shape[axis] > 1)
      return NULL;
  return lines->values + bytes;
}

// Lines are read in batches. Those that are not contiguous are first copied to a stage.
typedef struct {
  const Lines *lines;
  const char *dense_end;
  size_t line_bytes, pitch; // the pitch of the stage is 0 if there is none
  size_t batch;
} Reader;

INLINE Reader reader_for(const Lines *lines, size_t count) {
  size_t bytes = length_of(lines) * lines->size;
  Reader reader = {lines, dense_end(lines), bytes, 0, STAGED_LINES};
  if (!reader.dense_end && lines->strides[lines->ndim - 1] != (ptrdiff_t)lines->size) {
    reader.pitch = (round_up(bytes, CACHE_LINE) | CACHE_LINE) +
                   VI_LANES * MOST_VALUE_BYTES; // off the cache's sets
    reader.batch = LESSER(LESSER(STAGED_BYTES / bytes + 1, STAGED_LINES), count);
  }
  return reader;
}

INLINE void read_lines(Format format, const Reader *reader, size_t first, size_t count, char *stage,
                       Line *batch) {
  const Lines *lines = reader->lines;
  for (size_t j = 0; j < count; j++) {
    const char *start = start_of(lines, first + j);
    batch[j] = (Line){start, reader->dense_end ? reader->dense_end : start + reader->line_bytes};
  }
  if (!reader->pitch)
    return;
  ptrdiff_t length = lines->shape[lines->ndim - 1], stride = lines->strides[lines->ndim - 1];
  for (ptrdiff_t start = 0; start < length; start += STAGED_AT_A_TIME)
    for (size_t j = 0; j < count; j++) {
      const char *from = batch[j].values;
      char *to = stage + j * reader->pitch;
      for (ptrdiff_t i = start, stop = LESSER(start + STAGED_AT_A_TIME, length); i < stop; i++)
        memcpy(to + i * format.size, from + i * stride, format.size);
    }
  for (size_t j = 0; j < count; j++)
    batch[j] = (Line){stage + j * reader->pitch, stage + (j + 1) * reader->pitch};
}

// Writes the value at `index`, and the index, to one place of the results.
INLINE void report(Format format, Line line, size_t index, Results results, size_t place) {
  results.indices[place] = (intptr_t)index;
  memcpy(results.values + place * format.size, line.values + index * format.size, format.size);
}

// For lines that are short, with a small k. Returns false, having done nothing, for others.
#define select_across_lanes TARGETED(select_across_lanes)
bool select_across_lanes(const Lines *lines, size_t k, size_t start, size_t stop, Results results);
