#include "bits/bits.h"
#include "platform/simd/popcount.h"

// The tallies of so many queries and registers of rows stay in registers.
#ifdef TARGET_avx2
enum { QUERIES = 4, REGISTERS = 2 };
#elif defined(TARGET_portable)
enum { QUERIES = 1, REGISTERS = 16 };
#else
enum { QUERIES = 4, REGISTERS = 4 };
#endif
enum { PANEL_REGISTERS = PANEL / PI_LANES };

typedef struct {
  pi part[PANEL_REGISTERS];
} Counts;

// The columns of one word where some rows differ from a query. `is_plain` promises one plane and no
// strangers.
INLINE pi mismatched(bool is_plain, const Bits *bits, const int32_t *rows, const int32_t *query,
                     size_t word) {
  if (is_plain)
    return pi_xor(pi_load(rows + word * PANEL), pi_set(query[word]));
  pi columns = pi_set(query[bits->planes * bits->words + word]);
  for (size_t plane = 0; plane < bits->planes; plane++)
    columns = pi_or(columns, pi_xor(pi_load(rows + (word * bits->planes + plane) * PANEL),
                                    pi_set(query[plane * bits->words + word])));
  return columns;
}

// `count` is a small constant.
INLINE void count_mismatches(bool is_plain, const Bits *bits, const int32_t *panel,
                             const int32_t *queries, int count, Counts *counts) {
  size_t words = bits->words, stride = words_a_query(bits);
  for (int part = 0; part < PANEL_REGISTERS; part += REGISTERS) {
    size_t word = 0;
    do {
      bool is_first = word == 0;
      pi tallies[QUERIES * REGISTERS];
      UNROLL
      for (int i = 0; i < count * REGISTERS; i++)
        tallies[i] = pi_set(0);
      size_t stop = LESSER(word + WORDS_A_TALLY, words);
      do {
        UNROLL
        for (int i = 0; i < count * REGISTERS; i++) {
          const int32_t *rows = panel + (part + i % REGISTERS) * PI_LANES;
          const int32_t *query = queries + i / REGISTERS * stride;
          tallies[i] = pi_tally(tallies[i], mismatched(is_plain, bits, rows, query, word));
        }
      } while (++word < stop);
      UNROLL
      for (int i = 0; i < count * REGISTERS; i++) {
        pi *total = &counts[i / REGISTERS].part[part + i % REGISTERS];
        *total = is_first ? pi_total(tallies[i]) : pi_add(*total, pi_total(tallies[i]));
      }
    } while (WORDS_A_TALLY < MOST_COLUMNS / WORD_BITS && word < words);
  }
}

INLINE void store_counts(int32_t *to, const Counts *counts) {
  UNROLL
  for (int i = 0; i < PANEL_REGISTERS; i++)
    pi_store(to + i * PI_LANES, counts->part[i]);
}

INLINE bool any_passes(const BitWork *work, BitScreen screen, const Counts *mismatches) {
  pi least = pi_set(INT32_MAX);
  if (work->zeros) {
    UNROLL
    for (int i = 0; i < PANEL_REGISTERS; i++) {
      pi allowed = pi_mul(pi_set(screen.slope), pi_load(work->sizes + i * PI_LANES));
      least = pi_min(least, pi_sub(pi_shift_left(mismatches->part[i], work->shift), allowed));
    }
  } else {
    least = mismatches->part[0];
    UNROLL
    for (int i = 1; i < PANEL_REGISTERS; i++)
      least = pi_min(least, mismatches->part[i]);
  }
  return pi_lt(least, pi_set(screen.limit));
}

INLINE void screen_queries(bool is_plain, BitWork *work, const int32_t *panel, size_t first,
                           int count) {
  Counts mismatches[QUERIES];
  const int32_t *queries = work->queries + first * words_a_query(work->bits);
  count_mismatches(is_plain, work->bits, panel, queries, count, mismatches);
  UNROLL
  for (int i = 0; i < count; i++)
    if (RARELY(any_passes(work, work->screens[first + i], &mismatches[i]))) {
      Passed *passed = work->passed + work->passed_count++;
      store_counts(passed->mismatches, &mismatches[i]);
      passed->query = first + i;
    }
}

INLINE size_t screen_as(bool is_plain, BitWork *work, size_t start, size_t stop) {
  const Bits *bits = work->bits;
  for (work->passed_count = 0; start < stop && !work->passed_count; start++) {
    const int32_t *panel = bits->panels + start * words_a_panel(bits);
    if (work->zeros) {
      Counts sizes;
      count_mismatches(true, bits, panel, work->zeros, 1, &sizes);
      store_counts(work->sizes, &sizes);
    }
    size_t query = 0;
    for (; QUERIES > 1 && query + QUERIES <= work->count; query += QUERIES)
      screen_queries(is_plain, work, panel, query, QUERIES);
    for (; query < work->count; query++)
      screen_queries(is_plain, work, panel, query, 1);
  }
  return start;
}

size_t TARGETED(screen_panels)(BitWork *work, size_t start, size_t stop) {
  bool is_plain = work->bits->planes == 1 && !work->has_strangers;
  return is_plain ? screen_as(true, work, start, stop) : screen_as(false, work, start, stop);
}
