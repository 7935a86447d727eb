// From counts to distances, as in reference/_distance.py, and from a distance back to a screen.
#pragma once

#include "bits/bits.h"

INLINE bool needs_sizes(Coefficient coefficient) {
  return coefficient != MISMATCHES && coefficient != HAMMING && coefficient != ROGERSTANIMOTO;
}

// Where SciPy would divide 0 by 0, the distance is 0.
INLINE double bit_distance(Coefficient coefficient, int32_t columns, int32_t mismatches,
                           int32_t own_size, int32_t size) {
  int32_t both = (own_size + size - mismatches) >> 1;
  switch (coefficient) {
  case MISMATCHES:
    return mismatches;
  case HAMMING:
    return (double)mismatches / columns;
  case ROGERSTANIMOTO:
    return 2.0 * mismatches / (columns + mismatches);
  case JACCARD:
    return (double)mismatches / GREATER(both + mismatches, 1);
  case DICE:
    return (double)mismatches / GREATER(own_size + size, 1);
  case SOKALSNEATH:
    return 2.0 * mismatches / GREATER(both + 2 * mismatches, 1);
  case RUSSELLRAO:
    return (double)(columns - both) / columns;
  case YULE: {
    double unlike = (double)(own_size - both) * (size - both);
    double alike = (double)both * (columns - both - mismatches);
    return 2 * unlike / (alike + unlike + (both == LESSER(own_size, size)));
  }
  }
  abort();
}

// The most mismatches within `bound`, for a coefficient that rises with them and needs no sizes.
// The estimate is off by less than one, and the distance itself settles it.
INLINE int32_t most_mismatches(Coefficient coefficient, int32_t columns, double bound) {
  double share = LESSER(bound, 1);
  double estimate = coefficient == MISMATCHES ? LESSER(bound, columns)
                    : coefficient == HAMMING  ? share * columns
                                              : share * columns / (2 - share);
  int32_t most = (int32_t)estimate + 1;
  while (bit_distance(coefficient, columns, most, 0, 0) > bound)
    most--;
  return most;
}

enum { FRACTION_DIGITS = 8 };

// A row that shares `both` bits with a query passes if both >= least, and if
// (both << FRACTION_DIGITS) + slope * blanks >= limit.
typedef struct {
  int32_t least, slope;
  int64_t limit;
} Overlap;

// Every row within `bound`, which is not negative, has this overlap with a query.
//
// Russell and Rao's distance is Hamming's of the columns that are not shared. With sizes that add
// up to s, Dice's is 1 - 2 both / s, Jaccard's 1 - both / (s - both), and Sokal and Sneath's 1 -
// both / (2 s - 3 both). So each is within a bound only if both >= share * s, where the share is
// lowered here by more than any rounding. A row's size is at least `both`, which gives the least.
// The slope is the share, rounded down.
INLINE Overlap overlap_within(const Bits *bits, int32_t own_size, double bound) {
  const Coefficient coefficient = bits->coefficient;
  const int32_t columns = (int32_t)bits->columns, unit = 1 << FRACTION_DIGITS;
  if (coefficient == YULE || bound >= 1)
    return (Overlap){0};
  if (coefficient == RUSSELLRAO)
    return (Overlap){.least = columns - most_mismatches(HAMMING, columns, bound)};
  if (!own_size) // only empty rows are nearer than 1
    return (Overlap){.slope = 1, .limit = columns};
  double likeness = GREATER(1 - bound - 0x1p-40, 0);
  double share = coefficient == DICE      ? likeness / 2
                 : coefficient == JACCARD ? likeness / (1 + likeness)
                                          : 2 * likeness / (1 + 3 * likeness);
  int32_t least = (int32_t)(share * own_size / (1 - share)) + 1, slope = (int32_t)(share * unit);
  return (Overlap){least, slope, (int64_t)(share * own_size * unit) + (int64_t)slope * columns};
}
