// Rows held as bits. Every metric here follows from three counts: the *mismatches* of a query and a
// row, which are the columns where they differ, and the *size* of each, which is its set bits.
//
// A column holds a code, and each bit of the codes has a *plane*. Only categories need more than
// one. A *word* holds one plane of 32 columns, and a *panel* the words of 64 rows, a row to a lane.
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
  PANEL = 4 * BLOCK,
  WORD_BITS = 32,
  MOST_COLUMNS = 1 << 28, // so that a screen's arithmetic fits in 32 bits
  MOST_BIT_QUERIES = 128, // that go through the data together
};

typedef struct {
  Coefficient coefficient;
  Reading reading;
  size_t count, columns, words, planes;
  int32_t *panels; // [panel][word][plane][lane], with zeros past the last column and row
} Bits;

// A row passes if (mismatches << shift) - slope * size < limit.
typedef struct {
  int32_t slope, limit;
} BitScreen;

typedef struct {
  int32_t mismatches[PANEL];
  size_t query;
} Passed;

typedef struct {
  const Bits *bits;
  size_t count;
  // [query][plane][word]. A last plane marks the *strangers*: values that no row has a code for.
  const int32_t *queries;
  bool has_strangers;
  const BitScreen *screens; // [query]
  int shift;
  const int32_t *zeros; // a query of them, if sizes are needed; else NULL, and slopes are ignored

  // Of the last panel: the sizes of its rows, and the queries for which any passed.
  int32_t sizes[PANEL];
  Passed *passed;
  size_t passed_count;
} BitWork;

INLINE size_t words_a_query(const Bits *bits) { return (bits->planes + 1) * bits->words; }
INLINE size_t words_a_panel(const Bits *bits) { return bits->words * bits->planes * PANEL; }
INLINE size_t panel_count(const Bits *bits) { return (bits->count + PANEL - 1) / PANEL; }

// The bit tile. It goes through panels [start, stop) until a row passes, and returns the next.
typedef size_t BitTile(BitWork *work, size_t start, size_t stop);
KERNEL(size_t, screen_panels, (BitWork * work, size_t start, size_t stop));

// Fills panels [start, stop). Returns the union of the values' bits, which is negative if any is
// not a whole number that can be a code.
KERNEL(int32_t, pack_panels, (const Bits *bits, const Points *points, size_t start, size_t stop));

// Queries [start, stop), which are at most MOST_BIT_QUERIES. NULL stands for the rows themselves.
KERNEL(Status, search_bits,
       (const Bits *bits, BitTile *tile, const Request *request, const Points *queries,
        size_t start, size_t stop));

// A table of all distances is filled a patch at a time, row after row of them.
enum { QUERIES_A_PATCH = 16, PANELS_A_PATCH = 64 };
KERNEL(Status, fill_bit_patches,
       (const Bits *bits, BitTile *tile, const Points *queries, double *distances, size_t start,
        size_t stop));

#ifdef TARGET
#define pack_query TARGETED(pack_query)

// Writes a row as BitWork takes it, and returns whether it has strangers.
bool pack_query(const Bits *bits, const Points *queries, size_t row, int32_t *query);
#endif
