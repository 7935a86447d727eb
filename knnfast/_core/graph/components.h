// What the points within one radius of each other say, without a list of them.
#pragma once

#include "graph/groups.h"
#include "graph/survey.h"

// LINK   joins the shown points that are within the radius and whose lowest common node is on
//        `level`. Level 0 is a block, and comes first. With a new survey after each level, a node
//        that has become one group is passed over as soon as one link to it is found.
// WEIGH  writes the total weight within the radius of each point, its own included, but stops once
//        that is `enough`. Without values, each point weighs 1.
// BORDER writes, for each hidden point, the lowest group that is shown within the radius, if any.
typedef enum { LINK, WEIGH, BORDER } Errand;

typedef struct {
  Errand errand;
  double radius;
  int level;
  int32_t *parents; // by position
  double enough;
  double *totals;   // by row
  intptr_t *labels; // by row
} Sweep;

// Does blocks [*next, stop) and advances `next`. It returns early after a few milliseconds.
KERNEL(Status, sweep_blocks, (const Survey *survey, const Sweep *sweep, size_t *next, size_t stop));
