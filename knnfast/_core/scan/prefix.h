// A *prefix* is a short code of a whole code, from which the tile proves most points too far.
//
// Let the rows of W be some axes, in whole numbers, and P = scale W, where the scale is so small
// that P lengthens nothing. Then I - P'P = R'R for some R, and |v|^2 = |Pv|^2 + |Rv|^2 for any v.
// With v = X - mean, a code X is mapped to the point p(X) = (Pv, |Rv|). By the triangle inequality
// on the last coordinate, |p(X) - p(Q)| <= |X - Q|, whatever the axes and the mean.
//
// The prefix is gain p(X), shifted, clamped and rounded. So, as in codes.h, two prefixes are at
// most gain |X - Q| and their two errors apart.
#pragma once

#include "scan/codes.h"

struct Prefix {
  // As the tile takes queries: a point M, the mean, and M plus each axis. The scores of a code for
  // M and for M plus an axis differ by exactly its product with the axis.
  const int32_t *queries;
  const double *mean_products; // [axis]
  double mean_offset;
  double scale, gain;
  double usual_rest; // the |Rv| that gets the middle code
  double error;      // the largest of the data
};

// Writes the prefixes of positions [start, stop), and their largest error for each stripe. It then
// rearranges their whole codes by row. `start` is a multiple of STRIPE. False if out of memory.
KERNEL(bool, make_prefixes,
       (const Prefix *prefix, const Coded *whole, const Coded *prefixes, double *errors,
        size_t start, size_t stop));

#define project_stripe TARGETED(project_stripe)

// Writes the prefixes of at most a stripe from `start`, and the error of each.
void project_stripe(const Prefix *prefix, const Coded *whole, const Coded *prefixes, size_t start,
                    size_t count, TileWork work, double errors[STRIPE]);
