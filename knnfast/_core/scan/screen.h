// The screened scan of one cell.
#pragma once

#include "scan/encode.h"
#include "scan/group.h"

// A member starts as GUESSING if it wants the nearest, and otherwise as LISTING.
//
//   GUESSING, LISTING      -> ESTIMATING or MEASURING   by open_shortlist, at a review or the end
//   ESTIMATING, MEASURING  -> LISTING                   by close_shortlist
typedef enum {
  GUESSING,   // lists what passes a guess, which falls as better codes are seen
  LISTING,    // lists what passes the proved limit and the last guess
  ESTIMATING, // its shortlist is thinned by estimates, and then measured
  MEASURING,  // its shortlist is measured whole
} SieveState;

// Points that passed the tile, in order of position.
typedef struct {
  int32_t *positions, *scores;
  size_t count;
} Listed;

// One member's progress through a cell.
typedef struct {
  union {
    Listed listed;  // while GUESSING or LISTING
    Shortlist list; // while ESTIMATING or MEASURING, in the same arrays
  };
  size_t review_at; // the count that calls for a review
  int32_t covered;  // scores below this were dealt with by the first pass
  int32_t guess;    // the tightest limit that was used without proof
  SieveState state;
  Collector *collector;
  double offset, error, clamped;
} Sieve;

// A member that is LISTING measures its shortlist at this length, to tighten its bound.
enum { SHORT_LIST = 4 * BLOCK };
enum { DIMS_WORTH_ESTIMATES = 48 }; // for rows that are likely to be measured too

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
#define measure_shortlist TARGETED(measure_shortlist)
#define measure_shortlists TARGETED(measure_shortlists)

void take_screener(Screener *screener, Group *group, const Codes *codes, size_t most_members,
                   Arena *arena);

// Offers to some of the group's queries every point of the cell that their collectors could want.
void screen_cell(Screener *screener, size_t cell, const int32_t *members, size_t count);

// These measure and empty the shortlist of one member, or of all at the end of their span.
void measure_shortlist(Screener *screener, size_t member);
void measure_shortlists(Screener *screener, Span span);

// The norm of a difference from its sum. A collector's bound gives its radius so, short of the
// rounding of the sum, which is under 2^-37 of it for any count of axes that is coded.
INLINE double norm_of_sum(Power power, double sum) { return power == SQUARE ? sqrt(sum) : sum; }

// Covers that, and the few roundings of each test made from a radius.
#define RADIUS_SLACK (1 + 0x1p-24)

// A limit that passes every point whose code is within `radius` of the member's.
INLINE int32_t limit_within(const Screener *screener, const Sieve *sieve, double radius) {
  radius *= RADIUS_SLACK;
  double sum = screener->codes->power == SQUARE ? radius * radius : radius;
  double limit = floor((sum - sieve->offset) / 2) + 1;
  return limit < INT32_MAX ? (int32_t)limit : INT32_MAX;
}

INLINE int32_t proved_limit(const Screener *screener, const Sieve *sieve) {
  const Codes *codes = screener->codes;
  double bound = sieve->collector->bound;
  if (bound < 0)
    return INT32_MIN;
  double radius = codes->cells[screener->cell].gain * norm_of_sum(codes->power, bound);
  return limit_within(screener, sieve, radius + sieve->error);
}

INLINE void tighten(Collector *collector) {
  if (collector->request->goal == NEAREST && collector->count >= collector->wanted)
    collector_cut(collector);
}
