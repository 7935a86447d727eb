// A merge sort of a long line's candidates, in steps that threads can share.
#include "select_k/keys.h"

enum { VALUES_AHEAD = 32 }; // how far the prefetch runs before the copy

enum {
  PAIRS_A_BAND = 8,    // at the least, on average
  PAIRS_A_BUCKET = 96, // the sorting network is quickest on about this many
  MERGES_AT_ONCE = 4,  // each step of one merge waits for the step before
};

// A key's *band* is its distance from the least key, in steps of 2^shift.
typedef struct {
  uint64_t least;
  int shift;
  size_t count;
} Bands;

INLINE size_t band_of(Bands bands, int64_t key) {
  return (size_t)(((uint64_t)key - bands.least) >> bands.shift);
}

INLINE size_t most_bands(size_t pairs) { return pairs / PAIRS_A_BAND + 2; }

static Bands bands_for(const int64_t *keys, size_t count) {
  int64_t least = INT64_MAX, most = INT64_MIN;
  for (size_t i = 0; i < count; i++) {
    least = LESSER(least, keys[i]);
    most = GREATER(most, keys[i]);
  }
  Bands bands = {(uint64_t)least};
  while (band_of(bands, most) >= most_bands(count))
    bands.shift++;
  bands.count = band_of(bands, most) + 1;
  return bands;
}

// Keys are seldom spread evenly, so bands are narrow, and neighbouring ones share a *bucket*.
// Copies the pairs bucket after bucket, leaves where each stops, and returns how many there are.
static size_t fill_buckets(Pairs from, size_t count, Pairs to, uint32_t *buckets, uint32_t *stops) {
  Bands bands = bands_for(from.keys, count);
  memset(buckets, 0, bands.count * sizeof *buckets);
  for (size_t i = 0; i < count; i++)
    buckets[band_of(bands, from.keys[i])]++;
  uint32_t bucket = 0, total = stops[0] = 0;
  for (size_t band = 0; band < bands.count; band++) {
    if (total - stops[bucket] >= PAIRS_A_BUCKET)
      stops[++bucket] = total;
    total += buckets[band];
    buckets[band] = bucket;
  }
  for (size_t i = 0; i < count; i++) {
    size_t place = stops[buckets[band_of(bands, from.keys[i])]]++;
    to.keys[place] = from.keys[i];
    to.rows[place] = from.rows[i];
  }
  return bucket + 1;
}

// Filling buckets first takes two fifths off the time that sort_pairs alone needs for a long run.
// sort_pairs reads a vector past its pairs, where another thread may be writing, so it gets a copy.
Status TARGETED(sort_runs)(const Candidates *candidates, size_t run, size_t start, size_t stop) {
  size_t room = LESSER(run, candidates->count) + VI_LANES, bands = most_bands(room);
  int64_t *memory = malloc(room * sizeof(int64_t) + 2 * (room + bands) * sizeof(int32_t));
  if (!memory)
    return OUT_OF_MEMORY;
  Pairs copy = {memory, (int32_t *)(memory + room)};
  int32_t *words = copy.rows + room;
  uint32_t *buckets = (uint32_t *)(words + room), *stops = buckets + bands;
  for (; start < stop; start += run) {
    Pairs own = {candidates->keys + start, candidates->indices + start};
    size_t count = fill_buckets(own, LESSER(candidates->count - start, run), copy, buckets, stops);
    for (size_t bucket = 0, first = 0; bucket < count; first = stops[bucket++]) {
      Pairs some = {copy.keys + first, copy.rows + first};
      Pairs sorted = {own.keys + first, own.rows + first};
      sort_pairs(some, stops[bucket] - first, sorted, words);
      copy_pairs(sorted, some, stops[bucket] - first);
    }
  }
  free(memory);
  return SUCCESS;
}

// How many of the first `count` of two merged runs come from the left one, which wins ties.
static size_t share_of_left(const int64_t *left, size_t left_count, const int64_t *right,
                            size_t right_count, size_t count) {
  size_t low = count - LESSER(count, right_count), high = LESSER(count, left_count);
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (left[middle] <= right[count - middle - 1])
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// The next pair of each of two runs.
typedef struct {
  size_t left, right;
} Heads;

// `middle` is where the right run begins.
INLINE void take_lesser(Candidates from, Candidates to, size_t middle, Heads *heads) {
  size_t left = heads->left, right = heads->right, takes_right = from.keys[right] < from.keys[left];
  size_t taken = left + ((right - left) & (0 - takes_right)); // a branch would be a coin toss
  to.keys[left + right - middle] = from.keys[taken];
  to.indices[left + right - middle] = from.indices[taken];
  *heads = (Heads){left + 1 - takes_right, right + takes_right};
}

INLINE size_t safe_steps(Heads heads, Heads stops) {
  return LESSER(stops.left - heads.left, stops.right - heads.right);
}

static void finish_merge(Candidates from, Candidates to, size_t middle, Heads heads, Heads stops) {
  while (safe_steps(heads, stops))
    take_lesser(from, to, middle, &heads);
  size_t place = heads.left + heads.right - middle;
  size_t rest = heads.left < stops.left ? heads.left : heads.right;
  copy_pairs((Pairs){to.keys + place, to.indices + place},
             (Pairs){from.keys + rest, from.indices + rest},
             stops.left + stops.right - middle - place);
}

// Fills places [start, stop), which lie within the two runs that begin at `first`.
static void merge_two(Candidates from, Candidates to, size_t first, size_t run, size_t start,
                      size_t stop) {
  size_t middle = LESSER(first + run, from.count), end = LESSER(middle + run, from.count);
  Heads edges[MERGES_AT_ONCE + 1], heads[MERGES_AT_ONCE];
  for (size_t i = 0; i <= MERGES_AT_ONCE; i++) {
    size_t before = start - first + (stop - start) * i / MERGES_AT_ONCE;
    size_t left =
        share_of_left(from.keys + first, middle - first, from.keys + middle, end - middle, before);
    edges[i] = (Heads){first + left, middle + before - left};
  }
  memcpy(heads, edges, sizeof heads);
  for (size_t steps = 1; steps;) {
    steps = SIZE_MAX;
    UNROLL
    for (int i = 0; i < MERGES_AT_ONCE; i++)
      steps = LESSER(steps, safe_steps(heads[i], edges[i + 1]));
    for (size_t step = 0; step < steps; step++) {
      UNROLL
      for (int i = 0; i < MERGES_AT_ONCE; i++)
        take_lesser(from, to, middle, &heads[i]);
    }
  }
  UNROLL
  for (int i = 0; i < MERGES_AT_ONCE; i++)
    finish_merge(from, to, middle, heads[i], edges[i + 1]);
}

void TARGETED(merge_runs)(const Candidates *from, const Candidates *to, size_t run, size_t start,
                          size_t stop) {
  for (size_t first = start - start % (2 * run); first < stop; first += 2 * run)
    merge_two(*from, *to, first, run, GREATER(start, first), LESSER(stop, first + 2 * run));
}

INLINE void copy_values(size_t size, const Lines *line, const int32_t *indices, size_t start,
                        size_t stop, Results results) {
  ptrdiff_t stride = line->strides[0];
  for (size_t i = start; i < stop; i++) {
    PREFETCH(line->values + indices[LESSER(i + VALUES_AHEAD, stop - 1)] * stride);
    memcpy(results.values + i * size, line->values + indices[i] * stride, size);
    results.indices[i] = indices[i];
  }
}

void TARGETED(report_candidates)(const Lines *line, const int32_t *indices, size_t start,
                                 size_t stop, Results results) {
  WITH_FORMAT(line, format, copy_values(format.size, line, indices, start, stop, results));
}
