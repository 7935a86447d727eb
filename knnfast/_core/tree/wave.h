// Searching for the few nearest rows to a *wave* of queries, breadth first.
#pragma once

#include "collect/collector.h"
#include "tree/walk.h"

enum { WAVE = 32 }; // queries at most

INLINE vd sums_from_point(const Tree *tree, Form form, const Margin *margin, size_t node,
                          const double *point) {
  const double *boxes = boxes_in(&tree->linked, form.dims, node);
  return sums_to_boxes(boxes, form, margin, (Box){point, point}, LEAST_FROM_POINT).low;
}

// Of a run, only the first few rows that are shown can be among the nearest.
OUTLINE size_t wanted_end_of_run(const Tree *tree, const Collector *collector, Link run) {
  const Request *request = collector->request;
  size_t position = target_of(run), end = position + count_in(run);
  if (request->goal != NEAREST || request->skip == SKIP_UP_TO_OWN_ROW)
    return end;
  if (!request->mask)
    return LESSER(end, position + collector->wanted);
  for (size_t shown = 0; position < end && shown < collector->wanted; position++)
    shown += request->mask[tree->points.rows[position]] != 0;
  return position;
}

// Where the points of a leaf that are worth measuring end.
INLINE size_t wanted_end(const Tree *tree, const Collector *collector, Link leaf) {
  if (RARELY(count_in(leaf) > tree->leaf_size))
    return wanted_end_of_run(tree, collector, leaf);
  return target_of(leaf) + count_in(leaf);
}

typedef struct Wave Wave;

#define wave_open TARGETED(wave_open)
#define wave_close TARGETED(wave_close)
#define search_wave TARGETED(search_wave)

// NULL if waves cannot serve the collector's request, or if memory is short.
Wave *wave_open(const Tree *tree, const Batch *batch, Collector *collector);
void wave_close(Wave *wave);

// Answers `count` queries from `place` on, and adds the blocks that it measured to `work`. Returns
// a bit for each query that it left for a lone search.
uint32_t search_wave(Wave *wave, size_t place, size_t count, size_t *work);
