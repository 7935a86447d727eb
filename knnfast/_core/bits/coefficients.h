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

// Leaves the terms of a screen 29 bits each.
INLINE int screen_shift(const Bits *bits) {
  return needs_sizes(bits->coefficient) ? 29 - bit_length((unsigned)bits->columns) : 0;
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

// A screen that passes every row within `bound` of a query.
//
// With m mismatches and sizes that add up to s, two rows share (s - m) / 2 bits. Russell and Rao's
// distance is Hamming's of the columns that are not shared. Dice's is m / s, Jaccard's 2m / (s + m)
// and Sokal and Sneath's 4m / (s + 3m), so each of these is within a bound if m <= ratio * s.
// Rounding moves that ratio by far less than the 1 that is added to the slope.
INLINE BitScreen screen_within(const Bits *bits, int32_t own_size, double bound) {
  const Coefficient coefficient = bits->coefficient;
  const int32_t columns = (int32_t)bits->columns, unit = 1 << screen_shift(bits);
  if (bound < 0)
    return (BitScreen){0, INT32_MIN};
  if (!needs_sizes(coefficient))
    return (BitScreen){0, most_mismatches(coefficient, columns, bound) + 1};
  if (coefficient == YULE || bound >= 1)
    return (BitScreen){0, INT32_MAX};
  if (coefficient == RUSSELLRAO) {
    int32_t least_shared = columns - most_mismatches(HAMMING, columns, bound);
    return (BitScreen){unit, (own_size - 2 * least_shared) * unit + 1};
  }
  double ratio = coefficient == DICE      ? bound
                 : coefficient == JACCARD ? bound / (2 - bound)
                                          : bound / (4 - 3 * bound);
  int32_t slope = own_size ? (int32_t)(ratio * unit + 0.5) + 1 : 0; // an empty row is near its like
  if (slope >= unit) // Rows that share nothing are at 1. They may be nearly all, and must not pass.
    return (BitScreen){unit, (own_size - 2) * unit + 1};
  return (BitScreen){slope, slope * own_size + 1};
}
