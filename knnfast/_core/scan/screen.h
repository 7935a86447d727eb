// The screened scan of one cell.
#pragma once

#include "scan/encode.h"
#include "scan/group.h"

typedef struct Sieve Sieve;

// Working memory for the queries that are in a cell, its *members*.
typedef struct {
  Group *group;
  const Codes *codes;
  size_t cell, count;
  Sieve *sieves;    // [member]
  int32_t *queries; // [member][padded word]
  int32_t *limits;  // [member]: a point passes if its score is below this
  int32_t *shortlists;
  size_t longest; // a shortlist that passes this length is measured at once
  int32_t *words; // room for a block of codes, or for the scores of a shortlist
  TileWork work;
  Party crowded; // the members for which the current stripe is measured whole
  double *crowded_queries;
  StripeLanes *crowded_wants;
} Screener;

#define take_screener TARGETED(take_screener)
#define screen_cell TARGETED(screen_cell)

void take_screener(Screener *screener, Group *group, const Codes *codes, size_t most_members,
                   Arena *arena);

// Offers to some of the group's queries every point of the cell that their collectors could want.
void screen_cell(Screener *screener, size_t cell, const int32_t *members, size_t count);

// The norm of a difference from its sum. A collector's bound gives its radius so, short of the
// rounding of the sum, which is under 2^-37 of it for any count of axes that is coded.
INLINE double norm_of_sum(Power power, double sum) { return power == SQUARE ? sqrt(sum) : sum; }

// Covers that, and the few roundings of each test made from a radius.
#define RADIUS_SLACK (1 + 0x1p-24)
