// The walker for range searches. A radius never shrinks, so the order of visits is free, and a
// *group* of neighbouring queries shares one walk: each node is visited once, with the set of
// *members* that reach it. No member measures more than it would alone.
//
//     for (group_start(...); group_next(group, &node, &members);)
//       if (node.level) group_push(group, node, who reaches each child); else visit the leaf;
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

OUTLINE Reach reach_of(const Metric *metric, const Screen *screen, double radius) {
  bool exact = screen->fidelity == EXACT_SUMS;
  if (radius < 0 || radius == INFINITY || (exact && metric->root == NO_ROOT))
    return (Reach){radius, radius};
  double sum = sum_at_distance(metric, screen, radius);
  Reach reach = {bound_below(screen, sum), bound_above(screen, sum)};
  if (!exact || metric->root != SQUARE_ROOT || reach.sure < screen->floor ||
      reach.bound == INFINITY)
    return reach;
  // A square root is monotonic, so one sum is the last whose root is within the radius.
  while (sqrt(sum) <= radius)
    sum = double_of(bits_of(sum) + 1);
  while (sqrt(sum) > radius)
    sum = double_of(bits_of(sum) - 1);
  return (Reach){sum, sum};
}

// The screen for searches out to this radius.
INLINE Screen screen_within(const Metric *metric, const Screen *usual, double radius) {
  bool out_of_range = radius > 0 && radius < INFINITY &&
                      is_out_of_range(metric, usual, sum_at_distance(metric, usual, radius));
  return out_of_range ? screen_by_largest_gap(metric) : *usual;
}

enum { MOST_WAITING = MAX_HEIGHT * FANOUT + VI_LANES };

typedef struct {
  const Tree *tree;
  const Batch *batch;
  size_t size;
  size_t slots[GROUP];
  double *queries;    // [member][axis]
  double *low, *high; // the box around them
  Screen screen;
  double bound; // the largest of the members'
  size_t work;

  size_t waiting; // nodes, on this stack
  int32_t levels[MOST_WAITING], numbers[MOST_WAITING], members[MOST_WAITING];
} Group;

INLINE bool group_open(Group *group, const Tree *tree, const Batch *batch) {
  size_t dims = tree->points.dims;
  group->tree = tree;
  group->batch = batch;
  group->work = 0;
  if (!(group->queries = malloc((GROUP + 2) * dims * sizeof(double))))
    return false;
  group->low = group->queries + GROUP * dims;
  group->high = group->low + dims;
  return true;
}

INLINE void group_close(Group *group) { free(group->queries); }

INLINE bool group_is_tired(const Group *group) {
  return group->work > WORK_BUDGET / group->tree->points.dims;
}

// Takes the next queries from `place`, and fetches those after them. Returns if they are finite.
OUTLINE bool group_load(Group *group, size_t place, size_t stop) {
  const Batch *batch = group->batch;
  const Points *queries = &batch->queries;
  size_t dims = queries->dims, size = group->size = LESSER(stop - place, GROUP);
  for (size_t i = place + size; batch->order && i < LESSER(place + 2 * GROUP, stop); i++)
    PREFETCH((const char *)queries->values + batch->order[i] * dims * dtype_size(queries->dtype));
  for (size_t member = 0; member < size; member++) {
    size_t position = position_in(batch, place + member);
    group->slots[member] = slot_of(batch, position);
    read_point(queries, position, group->queries + member * dims);
  }
  for (size_t axis = 0; axis < dims; axis++) {
    double low = INFINITY, high = -INFINITY;
    for (size_t member = 0; member < size; member++) {
      low = LESSER(low, group->queries[member * dims + axis]);
      high = GREATER(high, group->queries[member * dims + axis]);
    }
    group->low[axis] = low;
    group->high[axis] = high;
  }
  return are_finite(group->queries, size * dims);
}

// A group that reaches no wall of a periodic box has the same hits, with the same sums, in open
// space: a gap across a wall is at least the gap to that wall.
OUTLINE void group_screen_by(Group *group, Screen screen, double bound) {
  const Form form = {screen.power, group->tree->points.dims, true};
  bool reaches_wall = false;
  for (size_t axis = 0; screen.periods && axis < form.dims; axis++) {
    double period = screen.periods[axis];
    double gap = period - GREATER(group->high[axis], period - group->low[axis]);
    reaches_wall |= period && vd_le(term_of(form, &screen, vd_set(gap)), vd_set(bound));
  }
  group->screen = screen;
  group->screen.periods = reaches_wall ? screen.periods : NULL;
  group->bound = bound;
}

INLINE const double *query_of(const Group *group, Form form, int member) {
  return group->queries + member * form.dims;
}

INLINE Extent sums_from_box(const Group *group, Form form, Node node, const double *low,
                            const double *high) {
  return sums_to_children(group->tree, form, &group->screen, node, (Box){low, high},
                          LEAST_AND_GREATEST);
}

// Adds a member to the sets in the chosen lanes.
INLINE vi joined_by(vi sets, Lanes chosen, int member) {
  return vi_blend(chosen, sets, vi_or(sets, vi_set((int32_t)(1u << member))));
}

INLINE Lanes occupied(vi sets) { return vi_lt(sets, vi_set(0)) | vi_lt(vi_set(0), sets); }

// Starts at the lowest node that holds everything within reach of the group's box.
INLINE void group_start(Group *group, Form form) {
  Node node = {group->tree->height, 0};
  while (node.level > 1) {
    vd sums = sums_from_box(group, form, node, group->low, group->high).low;
    Lanes near = vd_le(sums, vd_set(group->bound)) & children_of(group->tree, node);
    if (count_bits(near) != 1)
      break;
    node = child_of(node, lowest_bit(near));
  }
  group->waiting = 1;
  group->levels[0] = node.level;
  group->numbers[0] = (int32_t)node.number;
  group->members[0] = (int32_t)(UINT32_MAX >> (GROUP - group->size));
}

INLINE bool group_next(Group *group, Node *node, Members *members) {
  if (!group->waiting)
    return false;
  size_t top = --group->waiting;
  *node = (Node){group->levels[top], (size_t)group->numbers[top]};
  *members = (Members)group->members[top];
  group->work += count_bits(*members);
  return true;
}

// `visitors` has, for each child of the node, the members that are to visit it.
INLINE void group_push(Group *group, Node node, vi visitors) {
  Lanes visited = occupied(visitors) & children_of(group->tree, node);
  size_t top = group->waiting;
  vi_store(group->levels + top, vi_set(node.level - 1));
  vi_store_chosen(group->numbers + top, vi_count_from((int32_t)node.number * FANOUT), visited);
  vi_store_chosen(group->members + top, visitors, visited);
  group->waiting += count_bits(visited);
}
