// Searching the tree within a radius: counts, hits, and histograms of the distances of pairs.
//
// Each kernel takes queries [*next, stop) of the batch's order, a flock at a time, and advances
// `next`. It returns early once it has worked for a few milliseconds. find_hits does so even within
// a flock of several queries, and may then not advance at all.
#pragma once

#include "tree/tree.h"

enum { FLOCK = 32 }; // neighbouring queries that walk the tree together: the bits of a word

// The hits of a run of flocks, kept until all the counts are known and give each query its place
// in the results. So the tree is walked once. For each flock, the log holds the number of points
// found, then their ids, then for each a word that tells which of the queries found it.
typedef struct {
  Order order;  // the ids are rows for ROWS_ALONE, and otherwise positions
  bool too_big; // the log ends before a flock that found too much to hold
  int32_t *words;
  size_t size, capacity;
  size_t most_found; // by one flock
} HitLog;

// Serves a COUNT request if `log` is NULL, and otherwise a WITHIN request, with it as the list.
KERNEL(Status, find_hits,
       (const Tree *tree, const Request *request, const Batch *batch, size_t *next, size_t stop,
        HitLog *log));

// Writes out the log of queries [start, stop).
KERNEL(Status, write_hits,
       (const Tree *tree, const Metric *metric, const Batch *batch, size_t start, size_t stop,
        const HitLog *log, const HitTable *table));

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
