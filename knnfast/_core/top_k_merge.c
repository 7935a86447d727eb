// A merge sort of a long line's candidates, in steps that threads can share.
#include <stdlib.h>

#include "keys.h"

enum { VALUES_AHEAD = 32 }; // how far the prefetch runs before the copy

// sort_pairs reads a vector past its pairs, where another thread may be writing, so it gets a copy.
Status TARGETED(sort_runs)(const Candidates *candidates, size_t run, size_t start, size_t stop) {
  size_t room = LESSER(run, candidates->count) + VI_LANES;
  int64_t *memory = malloc(room * (2 * sizeof(int64_t) + 3 * sizeof(int32_t)));
  if (!memory)
    return OUT_OF_MEMORY;
  int32_t *words = (int32_t *)(memory + 2 * room);
  Pairs pairs = {memory, words + room}, spare = {memory + room, words + 2 * room};
  for (; start < stop; start += run) {
    size_t count = LESSER(candidates->count - start, run);
    Pairs own = {candidates->keys + start, candidates->indices + start};
    copy_pairs(pairs, own, count);
    sort_pairs(pairs, count, spare, words);
    copy_pairs(own, pairs, count);
  }
  free(memory);
  return SUCCESS;
}

// How many of the first `count` of two merged runs come from the left one, which wins ties.
static size_t share_of_left(const int64_t *left, size_t left_count, const int64_t *right,
                            size_t right_count, size_t count) {
  size_t low = count - LESSER(count, right_count), high = LESSER(count, left_count);
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (left[middle] <= right[count - middle - 1])
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// Fills places [start, stop), which lie within the two runs that begin at `first`.
static void merge_two(Candidates from, Candidates to, size_t first, size_t run, size_t start,
                      size_t stop) {
  size_t middle = LESSER(first + run, from.count), end = LESSER(middle + run, from.count);
  size_t left = first + share_of_left(from.keys + first, middle - first, from.keys + middle,
                                      end - middle, start - first);
  size_t right = middle + (start - left);
  for (; start < stop && left < middle && right < end; start++) {
    size_t takes_right = from.keys[right] < from.keys[left];
    size_t taken = left + ((right - left) & (0 - takes_right)); // a branch would be a coin toss
    to.keys[start] = from.keys[taken];
    to.indices[start] = from.indices[taken];
    left += 1 - takes_right;
    right += takes_right;
  }
  size_t rest = left < middle ? left : right;
  copy_pairs((Pairs){to.keys + start, to.indices + start},
             (Pairs){from.keys + rest, from.indices + rest}, stop - start);
}

void TARGETED(merge_runs)(const Candidates *from, const Candidates *to, size_t run, size_t start,
                          size_t stop) {
  for (size_t first = start - start % (2 * run); first < stop; first += 2 * run)
    merge_two(*from, *to, first, run, GREATER(start, first), LESSER(stop, first + 2 * run));
}

INLINE void copy_values(size_t size, const Lines *line, const int32_t *indices, size_t start,
                        size_t stop, Results results) {
  ptrdiff_t stride = line->strides[0];
  for (size_t i = start; i < stop; i++) {
    PREFETCH(line->values + indices[LESSER(i + VALUES_AHEAD, stop - 1)] * stride);
    memcpy(results.values + i * size, line->values + indices[i] * stride, size);
    results.indices[i] = indices[i];
  }
}

void TARGETED(report_candidates)(const Lines *line, const int32_t *indices, size_t start,
                                 size_t stop, Results results) {
  WITH_FORMAT(line, format, copy_values(format.size, line, indices, start, stop, results));
}
