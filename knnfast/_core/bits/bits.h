// Rows held as bits. Every metric here follows from three counts: the *mismatches* of a query and a
// row, which are the columns where they differ, and the *size* of each, which is its set bits.
//
// Rows are stored a stripe of 512 at a time. A *slice* is a vector with one bit of each, so a query
// reads only the slices of the columns that it has set, and counts them for all 512 rows at once.
// Those counts are slices too, one for each binary *digit*.
//
// A column of categories holds a code, and has a slice for each *plane*, or bit of the codes.
#pragma once

#include "collect/request.h"

#define EVERY_COEFFICIENT(X)                                                                       \
  X(MISMATCHES) X(HAMMING) X(ROGERSTANIMOTO) X(JACCARD) X(DICE) X(SOKALSNEATH) X(RUSSELLRAO) X(YULE)
// What a value stands for: eight columns, whether it is not zero, or a code.
#define EVERY_READING(X) X(PACKED) X(TRUTHS) X(CATEGORIES)

typedef enum { EVERY_COEFFICIENT(AS_ENUMERATOR) } Coefficient;
typedef enum { EVERY_READING(AS_ENUMERATOR) } Reading;
#define COEFFICIENT_NAMES EVERY_COEFFICIENT(AS_WORD)
#define READING_NAMES EVERY_READING(AS_WORD)

enum {
  WORD_BITS = 32,
  BIT_STRIPE = WORD_BITS * BLOCK,
  SLICES_A_STEP = 16, // that are counted together
  RUN_DIGITS = 8,     // that stay in registers
  MOST_DIGITS = 27,
  MOST_COLUMNS = (1 << MOST_DIGITS) - WORD_BITS, // so that a slice's offset fits in 31 bits
  MOST_BIT_QUERIES = 128,                        // that go through the data together
};

typedef struct {
  Coefficient coefficient;
  Reading reading;
  size_t count, columns, planes;
  size_t words;  // of a row's plane
  size_t digits; // of a count of columns
  size_t lanes;  // the words of a slice, which are fewer than a vector's if the rows are few
  // A stripe has its slices as [column][plane], and then digits + 1 slices that hold each row's
  // *blanks*: the columns less its size. The last of those is always zero.
  int32_t *stripes;
} Bits;

// Works out the fields that follow from the others.
INLINE void lay_out_bits(Bits *bits) {
  bits->words = (bits->columns + WORD_BITS - 1) / WORD_BITS;
  bits->digits = (size_t)GREATER(bit_length((unsigned)bits->columns), RUN_DIGITS);
  bits->lanes = LESSER((bits->count + WORD_BITS - 1) / WORD_BITS, BLOCK);
}

INLINE size_t stripe_count(const Bits *bits) { return (bits->count + BIT_STRIPE - 1) / BIT_STRIPE; }
INLINE size_t blanks_offset(const Bits *bits) { return bits->columns * bits->planes * bits->lanes; }

INLINE size_t words_a_stripe(const Bits *bits) {
  return blanks_offset(bits) + (bits->digits + 1) * bits->lanes;
}

// With room for a last step to overhang the columns.
INLINE size_t words_in_all(const Bits *bits) {
  return stripe_count(bits) * words_a_stripe(bits) + SLICES_A_STEP * bits->planes * BLOCK;
}

// As many as `most`, unless what they pick would take more than a few megabytes.
INLINE size_t queries_together(const Bits *bits, size_t most) {
  return LESSER((1 << 20) / (bits->columns * (bits->planes + 1)) + 1, most);
}

// Fills stripes [start, stop). `seen` gets as many bits as the largest value has, or is -1 if
// any is not a whole number that can be a code.
KERNEL(Status, pack_stripes,
       (const Bits *bits, const Points *points, size_t start, size_t stop, int32_t *seen));

// Writes ascending rows as [row][plane][word], with `stride` words to a row.
KERNEL(void, unpack_rows,
       (const Bits *bits, const intptr_t *rows, size_t count, int32_t *words, size_t stride));

// Queries [start, stop), at most MOST_BIT_QUERIES. NULL stands for the rows themselves.
KERNEL(Status, search_bits,
       (const Bits *bits, const Request *request, const Points *queries, size_t start,
        size_t stop));

// A table of all distances is filled a patch at a time, row after row of them.
enum { QUERIES_A_PATCH = 16, STRIPES_A_PATCH = 16 };
KERNEL(Status, fill_bit_patches,
       (const Bits *bits, const Points *queries, double *distances, size_t start, size_t stop));

#ifdef TARGET
#define pack_query TARGETED(pack_query)

// Writes a row as [plane][word]. For categories, a last plane marks the *strangers*: the values
// that have no code.
void pack_query(const Bits *bits, const Points *queries, size_t row, int32_t *words);
#endif
