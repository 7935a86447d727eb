// Points rounded to 8-bit *codes*, from which a scan proves most of them too far to measure.
//
// Points are divided among *cells*, often just one, and each cell has a *frame* that maps a point x
// to f(x) = clamp(gain * (x - origin), 0, top), perhaps after a rotation. The code X is f(x)
// rounded to whole numbers. With the norm of the metric (L2 or L1):
//
//   1. Clamping never lengthens a difference, and a rotation (L2 only) keeps it. So for any frame,
//      however badly it fits, |f(x) - f(q)| <= gain |x - q|.
//   2. The *error* of a point is at least |X - f(x)|: it is measured as the point is coded, and
//      encode.c adds what float64 may have missed. A cell's error is its points' largest.
//   3. By the triangle inequality, |X - Q| <= gain |x - q| + error of x + error of q.
//
// The tile gives |X - Q| in exact integers. A point for which it is above gain * r plus both errors
// is therefore farther than r.
//
// Pixels, counts and flags are often coded exactly, with an origin of zero and a gain of 1 or 2.
// Then no term or sum of the one distance is rounded, so the code sum gives it with no measuring.
#pragma once

#include "bytetile/code_tile.h"

enum { MOST_CELLS = 256, CELL_STEP = 2 * BLOCK };

typedef struct {
  size_t start, stop; // positions. `start` is a multiple of CELL_STEP
  double gain;
  bool rotated;
  double error;
  double reach; // no point of the cell has a larger sum to its centre
  bool exact;   // whether it is the only cell, and every code is exactly `gain` times its value
} Cell;

// What a block adds to its cell's error, reach and exactness.
typedef struct {
  double error, reach;
  bool exact;
} BlockExtremes;

// Points as the tile takes them.
typedef struct {
  Power power; // SQUARE or ABSOLUTE
  const CodeTile *tile;
  size_t words;    // for each point
  int32_t *codes;  // [block][word][lane]
  int32_t *biases; // [position]
} Coded;

typedef struct Prefix Prefix;
typedef struct Zones Zones;

typedef struct {
  Source source;
  Coded whole;          // with a prefix, its codes are [row][word] and its biases [row]
  Coded tiled;          // what the tile reads: the whole codes or their prefixes
  const int32_t *order; // the row at each position, or NULL if positions are rows
  size_t cell_count;
  Cell *cells;
  double *origins, *centres; // [cell][axis]
  uint8_t *odd_biases;       // [row]: the bit that its bias lost, if the cell is exact
  // Codes in one cell, under SQUARE, may have either or both of these. They change no shortlist,
  // and only spare the work of scores that would not pass.
  const Prefix *prefix;
  const Zones *zones;
} Codes;

INLINE int top_code(const Coded *coded) { return coded->power == SQUARE ? coded->tile->top : 255; }

// Building. Each returns false if it is out of memory.

// Sets the frames and centres of cells [start, stop), from a sample of their points.
KERNEL(bool, fit_frames, (const Codes *codes, size_t start, size_t stop));
// Codes blocks [start, stop), and writes the extremes of each.
KERNEL(bool, encode_blocks,
       (const Codes *codes, BlockExtremes *extremes, size_t start, size_t stop));

// These two work on a coded sample of the data, in one cell, and only steer.

// Picks `count` rows that are spread over the sample, and for each the sum of squared distances
// from all rows to the nearest picked so far.
KERNEL(bool, pick_seeds, (const Codes *sample, size_t count, int32_t *seeds, double *spreads));
// Labels rows [start, stop) of `data` with the number of the nearest seed.
KERNEL(bool, label_rows,
       (const Codes *sample, const int32_t *seeds, size_t count, const Source *data,
        uint8_t *labels, size_t start, size_t stop));
