// Nodes that name their children, which is how the nearest rows are sought.
//
// The tree's levels straddle every uneven split. So a tree that has such splits gets a second
// *hierarchy* over the same points, which follows them: its leaves may be part full, may share a
// block, and lie at any depth. Otherwise the levels themselves are linked.
#pragma once

#include "metric/points.h"

// A node's number in the lower half. Or LEAF_LINK, a count of points, and the first one's position.
// The five bits above the lower half are left for a walker's use.
typedef uint64_t Link;

#define LEAF_LINK ((Link)1 << 61) // alone, it stands for a child that is absent or hidden
enum { COUNT_SHIFT = 37, MOST_IN_A_LEAF = (1 << 24) - 1 };
// Above any one point, which bounds the time of a build. Even splits halve a number of leaves.
enum { MOST_UNEVEN_SPLITS = 64, MOST_SPLITS = MOST_UNEVEN_SPLITS + 32 };

// A leaf with more points than the leaf size is a *run*: they are equal, and their rows ascend.
typedef struct {
  double *boxes;        // [node][axis][low, high][child]
  int32_t *lowest_rows; // [node][child]
  Link *links;          // [node][child]
  size_t count;         // of nodes. Each comes after its children, so the last is the root
  int height;           // the most nodes on the way to a leaf
} Hierarchy;

INLINE Link link_to_leaf(size_t first, size_t count) {
  return LEAF_LINK | (Link)count << COUNT_SHIFT | first;
}

INLINE bool is_leaf(Link link) { return link >= LEAF_LINK; }
INLINE size_t target_of(Link link) { return (uint32_t)link; }
INLINE size_t count_in(Link leaf) { return leaf >> COUNT_SHIFT & MOST_IN_A_LEAF; }

INLINE bool is_whole_block(Link leaf) {
  return (leaf & link_to_leaf(BLOCK - 1, MOST_IN_A_LEAF)) == link_to_leaf(0, BLOCK);
}

// Goes through the blocks that hold positions [first, end), with the lanes that do.
#define EACH_BLOCK(first, end, position, lanes)                                                    \
  for (size_t position = (first) / BLOCK * BLOCK, end_ = (end),                                    \
              lanes = first_lanes(end_ - position) & ~first_lanes((first) % BLOCK);                \
       position < end_; position += BLOCK, lanes = first_lanes(end_ - position))
