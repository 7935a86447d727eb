// The KD-tree in flat arrays.
//
// Leaves are full, bar the last, and so are nodes. So the shape follows from the number of points
// alone: it needs no pointers, and no data can make it deep. A *node* has eight children, whose
// boxes fill the lanes of a vector. Leaves are level 0, and child c of node i is number 8 i + c on
// the level below. The data decides only the order of the points, and boxes may overlap.
//
// The points under a node are at the positions from first_position to end_position (walk.h):
//
//     for (size_t position = first; position < end; position += BLOCK)
//       the block is block_at(tree, dims, position), its rows are at points.rows + position, and
//       first_lanes(end - position) hold points;
//
// An array by position has points.count entries, and BLOCK more if it is read as vectors. One by
// child has FANOUT * (first_on[height] + 1), and a node's eight start at
// FANOUT * (first_on[level] + number).
#pragma once

#include "collect/request.h"
#include "tree/links.h"

enum { FANOUT = 8, MAX_HEIGHT = 10 }; // 8^10 leaves hold more points than rows can number

typedef struct {
  Points points;    // float64 or float32, in blocks. The last is filled with its last point
  size_t leaf_size; // a multiple of BLOCK
  int height;       // the root's level, at least 1
  size_t nodes_on[MAX_HEIGHT + 1];
  size_t first_on[MAX_HEIGHT + 1]; // where each level above 0 starts in the arrays below
  double *boxes;                   // [node][axis][low, high][child]: the tight box of each child
  int32_t *lowest_rows;            // [node][child]
  Link *links;                     // [node][child]
  Hierarchy linked;                // for the nearest rows
  size_t row_count;                // more than the points, if they are those that the mask shows
  size_t patience; // the work after which a call gives up, even within a query or a flock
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

INLINE Hierarchy levels_of(const Tree *tree) {
  return (Hierarchy){tree->boxes, tree->lowest_rows, tree->links, tree->first_on[tree->height] + 1,
                     tree->height};
}

INLINE double *boxes_in(const Hierarchy *hierarchy, size_t dims, size_t node) {
  return hierarchy->boxes + node * dims * 2 * FANOUT;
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

// Copies in the points under nodes [start, stop) of level 1, given `points.rows`, with their boxes.
// Then, unless `numbers` is NULL, gives each row its number from there.
KERNEL(void, fill_leaves,
       (const Tree *tree, const Points *source, const int32_t *numbers, size_t start, size_t stop));
KERNEL(void, fill_upper_levels, (const Tree *tree));
// Sets the boxes and lowest rows of nodes [start, stop), once those of earlier nodes are set. Given
// a mask, it shrinks ones that are set already to the rows that are shown.
KERNEL(void, enclose_nodes,
       (const Tree *tree, const Hierarchy *hierarchy, const uint8_t *mask, size_t start,
        size_t stop));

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

// The same in blocks. A term that is not a plain power takes several times as long.
INLINE size_t work_budget(const Tree *tree, const Metric *metric) {
  bool plain = metric->p == 1 || metric->p == 2 || metric->p == INFINITY;
  return WORK_BUDGET / (tree->points.dims * (plain ? 1 : 8)) + 1;
}

// Searches queries [*next, stop) of the batch's order and advances `next`. It returns early once it
// has worked for a few milliseconds, so that the caller stays responsive.
KERNEL(Status, search_tree,
       (const Tree *tree, const Request *request, const Batch *batch, size_t *next, size_t stop));

// Writes the distance from a query to each of positions [start, stop), at its row.
KERNEL(void, measure_rows,
       (const Tree *tree, const Metric *metric, const double *query, double *distances,
        size_t start, size_t stop));

// Counts the rows inside a box, and lists them in no order unless `rows` is NULL. It stops at
// `most`.
KERNEL(size_t, find_in_box,
       (const Tree *tree, const double *low, const double *high, intptr_t *rows, size_t most));
