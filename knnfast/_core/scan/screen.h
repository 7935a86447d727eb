// The screened scan of one cell.
#pragma once

#include "scan/encode.h"
#include "scan/group.h"
#include "scan/prefix.h"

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

// Points that passed the screen.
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
  size_t review_at;  // the count that calls for a review
  size_t guessed_at; // the count that the last guess left
  int32_t limit;     // a point passes if the score of its whole code is below this
  int32_t covered;   // scores below this were dealt with by the first pass
  int32_t guess;     // the tightest limit that was used without proof
  SieveState state;
  bool exact;   // whether its scores give the very sums
  size_t query; // in the group
  Collector *collector;
  double offset, error, clamped;
  double tiled_offset, prefix_error;
} Sieve;

// A member that is LISTING measures its shortlist at this length, to tighten its bound.
enum { SHORT_LIST = 4 * BLOCK };
enum { DIMS_WORTH_ESTIMATES = 48 }; // for rows that are likely to be measured too

// The queries that are in a cell are its *members*. This is some of them, in ascending order.
typedef struct {
  uint8_t *members;
  size_t count;
} Party;

// Working memory for a walk through the zones.
typedef struct {
  int32_t *gaps;     // [member][padded zone]
  uint8_t *visitors; // [zone][member]
  uint16_t *counts;  // [zone]: of its visitors
  int32_t *home_query, *scratch;
  float *scales; // [padded zone]: of the last home
} ZoneWalk;

typedef struct {
  Group *group;
  const Codes *codes;
  size_t cell;
  Sieve *sieves;                    // [member]
  Coded coded, prefixes;            // the members, as points
  int32_t *queries, *tiled_queries; // [member][padded word], as `whole` and `tiled`
  int32_t *limits;                  // [member], for the tile
  int32_t *gathered;                // the tiled queries of one call of the tile
  int32_t *shortlists;
  size_t longest; // a shortlist that passes this length is measured at once
  size_t seen;    // the rows that the members have come through
  int32_t *words; // room for the scores of a shortlist
  TileWork work;
  PairWork queue; // of points whose prefixes passed, each with its member
  int32_t *queued_positions;
  ZoneWalk walk;
} Screener;

#define take_screener TARGETED(take_screener)
#define screen_cell TARGETED(screen_cell)
#define screen_span TARGETED(screen_span)
#define update_limits TARGETED(update_limits)
#define take_zone_walk TARGETED(take_zone_walk)
#define walk_zones TARGETED(walk_zones)
#define measure_shortlist TARGETED(measure_shortlist)
#define measure_shortlists TARGETED(measure_shortlists)

void take_screener(Screener *screener, Group *group, Arena *arena);
ZoneWalk take_zone_walk(const Codes *codes, size_t members, Arena *arena);

// Offers to some of the group's queries every point of the cell that their collectors could want.
void screen_cell(Screener *screener, size_t cell, const int32_t *queries, size_t count);

// These list the points that pass each member's limit, from a span or from all the zones.
void screen_span(Screener *screener, Party party, Span span);
void walk_zones(Screener *screener, Party party);

// Completes the lists, and lowers by them the limits of the members that are GUESSING.
void update_limits(Screener *screener, Party party);

// These measure and empty the shortlist of one member, or of a party at the end of its span.
void measure_shortlist(Screener *screener, size_t member);
void measure_shortlists(Screener *screener, Party party, Span span);

// The norm of a difference from its sum. A collector's bound gives its radius so, short of the
// rounding of the sum, which is under 2^-37 of it for any count of axes that is coded.
INLINE double norm_of_sum(Power power, double sum) { return power == SQUARE ? sqrt(sum) : sum; }

// Covers that, and the few roundings of each test made from a radius.
#define RADIUS_SLACK (1 + 0x1p-24)

// A limit that passes every code within `radius` of a query's.
INLINE int32_t limit_within(Power power, double offset, double radius) {
  radius *= RADIUS_SLACK;
  double limit = floor(((power == SQUARE ? radius * radius : radius) - offset) / 2) + 1;
  return limit < INT32_MAX ? (int32_t)limit : INT32_MAX;
}

// The other way, under SQUARE: no code that passes is farther than this.
INLINE double radius_of_limit(double offset, int32_t limit) {
  return limit < INT32_MAX ? sqrt(GREATER(2.0 * limit + offset, 0)) : INFINITY;
}

INLINE int32_t proved_limit(const Screener *screener, const Sieve *sieve) {
  Power power = screener->codes->whole.power;
  double bound = sieve->collector->bound;
  if (bound < 0 || screener->group->declined[sieve->query])
    return INT32_MIN;
  double radius = screener->codes->cells[screener->cell].gain * norm_of_sum(power, bound);
  return limit_within(power, sieve->offset, radius + sieve->error);
}

INLINE void set_limit(Screener *screener, size_t member, int32_t limit) {
  Sieve *sieve = &screener->sieves[member];
  const Prefix *prefix = screener->codes->prefix;
  screener->limits[member] = sieve->limit = limit;
  if (prefix && limit != INT32_MIN) {
    double radius = prefix->gain * radius_of_limit(sieve->offset, limit) + sieve->prefix_error;
    screener->limits[member] = limit_within(SQUARE, sieve->tiled_offset, radius);
  }
}
