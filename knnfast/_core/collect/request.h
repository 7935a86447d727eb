// What a search asks of an engine, and where the answer goes.
#pragma once

#include "collect/hits.h"
#include "metric/metric.h"
#include "metric/points.h"

#define EVERY_GOAL(X) X(NEAREST) X(COUNT) X(WITHIN)
// When the queries are the data: the rows that a query does not find.
#define EVERY_SKIP(X) X(SKIP_NOTHING) X(SKIP_OWN_ROW) X(SKIP_UP_TO_OWN_ROW)

typedef enum { EVERY_GOAL(AS_ENUMERATOR) } Goal;
typedef enum { EVERY_SKIP(AS_ENUMERATOR) } Skip;
#define GOAL_NAMES EVERY_GOAL(AS_WORD)
#define SKIP_NAMES EVERY_SKIP(AS_WORD)

// Each query has a *slot*: its number in the radii and in the results.
typedef struct {
  Goal goal;
  Metric metric;
  size_t k;
  const double *radii; // inclusive. A negative one finds nothing, unless the root is AS_GIVEN
  size_t radius_step;  // 0 if one radius serves every slot
  const uint8_t *mask; // NULL, or nonzero for each row that may be found
  Skip skip;

  // NEAREST fills k distances and indices a slot. COUNT fills one index a slot with the count.
  // WITHIN appends the hits to the list, which is one thread's own. It counts too, unless
  // `indices` is NULL.
  double *distances;
  intptr_t *indices;
  HitList *list;
} Request;

// Whether the query comes upon its own row, which must then be taken out of its answer.
INLINE bool meets_own_row(const Request *request, size_t slot) {
  return request->skip == SKIP_OWN_ROW && request->metric.root != AS_GIVEN &&
         (!request->mask || request->mask[slot]);
}

#define MISSING INTPTR_MAX
