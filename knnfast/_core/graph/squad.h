// A *squad* is some points of one block, its *members*, which walk their own tree together. The
// walk goes by the box around them, and each child is then tested against all members at once.
#pragma once

#include "graph/survey.h"
#include "tree/flock.h"

enum { WORK_A_DISTANCE = 8 }; // by scalar code, where measuring a block is 1

typedef struct {
  const Survey *survey;
  size_t position; // of the block
  Lanes members;
  Margin margin;
  double *points; // [member][axis], once they are read
  bool are_read;
  double *low, *high;
  size_t work;
  Walk walk;
  vd pending[MAX_HEIGHT + 1];
} Squad;

INLINE Lanes lanes_equal(vi values, int32_t value) {
  return occupied(vi_xor(values, vi_set(value))) ^ ALL_VI_LANES;
}

INLINE Lanes lanes_at_most(BlockValues values, BlockValues bounds) {
  return vd_le(values.half[0], bounds.half[0]) | vd_le(values.half[1], bounds.half[1]) << VD_LANES;
}

INLINE BlockValues all_lanes(double value) { return (BlockValues){{vd_set(value), vd_set(value)}}; }

// The values in the chosen lanes, and `other` in the rest.
INLINE BlockValues only_lanes(BlockValues values, Lanes chosen, double other) {
  return (BlockValues){{vd_blend(chosen & ALL_VD_LANES, vd_set(other), values.half[0]),
                        vd_blend(chosen >> VD_LANES, vd_set(other), values.half[1])}};
}

INLINE double least_among(BlockValues values, Lanes chosen) {
  values = only_lanes(values, chosen, INFINITY);
  return vd_least(vd_min(values.half[0], values.half[1]));
}

INLINE double most_among(BlockValues values, Lanes chosen) {
  values = only_lanes(values, chosen, -INFINITY);
  return vd_most(vd_max(values.half[0], values.half[1]));
}

INLINE double total_among(BlockValues values, Lanes chosen) {
  values = only_lanes(values, chosen, 0);
  vd sums = vd_add(values.half[0], values.half[1]);
  sums = vd_add(sums, vd_swap(sums, 4));
  sums = vd_add(sums, vd_swap(sums, 2));
  return pd_first(vd_add(sums, vd_swap(sums, 1)).part[0]);
}

// A node's place in the arrays by child. The root has none.
INLINE size_t child_place(const Tree *tree, Node child) {
  return FANOUT * tree->first_on[child.level + 1] + child.number;
}

INLINE Lanes present_at(const Tree *tree, size_t position) {
  return first_lanes(tree->points.count - position);
}

INLINE bool squad_open(Squad *squad, const Survey *survey) {
  size_t dims = survey->tree->points.dims;
  squad->survey = survey;
  squad->margin = margin_for(&survey->metric, dims);
  squad->work = 0;
  if (!(squad->points = malloc((BLOCK + 2) * dims * sizeof(double))))
    return false;
  squad->walk.tree = survey->tree;
  squad->walk.low = squad->low = squad->points + BLOCK * dims;
  squad->walk.high = squad->high = squad->low + dims;
  squad->walk.pending = squad->pending;
  return true;
}

INLINE void squad_close(Squad *squad) { free(squad->points); }

INLINE bool squad_is_tired(const Squad *squad) {
  return squad->work > WORK_BUDGET / squad->survey->tree->points.dims;
}

INLINE void squad_form(Squad *squad, size_t block, Lanes members) {
  squad->position = block * BLOCK;
  squad->members = members;
  squad->are_read = false;
  squad->work += BLOCK;
}

INLINE BlockValues squad_axis(const Squad *squad, Form form, size_t axis) {
  const Tree *tree = squad->survey->tree;
  return load_axis(block_at(tree, form.dims, squad->position), tree->points.dtype, axis);
}

INLINE const double *point_of(Squad *squad, Form form, int member) {
  for (size_t axis = 0; !squad->are_read && axis < form.dims; axis++) {
    double values[BLOCK];
    BlockValues along = squad_axis(squad, form, axis);
    vd_store(values, along.half[0]);
    vd_store(values + VD_LANES, along.half[1]);
    for (size_t lane = 0; lane < BLOCK; lane++)
      squad->points[lane * form.dims + axis] = values[lane];
  }
  squad->are_read = true;
  return squad->points + member * form.dims;
}

// The sums from a member to the block at a position.
INLINE BlockValues squad_measure(Squad *squad, Form form, int member, size_t position) {
  const Tree *tree = squad->survey->tree;
  BlockValues sums;
  measure_block(form, &squad->margin, block_at(tree, form.dims, position), tree->points.dtype,
                point_of(squad, form, member), 1, &sums);
  squad->work++;
  return sums;
}

// Goes down to a node, and passes over its children that show nothing or only the group `own`.
INLINE void squad_enter(Squad *squad, Form form, Node node, int32_t own) {
  const Survey *survey = squad->survey;
  walk_enter(&squad->walk, form, &squad->margin, node);
  vi groups = vi_load(survey->child_groups + child_place(survey->tree, child_of(node, 0)));
  walk_skip(&squad->walk,
            (lanes_equal(groups, NO_GROUP) | lanes_equal(groups, own)) & ALL_VD_LANES);
}

// Starts a walk of what is under the block's ancestor on a level.
INLINE void squad_start(Squad *squad, Form form, int level, int32_t own) {
  const Tree *tree = squad->survey->tree;
  for (size_t axis = 0; axis < form.dims; axis++) {
    BlockValues along = squad_axis(squad, form, axis);
    squad->low[axis] = least_among(along, squad->members);
    squad->high[axis] = most_among(along, squad->members);
  }
  for (int above = level + 1; above <= tree->height; above++)
    squad->pending[above] = vd_set(INFINITY);
  squad->walk.node.level = 0;
  squad->walk.keys = vd_set(INFINITY);
  squad_enter(squad, form, (Node){level, squad->position / tree->leaf_size >> 3 * level}, own);
}

// The least, or the greatest, sums from each point of the block to a child's box.
INLINE BlockValues sums_to_child(Squad *squad, Form form, Node child, bool greatest) {
  const double *box =
      boxes_of(squad->survey->tree, form.dims, child.level + 1, child.number / FANOUT) +
      child.number % FANOUT;
  BlockValues sums = all_lanes(0);
  for (size_t axis = 0; axis < form.dims; axis++, box += 2 * FANOUT) {
    Extent extent = {vd_set(box[0]), vd_set(box[FANOUT])};
    BlockValues along = squad_axis(squad, form, axis);
    UNROLL
    for (int i = 0; i < 2; i++) {
      vd own = along.half[i];
      vd term = greatest ? greatest_term(form, &squad->margin, axis, extent, (Extent){own, own})
                         : least_term_from(form, &squad->margin, axis, extent, own);
      sums.half[i] = axis ? add_terms(form, sums.half[i], term) : term;
    }
  }
  squad->work++;
  return sums;
}

// The one group of some lanes, if they have one.
INLINE int32_t common_group(const int32_t *groups, Lanes lanes) {
  if (!lanes)
    return NO_GROUP;
  int32_t first = groups[lowest_bit(lanes)];
  return lanes & ~lanes_equal(vi_load(groups), first) ? MIXED_GROUPS : first;
}

// The group that a walk for other groups may pass over.
INLINE int32_t squad_group(const Squad *squad) {
  return GREATER(common_group(squad->survey->groups + squad->position, squad->members), NO_GROUP);
}
