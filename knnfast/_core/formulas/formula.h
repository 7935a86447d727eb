// The distances that are not a norm of the plain gaps between two points. Each is added up in
// float64 from the first axis to the last, one pair to a lane, as in reference/_distance.py.
#pragma once

#include "metric/metric.h"
#include "metric/points.h"
#include "platform/status.h"

// WEIGHTED multiplies each axis's term. FACTORED takes the length of a matrix times the gaps. Both
// subtract first, so that an offset which the points share costs no accuracy.
#define EVERY_KIND(X)                                                                              \
  X(INNER_PRODUCT) X(CANBERRA) X(BRAYCURTIS) X(NAN_EUCLIDEAN) X(WEIGHTED) X(FACTORED)
typedef enum { EVERY_KIND(AS_ENUMERATOR) } Kind;
#define KIND_NAMES EVERY_KIND(AS_WORD)

INLINE bool is_ratio(Kind kind) { return kind == CANBERRA || kind == BRAYCURTIS; }

enum { FACTOR_ROWS_AT_ONCE = 4 };

typedef struct {
  Kind kind;
  Metric norm; // the Lp metric of the gaps, once they are weighted, multiplied or left out
  size_t axis_count;
  const intptr_t *axes;           // those that count, in the order in which they are taken
  const double *weights, *scales; // WEIGHTED, for each of those: of the term, and of the gap
  size_t rank;                    // FACTORED: a multiple of FACTOR_ROWS_AT_ONCE
  const double *factor;           // [rank][axis_count], with zeros below the diagonal
} Formula;

// A table of all distances is filled a patch at a time: so many queries against so many points.
enum { PATCH_QUERIES = 32, PATCH_POINTS = 16 * BLOCK };

// Sums of such values cannot overflow. A ratio of sums that did could be finite, and wrong.
#define LARGEST_ADDED 1e290

// Patches are numbered row after row. `turned` fills the table with a row for each point of the
// data. The points need not have been checked: a bad value is a DISTANCE_OVERFLOW too.
KERNEL(Status, fill_patches,
       (const Formula *formula, const Points *queries, const Points *data, double *distances,
        bool turned, size_t start, size_t stop));

// Writes rows [start, stop) less their means. A constant row becomes exactly zero.
KERNEL(void, centre_rows, (const Points *points, size_t start, size_t stop, double *centred));

#ifdef TARGET
#include "metric/gather.h"
#include "metric/tile.h"

// A block of points, and the room to measure it.
typedef struct {
  const Formula *formula;
  Source data;
  double *block, *gaps, *origin; // origin: a point of zeros
  void *memory;
} Gauge;

#define multiply_gaps TARGETED(multiply_gaps)
#define open_gauge TARGETED(open_gauge)
#define measure_loaded TARGETED(measure_loaded)

// Replaces a block of gaps with their products by the factor, and returns the sums of squares.
BlockValues multiply_gaps(const Formula *formula, double *gaps);

// Returns false if it is out of memory. The caller frees `memory`.
bool open_gauge(Gauge *gauge, const Formula *formula, const Points *data);

// Loads the first BLOCK of `count` positions from `start`, as gather_block does.
INLINE void load_gauge(Gauge *gauge, const int32_t *order, size_t start, size_t count) {
  gather_block(&gauge->data, order, start, count, gauge->block);
}

// The distances from each of the queries to the loaded points.
void measure_loaded(Gauge *gauge, const double *const *queries, size_t count,
                    BlockValues *distances);
#endif
