// Searches under a formula. Requests have the root AS_GIVEN.
#pragma once

#include "collect/request.h"
#include "formulas/codes.h"

// The most queries that go through the data together.
enum { MOST_TOGETHER = 128 };

// Queries [start, stop), which are at most MOST_TOGETHER, against all the data. `codes` may be
// NULL.
KERNEL(Status, search_all,
       (const Formula *formula, const Points *data, const FormulaCodes *codes,
        const Request *request, const Points *queries, size_t start, size_t stop));

// For each of some queries, the only rows that it could want.
typedef struct {
  const intptr_t *slots;
  const intptr_t *offsets; // query i's rows are from offsets[i] to offsets[i + 1]
  const intptr_t *rows;    // each query's end early at MISSING
} Nominees;

KERNEL(Status, search_nominees,
       (const Formula *formula, const Points *data, const Request *request, const Points *queries,
        const Nominees *nominees, size_t start, size_t stop));

#ifdef TARGET
#include "collect/collector.h"

#define measure_span TARGETED(measure_span)
#define screen_all TARGETED(screen_all)

// Offers positions [start, stop) to each of the collectors. `order` has room for a vector more.
void measure_span(Gauge *gauge, Collector *const *collectors, size_t count, const int32_t *order,
                  size_t start, size_t stop);

INLINE void measure_listed(Gauge *gauge, Collector *collector, const int32_t *rows, size_t count) {
  measure_span(gauge, &collector, 1, rows, 0, count);
}

// Offers to each collector every row that it could want.
Status screen_all(Gauge *gauge, const FormulaCodes *codes, Collector *const *collectors,
                  size_t count);
#endif
