// A *survey* notes which group each point of a tree is in, and each node if it has only one. A walk
// that looks for other groups then passes over whole nodes. It holds still while threads walk.
#pragma once

#include "tree/tree.h"

enum { NO_GROUP = -1, MIXED_GROUPS = -2 };

typedef struct {
  const Tree *tree;
  Metric metric;
  const int32_t *groups; // by position, in whole blocks
  const uint16_t *shown; // by block: the lanes that may be found
  int32_t *child_groups; // by child, for its shown points
  const double *values;  // NULL, or by position: weights, or core distances
  double *child_values;  // by child: their total, or their least
} Survey;

// The length of an array by child, with room to read it as vectors.
INLINE size_t room_for_children(const Tree *tree) {
  return FANOUT * (tree->first_on[tree->height] + 2);
}

INLINE int height_of(const Tree *tree) { return tree->height; }

KERNEL(void, survey_groups, (const Survey *survey));
KERNEL(void, survey_values, (const Survey *survey, bool least));
