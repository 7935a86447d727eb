// Searching the tree within a radius: counts, hits, and histograms of the distances of pairs.
//
// Each kernel takes queries [*next, stop) of the batch's order, a group at a time, and advances
// `next`. It returns early once it has worked for a few milliseconds.
#pragma once

#include "tree/tree.h"

enum { GROUP = 32 }; // neighbouring queries that walk the tree together: the bits of a word

// The hits of a run of groups, kept until all the counts are known and give each query its place
// in the results. So the tree is walked once. For each group, the log holds the number of points
// found, then their ids, then for each a word that tells which of the queries found it.
typedef struct {
  bool of_rows; // whether the ids are rows, and not positions
  bool by_row;  // whether they are in order of row
  bool too_big; // a group found too much to hold: the counts are right, but the log is not
  int32_t *words;
  size_t size, capacity;
  size_t most_found; // by one group
  size_t hits;
} HitLog;

// Serves a COUNT request, and notes the hits in `log` unless that is NULL.
KERNEL(Status, find_hits,
       (const Tree *tree, const Request *request, const Batch *batch, size_t *next, size_t stop,
        HitLog *log));

// Serves a WITHIN request from the log of queries [start, stop). A log of rows gives indices,
// or (slot, row) in place of each if `as_pairs`. Distances need a log of positions.
KERNEL(Status, write_hits,
       (const Tree *tree, const Request *request, const Batch *batch, size_t start, size_t stop,
        const HitLog *log, bool as_pairs));

// Bin i takes the pairs that are within radius i and no earlier one.
typedef struct {
  Metric metric;
  size_t bins;
  const double *radii;         // ascending
  const double *query_weights; // by slot, and...
  const double *data_weights;  // ...by row. Both are NULL if pairs are only counted
  bool each_pair_once;         // the queries are the tree's points, and meet only later ones
  struct BinTable *table;      // from prepare_bins, for the caller to free
} Histogram;

KERNEL(Status, prepare_bins, (const Tree *tree, Histogram *histogram));
KERNEL(Status, fill_bins,
       (const Tree *tree, const Histogram *histogram, const Batch *batch, size_t *next,
        size_t stop));
// Writes a total for each bin: a double if there are weights, or else an int64.
KERNEL(void, read_bins, (const Histogram *histogram, void *totals));
