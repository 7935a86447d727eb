// The minimum spanning tree, by Boruvka's rounds: each group takes its least edge to another.
//
// An edge's *length* is the distance, or the larger core distance of its ends if that is greater.
// Edges are ordered by (length, lower row, higher row), so that the tree is unique. For the edges
// of one point, that is by (length, other row).
//
// A point's *seeds* are its least edges, from a search for its nearest rows. Every other edge of
// its to another group comes after its *floor*. So only a point whose floor comes before the least
// edge that its group has is *needy*: it must be searched for again.
#pragma once

#include "graph/survey.h"

enum { MOST_SEEDS = 16 };

typedef struct {
  double length;
  int64_t rows; // as pair_of gives them
  int32_t to;   // the position of its far end
} Edge;

typedef struct {
  size_t count, width;      // of points, and of seeds for each
  const int32_t *rows;      // by position
  const int32_t *positions; // by row
  const double *cores;      // NULL, or by position
  uint16_t *shown;          // by block: the points that edges may lead to
  bool takes_all;           // whether every other point is shown, and in another group

  // By position. Seeds are in order, and those before the head are spent.
  int32_t *groups;
  double *seed_lengths;
  int32_t *seed_ends;
  uint8_t *heads;
  double *floor_lengths;
  int32_t *floor_rows;

  // By group. The largest takes no edge, which spares its search and leaves enough to join.
  size_t group_count;
  int32_t largest;
  int32_t *sizes, *parents;
  Edge *least;
  int64_t *limits;   // the bits of the least length that any thread's search has found
  uint16_t *renewed; // by block: the points whose head a search has replaced

  size_t taken; // edges of the tree, in no order
  double *lengths;
  int64_t *pairs;
} Forest;

// Each line has the k nearest rows to one row, among those that are not hidden for being in its
// group. A slot is MISSING if no more are within float64's range.
typedef struct {
  const double *distances;
  const intptr_t *indices;
  size_t k;
  const intptr_t *rows; // of each line, or NULL if every row has its own
} Nearest;

INLINE int64_t pair_of(int32_t a, int32_t b) {
  return LESSER(a, b) * ((int64_t)1 << 32) + GREATER(a, b);
}

INLINE bool is_shown(const Forest *forest, size_t position) {
  return forest->shown[position / BLOCK] >> position % BLOCK & 1;
}

INLINE double length_of(const Forest *forest, size_t from, size_t to, double distance) {
  if (!forest->cores)
    return distance;
  double core = GREATER(forest->cores[from], forest->cores[to]);
  return GREATER(core, distance);
}

INLINE bool is_needy(const Forest *forest, size_t position) {
  int32_t group = forest->groups[position];
  const Edge *least = &forest->least[group];
  double floor = forest->floor_lengths[position];
  if (RARELY(floor == least->length))
    return floor < INFINITY && group != forest->largest &&
           pair_of(forest->rows[position], forest->floor_rows[position]) < least->rows;
  return (floor < least->length) & (group != forest->largest);
}

INLINE void start_round(const Forest *forest) {
  for (size_t group = 0; group < forest->group_count; group++) {
    forest->parents[group] = (int32_t)group;
    forest->least[group] = (Edge){INFINITY, INT64_MAX, 0};
  }
}

// Hides each point that equals one of a lower row. An edge to such a *copy* comes after the edge to
// its original, so the copy is a leaf of the tree, and takes its one edge itself.
KERNEL(void, hide_copies, (Forest * forest, const Points *points, const Nearest *nearest));
// Sets seeds and floors from lines [start, stop), or from positions if every row has a line.
KERNEL(void, sow_seeds, (const Forest *forest, const Nearest *nearest, size_t start, size_t stop));
// Offers the groups the heads in blocks [start, stop). One thread does them all, in order.
KERNEL(void, offer_seeds, (const Forest *forest, size_t start, size_t stop));
// Searches for the needy points of blocks [*next, stop), as sweep_blocks does.
KERNEL(Status, search_for_needy,
       (const Forest *forest, const Survey *survey, size_t *next, size_t stop));
// Ends a round: takes the least edges, and numbers the groups anew.
KERNEL(void, take_edges, (Forest * forest));
// Sorts the lengths in place, and writes the rows of each edge.
KERNEL(Status, sort_edges, (const Forest *forest, intptr_t *pairs));
