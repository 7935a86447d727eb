// Sparse rows as the kernels see them.
#pragma once

#include "metric/metric.h"
#include "metric/points.h"
#include "platform/status.h"

// A row's *entries* are its values that are not zero, each with its column. Columns ascend.
typedef struct {
  const int32_t *offsets; // row i has entries offsets[i] to offsets[i + 1]
  const int32_t *columns;
  const void *values;
  Dtype dtype;
  size_t count;
  size_t longest; // no row has more entries
} SparseRows;

// What a distance is made of: the gaps that a Metric describes, minus the products, or Jaccard's
// sets of columns.
#define EVERY_MEASURE(X) X(OF_GAPS) X(OF_PRODUCTS) X(OF_SETS)
typedef enum { EVERY_MEASURE(AS_ENUMERATOR) } Measure;
#define MEASURE_NAMES EVERY_MEASURE(AS_WORD)

INLINE size_t entry_count(const SparseRows *rows, size_t row) {
  return (size_t)(rows->offsets[row + 1] - rows->offsets[row]);
}

// The place of the last of some ascending columns that is at most `column`, or else 0.
INLINE size_t last_at_most(const int32_t *columns, size_t count, int32_t column) {
  size_t at = 0;
  for (; count > 1; count -= count / 2)
    at += columns[at + count / 2] <= column ? count / 2 : 0;
  return at;
}

// Sorts the columns of rows [start, stop) in place, and writes the entry that each came from.
// Equal columns keep their order. Returns false if it is out of memory.
KERNEL(bool, sort_columns, (const SparseRows *rows, size_t start, size_t stop, int32_t *sources));

// The table of distances from a to b is filled for this many rows of a at a time.
enum { SPARSE_BAND = 128 };

// Fills one band of that C-ordered table, for blocks [start, stop) of the rows of b.
KERNEL(Status, fill_sparse_table,
       (const Metric *metric, Measure measure, const SparseRows *a, const SparseRows *b,
        size_t band, size_t start, size_t stop, double *distances));
