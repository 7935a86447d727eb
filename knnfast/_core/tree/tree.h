// The KD-tree in flat arrays.
//
// Every split leaves a power of two of full leaves on its left, so the shape follows from the
// number of points alone: it needs no pointers, and no data can make it deep. Three levels of
// splits make one *node* of eight children, whose boxes fill the lanes of a vector. Leaves are
// level 0, and child c of node i is number 8 i + c on the level below.
#pragma once

#include "collect/request.h"

enum { FANOUT = 8, MAX_HEIGHT = 10 }; // 8^10 leaves hold more points than rows can number

typedef struct {
  Points points;    // float64 or float32, in blocks. The last is filled with its last point
  size_t leaf_size; // a multiple of BLOCK
  int height;       // the root's level, at least 1
  size_t nodes_on[MAX_HEIGHT + 1];
  size_t first_on[MAX_HEIGHT + 1]; // where each level above 0 starts in the arrays below
  double *boxes;                   // [node][axis][low, high][child]: the tight box of each child
  int32_t *lowest_rows;            // [node][child]
} Tree;

// Sets the levels from the count of points and the leaf size, and returns the count of nodes.
INLINE size_t lay_out_levels(Tree *tree) {
  size_t total = 0, count = (tree->points.count + tree->leaf_size - 1) / tree->leaf_size;
  tree->nodes_on[tree->height = 0] = count;
  do {
    count = GREATER((count + FANOUT - 1) / FANOUT, 1);
    tree->nodes_on[++tree->height] = count;
    tree->first_on[tree->height] = total;
    total += count;
  } while (count > 1);
  return total;
}

INLINE double *boxes_of(const Tree *tree, size_t dims, int level, size_t node) {
  return tree->boxes + (tree->first_on[level] + node) * dims * 2 * FANOUT;
}

INLINE int32_t *lowest_rows_of(const Tree *tree, int level, size_t node) {
  return tree->lowest_rows + (tree->first_on[level] + node) * FANOUT;
}

INLINE const void *block_at(const Tree *tree, size_t dims, size_t position) {
  size_t size = tree->points.dtype == FLOAT64 ? sizeof(double) : sizeof(float); // as fill.c checks
  return (const char *)tree->points.values + position * dims * size;
}

// A tree whose points take more than this is prefetched, and its queries are put in order.
enum { CACHED_BYTES = 1 << 21 };
// From this k on, a query's bound is guessed from the last one's, which must then be close. For
// smaller k, distances vary too much from one query to the next.
enum { LEAST_GUESSED_K = 24 };

typedef enum { WIDEST_SPREAD, GREATEST_VARIANCE, CYCLE } SplitRule;

// Arranges rows in tree order, for the data and for batches of queries alike. It works on a 32-bit
// *sketch* of each coordinate, moving all of them from one side to the other at each split. The
// sketches only steer: boxes are taken from the points themselves.
typedef struct {
  Points source;
  SplitRule rule;
  size_t leaf_size;
  size_t stride;        // between the axes of a side: at least the count of points plus BLOCK
  int32_t *sketches[2]; // [side][axis][position]
  int32_t *rows[2];     // [side][position]. The result is on side 0
} Splitter;

// A *region* of depth h is a run of leaf_size * 2^h positions, and is on side h % 2.
// Sketches positions [start, stop) of the region that holds every point.
KERNEL(void, sketch_points, (const Splitter *splitter, int depth, size_t start, size_t stop));
// Splits regions [start, stop) of `depth` down to regions of `last_depth`.
KERNEL(void, split_regions,
       (const Splitter *splitter, int depth, int last_depth, size_t start, size_t stop));

// Copies in the points under nodes [start, stop) of level 1, given `points.rows`, with their boxes.
KERNEL(void, fill_leaves, (const Tree *tree, const Points *source, size_t start, size_t stop));
KERNEL(void, fill_upper_levels, (const Tree *tree));

// Queries, in the order to search them.
typedef struct {
  Points queries;
  const int32_t *order; // their positions, or NULL to take them as stored
} Batch;

// Where the query at a place in the order is, and where its answer goes.
INLINE size_t position_in(const Batch *batch, size_t place) {
  return batch->order ? (size_t)batch->order[place] : place;
}

INLINE size_t slot_of(const Batch *batch, size_t position) {
  return (size_t)row_at(&batch->queries, position);
}

// Blocks times axes that a call measures before it returns: some tens of milliseconds at most.
#define WORK_BUDGET ((size_t)1 << 22)

// Searches queries [*next, stop) of the batch's order and advances `next`. It returns early once it
// has worked for a few milliseconds, so that the caller stays responsive.
KERNEL(Status, search_tree,
       (const Tree *tree, const Request *request, const Batch *batch, size_t *next, size_t stop));

// Counts the rows inside a box, and lists them in no order unless `rows` is NULL. It stops at
// `most`.
KERNEL(size_t, find_in_box,
       (const Tree *tree, const double *low, const double *high, intptr_t *rows, size_t most));
