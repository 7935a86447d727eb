// Kernel density on the tree: for each query, the sum over the points of weight times *height*,
// where a height is the kernel's value at the point's distance, and is 1 at distance 0.
#pragma once

#include "tree/tree.h"

#define EVERY_SHAPE(X) X(GAUSSIAN) X(TOPHAT) X(EPANECHNIKOV) X(EXPONENTIAL) X(LINEAR) X(COSINE)
typedef enum { EVERY_SHAPE(AS_ENUMERATOR) } Shape;
#define SHAPE_NAMES EVERY_SHAPE(AS_WORD)

// The weights, which are positive and at most 1, as the tree is laid out.
typedef struct {
  double *of_points; // [position], and 0 where there is no point
  double *of_nodes;  // [node][child]
  double total;
} Weights;

typedef struct {
  Metric metric; // of a plain power
  Shape shape;
  double bandwidth;
  double absolute, relative; // a total may be off by the one, plus the other times itself
  double *logarithms;        // by slot. NaN where the distances are beyond float64
} Density;

// Lays out weights that go by row. Both arrays are one allocation, for the caller to free.
KERNEL(Status, weigh_tree, (const Tree *tree, const double *by_row, Weights *weights));

// Takes queries [*next, stop) of the batch's order, and advances `next`. It returns early once it
// has worked for a few milliseconds.
KERNEL(Status, sum_heights,
       (const Tree *tree, const Weights *weights, const Density *density, const Batch *batch,
        size_t *next, size_t stop));
