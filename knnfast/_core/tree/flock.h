// The walker for range searches. A radius never shrinks, so the order of visits is free, and a
// *flock* of neighbouring queries shares one walk: each node is visited once, with the set of
// *members* that reach it. No member measures more than it would alone.
//
//     for (flock_start(...); flock_next(flock, &node, &members);)
//       if (node.level) flock_push(flock, node, who reaches each child); else visit the leaf;
#pragma once

#include "tree/ranges.h"
#include "collect/collector.h"
#include "tree/walk.h"

typedef uint32_t Members; // member i is bit i

// A radius as sums. Points above `bound` are outside, those up to `sure` are inside, and only the
// distance can judge those between.
typedef struct {
  double sure, bound;
} Reach;

OUTLINE Reach reach_of(const Metric *metric, const Margin *margin, double radius) {
  bool exact = margin->fidelity == EXACT_SUMS;
  if (radius < 0 || radius == INFINITY || (exact && metric->root == NO_ROOT))
    return (Reach){radius, radius};
  double sum = sum_at_distance(metric, margin, radius);
  Reach reach = {bound_below(margin, sum), bound_above(margin, sum)};
  if (!exact || metric->root != SQUARE_ROOT || reach.sure < margin->floor ||
      reach.bound == INFINITY)
    return reach;
  // A square root is monotonic, so one sum is the last whose root is within the radius.
  while (sqrt(sum) <= radius)
    sum = double_of(bits_of(sum) + 1);
  while (sqrt(sum) > radius)
    sum = double_of(bits_of(sum) - 1);
  return (Reach){sum, sum};
}

// The margin for searches out to this radius.
INLINE Margin margin_within(const Metric *metric, const Margin *usual, double radius) {
  bool out_of_range = radius > 0 && radius < INFINITY &&
                      is_out_of_range(metric, usual, sum_at_distance(metric, usual, radius));
  return out_of_range ? margin_by_largest_gap(metric) : *usual;
}

enum { MOST_WAITING = MAX_HEIGHT * FANOUT + VI_LANES };

typedef struct {
  const Tree *tree;
  const Batch *batch;
  size_t size;
  size_t slots[FLOCK];
  double *queries;    // [member][axis]
  double *low, *high; // the box around them
  Margin margin;
  double bound; // the largest of the members'
  size_t work;

  size_t waiting; // nodes, on this stack
  int32_t levels[MOST_WAITING], numbers[MOST_WAITING], members[MOST_WAITING];
} Flock;

INLINE bool flock_open(Flock *flock, const Tree *tree, const Batch *batch) {
  size_t dims = tree->points.dims;
  flock->tree = tree;
  flock->batch = batch;
  flock->work = 0;
  if (!(flock->queries = malloc((FLOCK + 2) * dims * sizeof(double))))
    return false;
  flock->low = flock->queries + FLOCK * dims;
  flock->high = flock->low + dims;
  return true;
}

INLINE void flock_close(Flock *flock) { free(flock->queries); }

// Takes the next queries from `place`, and fetches those after them. Returns if they are finite.
OUTLINE bool flock_load(Flock *flock, size_t place, size_t stop) {
  const Batch *batch = flock->batch;
  const Points *queries = &batch->queries;
  size_t dims = queries->dims, size = flock->size = LESSER(stop - place, FLOCK);
  for (size_t i = place + size; batch->order && i < LESSER(place + 2 * FLOCK, stop); i++)
    PREFETCH((const char *)queries->values + batch->order[i] * dims * dtype_size(queries->dtype));
  for (size_t member = 0; member < size; member++) {
    size_t position = position_in(batch, place + member);
    flock->slots[member] = slot_of(batch, position);
    read_point(queries, position, flock->queries + member * dims);
  }
  for (size_t axis = 0; axis < dims; axis++) {
    double low = INFINITY, high = -INFINITY;
    for (size_t member = 0; member < size; member++) {
      low = LESSER(low, flock->queries[member * dims + axis]);
      high = GREATER(high, flock->queries[member * dims + axis]);
    }
    flock->low[axis] = low;
    flock->high[axis] = high;
  }
  return are_finite(flock->queries, size * dims);
}

// A flock that reaches no wall of a periodic box has the same hits, with the same sums, in open
// space: a gap across a wall is at least the gap to that wall.
OUTLINE void flock_use_margin(Flock *flock, Margin margin, double bound) {
  const Form form = {margin.power, flock->tree->points.dims, true};
  bool reaches_wall = false;
  for (size_t axis = 0; margin.periods && axis < form.dims; axis++) {
    double period = margin.periods[axis];
    double gap = period - GREATER(flock->high[axis], period - flock->low[axis]);
    reaches_wall |= period && vd_le(term_of(form, &margin, vd_set(gap)), vd_set(bound));
  }
  flock->margin = margin;
  flock->margin.periods = reaches_wall ? margin.periods : NULL;
  flock->bound = bound;
}

INLINE const double *query_of(const Flock *flock, Form form, int member) {
  return flock->queries + member * form.dims;
}

INLINE Extent sums_from_box(const Flock *flock, Form form, Node node, const double *low,
                            const double *high) {
  return sums_to_children(flock->tree, form, &flock->margin, node, (Box){low, high},
                          LEAST_AND_GREATEST);
}

// Adds a member to the sets in the chosen lanes.
INLINE vi joined_by(vi sets, Lanes chosen, int member) {
  return vi_blend(chosen, sets, vi_or(sets, vi_set((int32_t)(1u << member))));
}

INLINE Lanes occupied(vi sets) { return vi_lt(sets, vi_set(0)) | vi_lt(vi_set(0), sets); }

// Starts at the lowest node that holds everything within reach of the flock's box.
INLINE void flock_start(Flock *flock, Form form) {
  Node node = {flock->tree->height, 0};
  while (node.level > 1) {
    vd sums = sums_from_box(flock, form, node, flock->low, flock->high).low;
    Lanes near = vd_le(sums, vd_set(flock->bound)) & children_of(flock->tree, node);
    if (count_bits(near) != 1)
      break;
    node = child_of(node, lowest_bit(near));
  }
  flock->waiting = 1;
  flock->levels[0] = node.level;
  flock->numbers[0] = (int32_t)node.number;
  flock->members[0] = (int32_t)(UINT32_MAX >> (FLOCK - flock->size));
}

INLINE bool flock_next(Flock *flock, Node *node, Members *members) {
  if (!flock->waiting)
    return false;
  size_t top = --flock->waiting;
  *node = (Node){flock->levels[top], (size_t)flock->numbers[top]};
  *members = (Members)flock->members[top];
  flock->work += count_bits(*members);
  return true;
}

// `visitors` has, for each child of the node, the members that are to visit it.
INLINE void flock_push(Flock *flock, Node node, vi visitors) {
  Lanes visited = occupied(visitors) & children_of(flock->tree, node);
  size_t top = flock->waiting;
  vi_store(flock->levels + top, vi_set(node.level - 1));
  vi_store_chosen(flock->numbers + top, vi_count_from((int32_t)node.number * FANOUT), visited);
  vi_store_chosen(flock->members + top, visitors, visited);
  flock->waiting += count_bits(visited);
}
