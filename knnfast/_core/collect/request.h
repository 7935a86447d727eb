// What a search asks of an engine, and where the answer goes.
#pragma once

#include "metric/points.h"

// How the gap on an axis becomes a term of the sum. LARGEST keeps the largest gap instead.
typedef enum { SQUARE, ABSOLUTE, LARGEST, WHOLE_POWER, REAL_POWER } Power;

// How the sum becomes the distance. The last two are for unit vectors: cosine and haversine.
typedef enum { NO_ROOT, SQUARE_ROOT, PTH_ROOT, HALVED, ARC } Root;

typedef struct {
  Power power;
  Root root;
  double p;
  const double *periods; // NULL, or one per axis with 0 for an open axis
  size_t dims;           // for HALVED alone
} Metric;

typedef enum { NEAREST, COUNT, WITHIN } Goal;

// When the queries are the data: the rows that a query does not find.
typedef enum { SKIP_NOTHING, SKIP_OWN_ROW, SKIP_UP_TO_OWN_ROW } Skip;

// Each query has a *slot*: its number in the radii and in the results.
typedef struct {
  Goal goal;
  Metric metric;
  size_t k;
  const double *radii; // inclusive. A negative one finds nothing
  size_t radius_step;  // 0 if one radius serves every slot
  const uint8_t *mask; // NULL, or nonzero for each row that may be found
  Skip skip;

  // NEAREST fills k distances and indices a slot. COUNT fills one index a slot with the count.
  // WITHIN fills the range that `offsets` gives the slot, which a COUNT has sized.
  double *distances; // WITHIN may leave them out
  intptr_t *indices;
  const intptr_t *offsets;
  bool by_row; // WITHIN orders by row, not by distance
} Request;

#define MISSING INTPTR_MAX

typedef enum { SUCCESS, OUT_OF_MEMORY, DISTANCE_OVERFLOW, INPUT_CHANGED } Status;
