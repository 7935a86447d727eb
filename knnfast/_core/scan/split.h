// A point, taken from a centre, as its length and its direction in small whole numbers.
#pragma once

#include "bytetile/code_tile.h"

// A shorter point is taken to be at the centre.
#define LEAST_SQUARE 0x1p-700

typedef enum { SHORTS = 2, BYTES = 4 } Packing; // by the numbers in a word

typedef struct {
  Packing packing;
  size_t words;
  int highest;    // no number is larger in size
  double *centre; // [padded axis]
  bool centred;   // whether it is anything but zeros
} Splitter;

// The point is `step` times its numbers, apart from a remainder whose length is `error`. One whose
// length cannot be trusted has a square of -INFINITY.
typedef struct {
  double square, length, step, error;
  int32_t total; // of its numbers
} Split;

INLINE size_t split_words(size_t dims, Packing packing) {
  return round_up(dims, packing * WORDS_A_STEP) / packing;
}

#define choose_centre TARGETED(choose_centre)
#define split_row TARGETED(split_row)

void choose_centre(Splitter *splitter, const Source *data);

// Writes the numbers, each plus `shift`, in an order of the axes that is the same for all rows.
Split split_row(const Splitter *splitter, const Source *source, size_t row, int shift,
                int32_t *words);
