// A metric as the kernels see it: a distance is the *root* of a *sum* of one *term* for each axis.
#pragma once

#include "platform/compiler.h"

// How the gap on an axis becomes a term. LARGEST keeps the largest gap in place of a sum.
#define EVERY_POWER(X) X(SQUARE) X(ABSOLUTE) X(LARGEST) X(WHOLE_POWER) X(REAL_POWER)
// How the sum becomes the distance. The last two are for unit vectors: cosine and haversine.
#define EVERY_ROOT(X) X(NO_ROOT) X(SQUARE_ROOT) X(PTH_ROOT) X(HALVED) X(ARC)

typedef enum { EVERY_POWER(AS_ENUMERATOR) } Power;
typedef enum { EVERY_ROOT(AS_ENUMERATOR) } Root;
#define POWER_NAMES EVERY_POWER(AS_WORD)
#define ROOT_NAMES EVERY_ROOT(AS_WORD)

typedef struct {
  Power power;
  Root root;
  double p;
  size_t dims;
  const double *periods; // NULL, or one per axis with 0 for an open axis
  bool directions;       // whether the rows of a matrix stand for their unit vectors
} Metric;

// Whether a term takes no exponent.
static inline bool is_plain_power(Power power) {
  return power == SQUARE || power == ABSOLUTE || power == LARGEST;
}

// Whether terms take no exponent and are added.
static inline bool is_summed_plainly(Power power) { return power == SQUARE || power == ABSOLUTE; }

// Whether a root takes one instruction at most.
static inline bool is_quick_root(Root root) {
  return root == NO_ROOT || root == SQUARE_ROOT || root == HALVED;
}
