// A *seeker* is one query on its way through the rows. It holds the rows that pass the screen, with
// limits on their keys, and measures as few of them as it can: the k-th upper limit bounds the
// search, so most are dropped before the end.
//
// A row is *apart* if it shares no column with the query. Those often tie, or nearly, and would
// have to be measured before better rows displace them. So a seeker that meets such ties leaves
// the rows apart for a second pass, which it makes only if they can still matter.
#pragma once

#include "collect/collector.h"
#include "sparse/screen.h"

// One of the query's columns, with what its values are weighted by.
typedef struct {
  const Posting *next, *end;
  float weight;
} ListedColumn;

typedef struct {
  const void *values;
  float weight, step;
} CommonColumn;

typedef struct {
  float low, high; // limits on its key
  float overlap;
  int32_t row;
} Prospect;

typedef enum { ALL_ROWS, OVERLAPPING_ROWS, ROWS_APART, NO_ROWS } Sought;

// What the seekers of one thread share.
typedef struct {
  const Inverted *index;
  Ruler ruler;
  Entries row;
  int32_t *words;
  size_t limit; // the number of prospects that calls for a cut. There is room for a run more
} Workspace;

typedef struct {
  Hurdle hurdle;
  Sought sought;
  ListedColumn *listed;
  CommonColumn *common[2]; // of floats, and of bytes
  size_t listed_count, common_count[2];
  double reach;  // the most that the common columns add to an overlap
  int32_t apart; // the bits of an overlap that only a row apart has
  Prospect *prospects;
  size_t count;
  double bound; // no row with a larger key is wanted
  bool has_offered;
  Gauge gauge;
  Entries query;
  Collector collector;
} Seeker;

#define aim TARGETED(aim)
#define tighten TARGETED(tighten)
#define cut_prospects TARGETED(cut_prospects)
#define measure_prospects TARGETED(measure_prospects)
#define measure_every_row TARGETED(measure_every_row)

// Finds the query's columns in the index, and starts on the rows `sought`. Returns false if the
// query cannot be screened.
bool aim(Seeker *seeker, Workspace *space, Sought sought);

// Lowers the bound, if this is lower.
void tighten(Seeker *seeker, const Inverted *index, double bound);

// Leaves fewer than the limit.
void cut_prospects(Seeker *seeker, Workspace *space);
// Hands the prospects to the collector.
void measure_prospects(Seeker *seeker, Workspace *space);
void measure_every_row(Seeker *seeker, Workspace *space);

INLINE bool is_apart(const Seeker *seeker, float overlap) {
  return word_of(overlap) == seeker->apart;
}

INLINE bool has_common_columns(const Seeker *seeker) {
  return seeker->common_count[0] || seeker->common_count[1];
}

// No row of any size clears the hurdle with less.
INLINE double least_overlap(const Seeker *seeker, const Inverted *index) {
  double slope = seeker->hurdle.slope;
  return seeker->hurdle.threshold + slope * (slope < 0 ? index->most_size : index->least_size);
}

// Floats and these words are in the same order. It is its own inverse.
INLINE int32_t ordered(int32_t word) { return word ^ (word < 0 ? INT32_MAX : 0); }

INLINE double jaccard_of(const Seeker *seeker, const Inverted *index, int32_t row, float overlap) {
  size_t entries = seeker->query.count + entry_count(&index->rows, (size_t)row);
  return jaccard_distance(entries, (size_t)overlap);
}

INLINE void add_prospect(Seeker *seeker, const Inverted *index, int32_t row, float overlap) {
  const Gauge *gauge = &seeker->gauge;
  double size = index->screen == BY_ANGLES ? 0 : index->sizes[row],
         error = gauge->base_error + gauge->slope_error * size;
  double key = index->screen == BY_SETS ? jaccard_of(seeker, index, row, overlap)
                                        : gauge->base + gauge->slope * size - overlap;
  bool is_unbounded = index->screen == BY_UNSHARED && !is_apart(seeker, overlap);
  float high = is_unbounded ? INFINITY : (float)(key + error);
  seeker->prospects[seeker->count++] = (Prospect){(float)(key - error), high, overlap, row};
}
