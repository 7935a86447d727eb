// From rows of values to words. The first column is a word's lowest bit.
#include "bits/bits.h"
#include "metric/blocks.h"

// Sixteen values as codes, with -1 for each that is not a whole number from 0 to INT32_MAX.
INLINE vi codes_at(const void *values, Dtype dtype, size_t offset) {
  if (dtype == UINT8)
    return vi_load_u8((const uint8_t *)values + offset);
  double shifted[VI_LANES]; // which rounds them to whole numbers, and leaves those in the low words
  Lanes whole = 0;
  UNROLL
  for (int lane = 0; lane < VI_LANES; lane += VD_LANES) {
    vd some = values_at(values, dtype, offset + lane), sums = vd_add(some, vd_set(0x1p52));
    vd_store(shifted + lane, sums);
    vd errors = vd_abs(vd_sub(vd_sub(sums, vd_set(0x1p52)), vd_abs(some)));
    whole |= (vd_le(errors, vd_set(0)) & vd_le(some, vd_set(INT32_MAX))) << lane;
  }
  return vi_blend(whole, vi_set(-1), vi_load_low_words((const int64_t *)shifted));
}

INLINE uint32_t nonzero_columns(const vi codes[2], int32_t among) {
  uint32_t zeros = 0;
  UNROLL
  for (int half = 0; half < 2; half++) {
    vi lifted = vi_xor(vi_and(codes[half], vi_set(among)), vi_set(INT32_MIN));
    zeros |= vi_lt(lifted, vi_set(INT32_MIN + 1)) << half * VI_LANES;
  }
  return ~zeros;
}

// Where a row's words go.
typedef struct {
  int32_t *words;
  size_t word_step, plane_step;
  bool marks_strangers;
} Place;

// Returns the union of the codes in each lane.
INLINE vi pack_values(const Bits *bits, const Points *points, Dtype dtype, size_t row, Place to) {
  const size_t dims = points->dims, size = dtype_size(dtype), planes = bits->planes;
  const bool are_truths = bits->reading == TRUTHS;
  const char *values = (const char *)points->values + row * dims * size;
  vi seen = vi_set(0);
  for (size_t column = 0; column < dims; column += WORD_BITS, to.words += to.word_step) {
    double last[WORD_BITS];
    const void *some = values + column * size;
    if (column + WORD_BITS > dims)
      some = memcpy(memset(last, 0, WORD_BITS * size), some, (dims - column) * size);
    vi codes[2] = {codes_at(some, dtype, 0), codes_at(some, dtype, VI_LANES)};
    seen = vi_or(seen, vi_or(codes[0], codes[1]));
    to.words[0] = (int32_t)nonzero_columns(codes, are_truths ? -1 : 1);
    for (size_t plane = 1; plane < planes; plane++)
      to.words[plane * to.plane_step] = (int32_t)nonzero_columns(codes, 1 << plane);
    if (to.marks_strangers)
      to.words[planes * to.plane_step] = (int32_t)nonzero_columns(codes, (int32_t)(~0u << planes));
  }
  return seen;
}

INLINE void copy_bytes(const Points *points, size_t row, Place to) {
  const size_t dims = points->dims, whole = dims / sizeof *to.words;
  const uint8_t *bytes = (const uint8_t *)points->values + row * dims;
  for (size_t word = 0; word < whole; word++)
    memcpy(to.words + word * to.word_step, bytes + word * sizeof *to.words, sizeof *to.words);
  if (dims % sizeof *to.words) {
    int32_t last = 0;
    memcpy(&last, bytes + whole * sizeof last, dims % sizeof last);
    to.words[whole * to.word_step] = last;
  }
}

static vi pack_row(const Bits *bits, const Points *points, size_t row, Place to) {
  vi seen = vi_set(0);
  if (bits->reading == PACKED)
    copy_bytes(points, row, to);
  else
    WITH_DTYPE(points->dtype, dtype, seen = pack_values(bits, points, dtype, row, to));
  return seen;
}

int32_t TARGETED(pack_panels)(const Bits *bits, const Points *points, size_t start, size_t stop) {
  vi seen = vi_set(0);
  for (size_t first = start * PANEL; first < stop * PANEL; first += PANEL) {
    int32_t *panel = bits->panels + first / PANEL * words_a_panel(bits);
    size_t count = LESSER(bits->count - first, PANEL);
    if (count < PANEL)
      memset(panel, 0, words_a_panel(bits) * sizeof *panel);
    for (size_t lane = 0; lane < count; lane++) {
      Place to = {panel + lane, bits->planes * PANEL, PANEL, false};
      if (bits->reading == PACKED)
        copy_bytes(points, first + lane, to);
      else
        seen = vi_or(seen, pack_row(bits, points, first + lane, to));
    }
  }
  int32_t lanes[VI_LANES], all = 0;
  vi_store(lanes, seen);
  for (int lane = 0; lane < VI_LANES; lane++)
    all |= lanes[lane];
  return all;
}

bool pack_query(const Bits *bits, const Points *queries, size_t row, int32_t *query) {
  const size_t words = bits->words, planes = bits->planes;
  int32_t *strangers = memset(query + planes * words, 0, words * sizeof *query), any = 0;
  if (queries) {
    pack_row(bits, queries, row, (Place){query, 1, words, bits->reading == CATEGORIES});
  } else {
    const int32_t *own = bits->panels + row / PANEL * words_a_panel(bits) + row % PANEL;
    for (size_t plane = 0; plane < planes; plane++)
      for (size_t word = 0; word < words; word++)
        query[plane * words + word] = own[(word * planes + plane) * PANEL];
  }
  for (size_t word = 0; word < words; word++)
    any |= strangers[word];
  return any;
}
