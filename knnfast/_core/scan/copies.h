// Finding rows of equal values. A copy that is missed only costs time.
#pragma once

#include "metric/points.h"

// A hash table of rows. Its size is a power of two, and it starts as zeros.
typedef struct {
  uint32_t hash, row_plus_one;
} CopySlot;

// Writes for each of rows [start, stop) the first row that equals it. Calls go in order of rows.
// A row is hashed by its product with some `weights`, which are as good as random.
KERNEL(void, find_originals,
       (const Points *points, const double *weights, CopySlot *table, size_t size,
        int32_t *originals, size_t start, size_t stop));
