// Arranging rows in tree order. split.c explains the splits.
#pragma once

#include "tree/tree.h"

typedef enum { WIDEST_SPREAD, GREATEST_VARIANCE, CYCLE } SplitRule;

// Where the splits were not even. Each is one more than the depth of the region, or 0.
typedef struct {
  uint8_t split; // an uneven split falls just before this position
  uint8_t run;   // a region of equal points starts here
} Mark;

// Arranges rows in tree order, for the data and for batches of queries alike. It works on a 32-bit
// *sketch* of each coordinate, moving all of them from one side to the other at each split. The
// sketches only steer: boxes are taken from the points themselves.
typedef struct {
  Points source;
  SplitRule rule;
  size_t leaf_size;
  size_t stride;        // between the axes of a side: at least the count of points plus BLOCK
  int32_t *sketches[2]; // [side][axis][position]
  int32_t *rows[2];     // [side][position]. The result is on side 0
  Mark *marks;          // NULL, or zeros by position. One more is set if any other is
} Splitter;

// A run of positions that is yet to be split.
typedef struct {
  uint32_t start, count;
  uint32_t first_leaf, last_leaf; // that it has a part of
  uint32_t next_axis;             // in turn
  uint8_t side, depth;
  uint8_t uneven_splits; // that led to it
  bool high_first;       // if it is split unevenly
} Region;

// Where a region is split: its `low_count` lowest sketches on the axis, up to the pivot, are one
// part, and the rest are the other.
typedef struct {
  size_t axis, low_count;
  size_t first_ties; // if both parts have points at the pivot, how many the first has. Or 0
  int32_t pivot;
  bool even, high_first;
} Cut;

// The region of all the points, on the side from which even splits will end on side 0.
INLINE Region whole_region(const Splitter *splitter) {
  size_t count = splitter->source.count;
  uint32_t last_leaf = (uint32_t)((GREATER(count, 1) - 1) / splitter->leaf_size);
  return (Region){
      .count = (uint32_t)count, .last_leaf = last_leaf, .side = bit_length(last_leaf) % 2};
}

// The first leaf after an even split.
INLINE uint32_t middle_leaf(Region region) {
  int level = bit_length(region.first_leaf ^ region.last_leaf) - 1;
  return region.last_leaf >> level << level;
}

INLINE size_t first_count(Region region, Cut cut) {
  return cut.high_first ? region.count - cut.low_count : cut.low_count;
}

// The two regions that a cut leaves, in the order of their positions.
INLINE void parts_of(const Splitter *splitter, Region region, Cut cut, Region parts[2]) {
  region.side = !region.side;
  region.depth++;
  region.next_axis = (uint32_t)cut.axis + 1;
  region.uneven_splits += !cut.even;
  Region first = region, second = region;
  first.count = (uint32_t)first_count(region, cut);
  second.start += first.count;
  second.count -= first.count;
  if (cut.even) {
    second.first_leaf = middle_leaf(region);
    first.last_leaf = second.first_leaf - 1;
  } else {
    second.first_leaf = (uint32_t)(second.start / splitter->leaf_size);
    first.last_leaf = (uint32_t)((second.start - 1) / splitter->leaf_size);
  }
  // The end that is more likely to lie at an uneven split.
  first.high_first = cut.even;
  second.high_first = !cut.even;
  parts[0] = first;
  parts[1] = second;
}

// Sketches positions [start, stop) of the whole region.
KERNEL(void, sketch_points, (const Splitter *splitter, int side, size_t start, size_t stop));
KERNEL(void, split_fully, (const Splitter *splitter, Region region));
// One split in steps that threads can share. The parts are empty if no split is needed. Otherwise
// each axis is a column to move, and the rows are one more.
KERNEL(void, choose_cut, (const Splitter *splitter, Region region, Cut *cut, Region parts[2]));
KERNEL(void, move_columns,
       (const Splitter *splitter, Region region, const Cut *cut, size_t start, size_t stop));

// Links the nodes of a hierarchy that follows the splits, given the `marked` positions, ascending.
// `fitted->count` is the room for nodes at first. Returns false if that is too little.
KERNEL(bool, fit_to_splits,
       (const Splitter *splitter, const intptr_t *marked, size_t count, Hierarchy *fitted));
