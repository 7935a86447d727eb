// From rows of values to words, whose first column is their lowest bit, and from words to slices.
#include "bits/count.h"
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

// The low half is volatile because GCC 12 may spill a mask in 16 bits and reload it in 32.
INLINE uint32_t nonzero_columns(const vi codes[2], int32_t among) {
  volatile uint16_t low = (uint16_t)vi_nonzero(vi_and(codes[0], vi_set(among)));
  return low | vi_nonzero(vi_and(codes[1], vi_set(among))) << VI_LANES;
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

void pack_query(const Bits *bits, const Points *queries, size_t row, int32_t *words) {
  pack_row(bits, queries, row, (Place){words, 1, bits->words, bits->reading == CATEGORIES});
}

// In each lane, bit i of vector j trades places with bit j of vector i. So one word of the rows
// 32 * lane + i becomes the slices of its columns, and back again.
static void transpose_bits(vi vectors[WORD_BITS]) {
  uint32_t lower = 0xffff;
  UNROLL
  for (int flip = WORD_BITS / 2; flip; flip /= 2, lower ^= lower << flip)
    UNROLL
  for (int pair = 0; pair < WORD_BITS / 2; pair++) {
    vi *a = vectors + pair / flip * 2 * flip + pair % flip, *b = a + flip;
    vi changes = vi_and(vi_xor(vi_shift_right(*a, flip), *b), vi_set((int32_t)lower));
    *a = vi_xor(*a, vi_shift_left(changes, flip));
    *b = vi_xor(*b, changes);
  }
}

INLINE void store_slices(const Bits *bits, const vi *vectors, int32_t *slices, size_t count,
                         size_t step) {
  for (size_t i = 0; i < count; i++)
    if (bits->lanes == VI_LANES)
      vi_store(slices + i * step, vectors[i]);
    else
      memcpy(slices + i * step, vectors + i, bits->lanes * sizeof *slices);
}

// Writes the first slices of one word of a stripe's rows, `step` words apart.
static void write_slices(const Bits *bits, const int32_t *words, int32_t *slices, size_t count,
                         size_t step) {
  vi vectors[WORD_BITS];
  for (size_t i = 0; i < WORD_BITS; i++)
    vectors[i] = vi_load(words + i * bits->lanes);
  transpose_bits(vectors);
  store_slices(bits, vectors, slices, LESSER(count, WORD_BITS), step);
}

// Writes a stripe's rows as [plane][word][bit][lane], with `step` from one word to the next.
INLINE vi stage_rows(bool are_packed, const Bits *bits, const Points *points, size_t first,
                     int32_t *staged, size_t step) {
  const Points own = *points; // which the stores cannot change
  const size_t lanes = bits->lanes, words = bits->words;
  const size_t count = LESSER(bits->count - first, BIT_STRIPE);
  vi seen = vi_set(0);
  for (size_t row = 0; row < count; row++) {
    Place to = {staged + row % WORD_BITS * lanes + row / WORD_BITS, step, words * step, false};
    if (are_packed)
      copy_bytes(&own, first + row, to);
    else
      seen = vi_or(seen, pack_row(bits, &own, first + row, to));
  }
  return seen;
}

// Fills in a stripe's blanks, by counting all the columns of its first plane.
static void write_blanks(const Bits *bits, int32_t *slices) {
  const size_t step = bits->planes * bits->lanes;
  int32_t *blanks = slices + blanks_offset(bits), entries[SLICES_A_RUN];
  memset(blanks, 0, (bits->digits + 1) * bits->lanes * sizeof *blanks);
  vi digits[MOST_DIGITS];
  memset(digits, 0, sizeof digits);
  for (size_t first = 0; first < bits->columns; first += SLICES_A_RUN) {
    size_t count = LESSER(bits->columns - first, SLICES_A_RUN);
    Picks picks = {entries, round_up(count, SLICES_A_STEP), false};
    for (size_t i = 0; i < picks.length; i++) // past the last column are the zeroed blanks
      entries[i] = (int32_t)(LESSER(i, count) * step);
    add_run(false, bits, slices + first * step, &picks, 0, (int32_t *)digits, VI_LANES, digits);
  }
  vi carry = vi_set(0); // columns - size is ~(size + ~columns)
  for (size_t digit = 0; digit < bits->digits; digit++) {
    vi columns = vi_set(unless_bit((int64_t)bits->columns, digit));
    carry = vi_add_to_digit(digits + digit, columns, carry);
    digits[digit] = vi_xor(digits[digit], vi_set(-1));
  }
  store_slices(bits, digits, blanks, bits->digits, bits->lanes);
}

Status TARGETED(pack_stripes)(const Bits *bits, const Points *points, size_t start, size_t stop,
                              int32_t *seen) {
  const size_t lanes = bits->lanes, planes = bits->planes, words = bits->words;
  // The spare lanes keep a row's words out of one another's sets in the cache.
  const size_t step = (WORD_BITS + 1) * lanes;
  int32_t *staged = calloc(planes * words * step + VI_LANES, sizeof *staged);
  if (!staged)
    return OUT_OF_MEMORY;
  vi all = vi_set(0);
  for (size_t stripe = start; stripe < stop; stripe++) {
    if (bits->reading == PACKED)
      stage_rows(true, bits, points, stripe * BIT_STRIPE, staged, step);
    else
      all = vi_or(all, stage_rows(false, bits, points, stripe * BIT_STRIPE, staged, step));
    int32_t *slices = bits->stripes + stripe * words_a_stripe(bits);
    for (size_t plane = 0; plane < planes; plane++)
      for (size_t word = 0, column = 0; word < words; word++, column += WORD_BITS)
        write_slices(bits, staged + (plane * words + word) * step,
                     slices + (column * planes + plane) * lanes, bits->columns - column,
                     planes * lanes);
    write_blanks(bits, slices);
  }
  free(staged);
  *seen = vi_least(all) < 0 ? -1 : vi_most(all);
  return SUCCESS;
}

void TARGETED(unpack_rows)(const Bits *bits, const intptr_t *rows, size_t count, int32_t *words,
                           size_t stride) {
  for (size_t first = 0, end = 0; first < count; first = end) {
    size_t stripe = (size_t)rows[first] / BIT_STRIPE;
    while (end < count && (size_t)rows[end] / BIT_STRIPE == stripe)
      end++;
    const int32_t *slices = bits->stripes + stripe * words_a_stripe(bits);
    for (size_t word = 0; word < bits->planes * bits->words; word++) {
      size_t plane = word / bits->words, column = word % bits->words * WORD_BITS;
      vi vectors[WORD_BITS];
      for (size_t i = 0; i < WORD_BITS; i++, column++)
        vectors[i] = column < bits->columns
                         ? vi_load(slices + (column * bits->planes + plane) * bits->lanes)
                         : vi_set(0);
      transpose_bits(vectors);
      for (size_t i = first; i < end; i++) {
        size_t row = (size_t)rows[i] % BIT_STRIPE;
        words[i * stride + word] = ((const int32_t *)(vectors + row % WORD_BITS))[row / WORD_BITS];
      }
    }
  }
}
