// An inverted index: for each column, the rows that have it. It gives a query's *overlap* with each
// row, a float32 sum over the columns that they share, from which screen.h bounds their distance.
//
// A column's *postings* list its rows, ascending. A *common* column, which many rows have, is held
// whole instead, in floats or rounded to bytes, and is added 16 rows at a time.
#pragma once

#include "collect/request.h"
#include "sparse/rows.h"

// What a shared column adds to the overlap, for the query's value q and the row's x, and the row's
// *size*, which the overlap is set against.
typedef enum {
  NO_SCREEN,   // Chebyshev, and values too large or small to bound: every row is measured
  BY_SQUARES,  // 2 q x, and the sum of x^2
  BY_MINIMA,   // 2 min(|q|, |x|) if their signs agree, and the sum of |x|
  BY_UNSHARED, // |q|^p + |x|^p, and the sum of |x|^p
  BY_ANGLES,   // q x of unit vectors, and no size
  BY_PRODUCTS, // q x, and the row's length
  BY_SETS,     // 1, and the number of entries
} Screen;

// Overlaps are screened for this many rows at a time. Sizes and common columns have whole runs.
enum { RUN = 64 };

// A common column has one posting, whose row is -1 minus its number among the common.
typedef struct {
  int32_t row;
  float value;
} Posting;

typedef struct {
  void *values; // by row: bytes that count steps, or floats if the step is 0. Only 0 stands for 0
  float step;
  float error;   // no value is farther than this from its posting's
  float largest; // of their magnitudes
} Common;

typedef struct {
  SparseRows rows;
  Metric metric;
  Measure measure;
  Screen screen;
  double scale;  // a power of two that brings the largest value to between 1 and 2
  bool is_whole; // whether every value is a whole number
  bool is_positive;

  // Columns that have postings are numbered as *lists*. If `columns` is NULL, each is its own.
  const int32_t *columns;   // by list, ascending
  const int32_t *directory; // by column >> shift: the first list that has as much
  int shift;
  const int32_t *starts; // by list, and one more
  Posting *postings;
  const Common *common;
  float *sizes;
  float least_size, most_size;
} Inverted;

// The column's list, or -1 if no row has it.
INLINE int32_t list_of(const Inverted *index, int32_t column) {
  if (!index->columns)
    return column;
  const int32_t *range = index->directory + (column >> index->shift);
  int32_t list = range[0];
  list += (int32_t)last_at_most(index->columns + list, (size_t)(range[1] - list), column);
  return list < range[1] && index->columns[list] == column ? list : -1;
}

// Chooses the screen and the scale, given the largest magnitude among the values.
KERNEL(void, choose_screen, (Inverted * index, double largest));

// Adds the entries of rows [start, stop) to the counts of their lists. Returns whether their values
// are whole numbers.
KERNEL(bool, count_postings, (const Inverted *index, size_t start, size_t stop, int32_t *counts));

// Writes those entries, and the rows' sizes. `cursors` has each list's next place. Returns false if
// it is out of memory.
KERNEL(bool, write_postings, (const Inverted *index, size_t start, size_t stop, int32_t *cursors));

// What a list would be like as a common column of bytes. If it cannot be one, its error is
// infinite.
KERNEL(void, survey_list, (const Inverted *index, size_t list, Common *column));

// Writes the list's postings to the column's values, which are zeros.
KERNEL(void, hold_whole, (const Inverted *index, size_t list, const Common *column));

// Searches queries from `start` on. It may do fewer than up to `*stop`, and then lowers that.
KERNEL(Status, search_sparse,
       (const Inverted *index, const SparseRows *queries, const Request *request, size_t start,
        size_t *stop));
