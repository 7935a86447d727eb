// Bytes for the code tile, from which a search proves most rows too far to measure.
//
// Under the power SQUARE, the tile adds to a point's bias the products of its bytes and a query's.
// Here a query's bytes stand for *weights* in [-mid, mid], where mid is half the tile's top.
//
// INNER_PRODUCT. Let a be minus the query, so that the distance is a.x, and let y = x - centre.
// Each stripe has a frame with y = low + step X + f, for codes X. The query is a = t V + e, for
// weights V. Then
//     a.x = a.centre + t (low sum(V) + step V.X) + t V.f + e.y,
// where the tile gives V.X, and by Cauchy-Schwarz the last two terms are no less than
// -(|a| + |e|) |f| - |e| |y|. Rows are in order of roughly falling |y|, so each stripe's frame fits
// it, and a query stops at the first stripe where a.centre - |a| |y| is beyond its bound.
//
// NAN_EUCLIDEAN. A value x has the code u = gain (x - centre), clamped to [-mid, mid] and rounded,
// or 0 if it is missing. A query's codes are v, and it has m values. Rounding moves a gap by at
// most 1, and clamping never lengthens it. So if a row has c axes in common with the query and is
// within r of it, the sum S of (u - v)^2 over those axes is at most c R, where
// R = (gain r / sqrt(dims) + 1)^2. For any penalty P <= R, then S + P (m - c) <= m R.
// That sum is u.u - 2 u.v + v.v, less u^2 where the query is missing, and less v^2 - P where only
// the row is. Each axis has a byte for each of the three parts that need both points, and the last
// two are rounded up.
#pragma once

#include "bytetile/code_tile.h"
#include "formulas/formula.h"

// Of y, for a row or a stripe under INNER_PRODUCT.
typedef struct {
  double reach; // |y|. A stripe's covers all later rows too
  double low, high;
  double error; // |f|, which only a stripe has
} Spread;

typedef struct {
  Kind kind;
  const CodeTile *tile;
  Points data;
  const double *centre;
  double half_width;    // NAN_EUCLIDEAN: mid / gain
  const int32_t *order; // the row at each position, or NULL. It has room for a vector more
  Spread *stripes;
  size_t words;
  int32_t *codes, *biases; // as the tile takes them
} FormulaCodes;

// Beyond this, a length could overflow in the proof or in the distance.
#define LONGEST_CODED 0x1p350
// Stands for any length or step that is so small that it may have underflowed.
#define SHORTEST_CODED 0x1p-300

INLINE size_t words_for(Kind kind, size_t dims) {
  return round_up((dims + 3) / 4 * (kind == NAN_EUCLIDEAN ? 3 : 1), 2);
}

INLINE int mid_of(const CodeTile *tile) { return tile->top / 2; }

// What the tile takes for a weight of 0. Biases make up for it.
INLINE int zero_weight(const CodeTile *tile) { return tile->pivot - mid_of(tile); }

// The units of the bytes for u^2 / 2 and for a missing value, which keep both factors in range.
INLINE int square_unit(const CodeTile *tile) { return mid_of(tile) / 4 + 1; }
INLINE int missing_unit(const CodeTile *tile) { return mid_of(tile) / 2 + 1; }

INLINE double step_of(const CodeTile *tile, const Spread *stripe) {
  return GREATER((stripe->high - stripe->low) / tile->top, SHORTEST_CODED);
}

// Writes the reach, low and high of rows [start, stop), as three arrays of a value for each row.
KERNEL(void, survey_rows,
       (const Points *data, const double *centre, double *spreads, size_t start, size_t stop));
// Codes stripes [start, stop), and sets their errors.
KERNEL(Status, encode_stripes, (const FormulaCodes *codes, size_t start, size_t stop));

#ifdef TARGET
// To the nearest whole number, for values below 2^51.
INLINE vd rounded(vd values) { return vd_sub(vd_add(values, vd_set(0x1.8p52)), vd_set(0x1.8p52)); }

#include "platform/simd/missing.h"

// NAN_EUCLIDEAN's u.
INLINE vd clamped_codes(const FormulaCodes *codes, vd values, vd centres) {
  double mid = mid_of(codes->tile);
  vd scaled = vd_mul(vd_sub(values, centres), vd_set(mid / codes->half_width));
  return rounded(vd_max(vd_min(vd_where_known(scaled, scaled), vd_set(mid)), vd_set(-mid)));
}
#endif
