// The tree's walker: depth first from a box of queries, nearest child first. A lone query is a box
// whose corners coincide.
//
//     for (walk_start(...); walk_next(&walk, bound, &child);)
//       if (child.level) walk_enter(..., child); else visit the leaf;
#pragma once

#include "metric/tile.h"
#include "tree/tree.h"

// A *key* is a sum with a small number in its lowest bits, so that the least key names its owner.
// Sums are clamped first: a tagged infinity is a NaN, and a process may flush subnormals to zero.
#define SMALLEST_KEY 0x1p-1021
#define LARGEST_KEY 0x1p1020

INLINE vd keys_of(vd sums, vd tags, uint64_t tag_mask) {
  vd clamped = vd_min(vd_max(sums, vd_set(SMALLEST_KEY)), vd_set(LARGEST_KEY));
  return vd_or(vd_and(clamped, vd_set_bits(~tag_mask)), tags);
}

INLINE vd lane_numbers(void) {
  static const uint64_t NUMBERS[VD_LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
  return vd_load((const double *)NUMBERS);
}

// Lane i is the least, or the `greatest`, lane of vector i. The eight vectors are spoilt.
INLINE vd extremes_of_each(vd *vectors, bool greatest) {
  UNROLL
  for (int flip = 1; flip < VD_LANES; flip *= 2) {
    UNROLL
    for (int i = 0; i < VD_LANES; i += 2 * flip) {
      vd_trade(&vectors[i], &vectors[i + flip], flip);
      vectors[i] =
          greatest ? vd_max(vectors[i], vectors[i + flip]) : vd_min(vectors[i], vectors[i + flip]);
    }
  }
  return vectors[0];
}

typedef struct {
  int level;
  size_t number; // on its level
} Node;

typedef struct {
  const Tree *tree;
  const double *low, *high;
  Node node;
  vd keys;     // of the node's children, or infinity once visited
  vd *pending; // the same for each node above, by level. Room for MAX_HEIGHT + 1
} Walk;

INLINE size_t first_position(const Tree *tree, Node node) {
  return (node.number << 3 * node.level) * tree->leaf_size;
}

INLINE size_t end_position(const Tree *tree, Node node) {
  return LESSER(first_position(tree, (Node){node.level, node.number + 1}), tree->points.count);
}

INLINE Node child_of(Node node, size_t lane) {
  return (Node){node.level - 1, node.number * FANOUT + lane};
}

INLINE Lanes children_of(const Tree *tree, Node node) {
  return first_lanes(tree->nodes_on[node.level - 1] - node.number * FANOUT) & ALL_VD_LANES;
}

INLINE Extent extents_of_children(const double *boxes, size_t axis) {
  return (Extent){vd_load(boxes + 2 * axis * FANOUT), vd_load(boxes + (2 * axis + 1) * FANOUT)};
}

typedef struct {
  const double *low, *high;
} Box;

// Which sums are wanted. It is a constant, so that the others cost nothing.
typedef enum { LEAST_FROM_POINT, LEAST, LEAST_AND_GREATEST } BoxSums;

// The least (low) and greatest (high) sums from a box to each child of a node. An absent child is
// infinitely far.
INLINE Extent sums_to_boxes(const double *boxes, Form form, const Margin *margin, Box box,
                            BoxSums wanted) {
  Extent sums = {vd_set(0), vd_set(0)};
  for (size_t axis = 0; axis < form.dims; axis++) {
    Extent children = extents_of_children(boxes, axis);
    Extent own = {vd_set(box.low[axis]), vd_set(box.high[axis])};
    vd least = wanted == LEAST_FROM_POINT ? least_term_from(form, margin, axis, children, own.low)
                                          : least_term(form, margin, axis, children, own);
    sums.low = axis ? add_terms(form, sums.low, least) : least;
    if (wanted == LEAST_AND_GREATEST) {
      vd greatest = greatest_term(form, margin, axis, children, own);
      sums.high = axis ? add_terms(form, sums.high, greatest) : greatest;
    }
  }
  return sums;
}

INLINE Extent sums_to_children(const Tree *tree, Form form, const Margin *margin, Node node,
                               Box box, BoxSums wanted) {
  return sums_to_boxes(boxes_of(tree, form.dims, node.level, node.number), form, margin, box,
                       wanted);
}

INLINE vd least_sums_to_children(const Walk *walk, Form form, const Margin *margin) {
  return sums_to_children(walk->tree, form, margin, walk->node, (Box){walk->low, walk->high}, LEAST)
      .low;
}

INLINE void walk_to(Walk *walk, Form form, const Margin *margin, Node node) {
  walk->node = node;
  vd sums = least_sums_to_children(walk, form, margin);
  walk->keys = keys_of(sums, lane_numbers(), FANOUT - 1);
  walk->keys = vd_blend(children_of(walk->tree, node), vd_set(INFINITY), walk->keys);
}

INLINE void walk_start(Walk *walk, Form form, const Margin *margin) {
  walk_to(walk, form, margin, (Node){walk->tree->height, 0});
}

INLINE void walk_enter(Walk *walk, Form form, const Margin *margin, Node child) {
  walk->pending[walk->node.level] = walk->keys;
  walk_to(walk, form, margin, child);
}

// Passes over those children of the current node.
INLINE void walk_skip(Walk *walk, Lanes children) {
  walk->keys = vd_blend(children, walk->keys, vd_set(INFINITY));
}

// Finds the next child whose box is within the bound, climbing as nodes run out of them.
INLINE bool walk_next(Walk *walk, double bound, Node *child) {
  vd limit = vd_set(LESSER(bound, 2 * LARGEST_KEY));
  while (!vd_le(walk->keys, limit)) {
    if (walk->node.level == walk->tree->height)
      return false;
    walk->node = (Node){walk->node.level + 1, walk->node.number / FANOUT};
    walk->keys = walk->pending[walk->node.level];
  }
  size_t lane = bits_of(vd_least(walk->keys)) % FANOUT;
  walk_skip(walk, 1u << lane);
  *child = child_of(walk->node, lane);
  return true;
}
