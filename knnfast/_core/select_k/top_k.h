// The k first values along the last axis of an array.
//
// Each value has a 64-bit *key*, whose order is the one asked for, and ties go to the lower index.
// A *line* is the values along the axis, and lines are numbered in C order.
#pragma once

#include "platform/status.h"
#include "platform/targets.h"

typedef enum { FLOATING, SIGNED, UNSIGNED } Kind;

typedef struct {
  const char *values;
  Kind kind;
  size_t size; // of a value, in bytes
  bool largest;
  int ndim;
  const ptrdiff_t *shape, *strides;
} Lines;

// k of each for every line.
typedef struct {
  char *values;
  intptr_t *indices;
} Results;

KERNEL(Status, select_lines,
       (const Lines *lines, size_t k, size_t start, size_t stop, Results results));

// A line too long to take in one go is done in steps, which pass on keys with their indices.
typedef struct {
  int64_t *keys;
  int32_t *indices;
  size_t count;
} Candidates;

// Sorting a few more than k costs less than selecting exactly.
INLINE size_t most_candidates(size_t k) { return 2 * k + 32; }

// Finds candidates in a single line, in the order of their indices, that include the k first of
// the keys up to `bound`.
KERNEL(Status, find_candidates, (const Lines *line, size_t k, int64_t bound, Candidates *found));

// Sorts each run of `run` candidates that starts in [start, stop).
KERNEL(Status, sort_runs, (const Candidates *candidates, size_t run, size_t start, size_t stop));

// Fills places [start, stop) of a single line's results from its sorted candidates.
KERNEL(void, report_candidates,
       (const Lines *line, const int32_t *indices, size_t start, size_t stop, Results results));

// Writes places [start, stop) of the result of merging each sorted run with its neighbour. The
// runs must be in the order of their indices.
KERNEL(void, merge_runs,
       (const Candidates *from, const Candidates *to, size_t run, size_t start, size_t stop));
