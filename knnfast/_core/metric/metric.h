// A metric as the kernels see it: a distance is the *root* of a *sum* of one *term* for each axis.
#pragma once

#include "metric/power.h"

// How the sum becomes the distance. HALVED and ARC are for unit vectors: cosine and haversine.
// Under AS_GIVEN, an engine of the metric's own offers finished distances in place of sums. They
// may be negative, NaN is never found, and a point need not be at 0 from itself.
#define EVERY_ROOT(X) X(NO_ROOT) X(SQUARE_ROOT) X(PTH_ROOT) X(HALVED) X(ARC) X(AS_GIVEN)

typedef enum { EVERY_ROOT(AS_ENUMERATOR) } Root;
#define ROOT_NAMES EVERY_ROOT(AS_WORD)

typedef struct {
  Power power;
  Root root;
  double p;
  size_t dims;
  const double *periods; // NULL, or one per axis with 0 for an open axis
  bool directions;       // whether the rows of a matrix stand for their unit vectors
  double sphere_radius;  // for ARC
} Metric;

// Whether a root takes one instruction at most.
static inline bool is_quick_root(Root root) {
  return root == NO_ROOT || root == SQUARE_ROOT || root == HALVED;
}
