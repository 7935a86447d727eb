// *Zones* are runs of positions whose codes lie near one *centre*, so that a query can skip most.
// All of this is about the codes that the tile reads, which are whole numbers.
//
// Take two centres H and J, a distance D apart, and g(P) = (|P - H|^2 - |P - J|^2) / 2. This is an
// affine function whose gradient has length D, so |X - Q| >= (g(X) - g(Q)) / D for any X and Q. The
// *wall* of J's zone toward H is at most the least g of its points. So no code of the zone is
// nearer to Q than its *gap*, (wall - g(Q)) / D. A query takes for H its nearest centre, its
// *home*.
//
// The walls are measured, so the bound holds however the centres and the zones were chosen.
#pragma once

#include "scan/codes.h"

struct Zones {
  size_t count;
  Coded centres;                // padded to a multiple of CELL_STEP by repeating the last
  const size_t *starts, *stops; // [zone]: positions. A zone is padded likewise
  int32_t *walls;               // [home][zone]
};

// Building. Those that return a bool return false if they are out of memory.

// Fills positions [start, stop) of `to` with the points at `order` of `from`.
KERNEL(void, copy_coded,
       (const Coded *from, const int32_t *order, const Coded *to, size_t start, size_t stop));
// Labels positions [start, stop) with the nearest of `count` centres.
KERNEL(bool, label_coded,
       (const Coded *coded, const Coded *centres, size_t count, int32_t *labels, size_t start,
        size_t stop));
// Moves each of `count` centres to the mean of those of `size` points that have its label.
KERNEL(bool, move_centres,
       (const Coded *coded, const int32_t *labels, size_t size, const Coded *centres,
        size_t count));
// Measures the walls of zones [start, stop).
KERNEL(bool, measure_walls, (const Coded *coded, const Zones *zones, size_t start, size_t stop));
