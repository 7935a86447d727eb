// Short lines with a small k are taken 16 at a time, one in each lane. Every value is inserted
// into its line's k best, which costs little as nothing depends on a branch.
#include "select_k/lines.h"

enum {
  // Blends cost more on targets with narrower registers.
  LONGEST_LINE = vi_PARTS == 1 ? 128 : 48,
  LONGEST_FOR_ONE = 16, // k = 1 has a quicker way with longer lines
  LARGEST_K = 32,
  FEWEST_LINES = 8,
};

typedef struct {
  Keys keys;
  vi indices;
} Entry;

INLINE Entry entry_blend(bool wide, Lanes chosen, Entry a, Entry b) {
  Keys keys = keys_blend(chosen, a.keys, b.keys);
  return (Entry){{keys.high, wide ? keys.low : vi_set(0)}, vi_blend(chosen, a.indices, b.indices)};
}

INLINE void entry_store(bool wide, Entry *to, Entry entry) {
  to->keys.high = entry.keys.high;
  to->indices = entry.indices;
  if (wide)
    to->keys.low = entry.keys.low;
}

// Inserts after any equal key. Of the k best, as many are filled as the entry's index.
INLINE void insert(bool wide, Entry *best, size_t k, Keys keys, size_t index) {
  Entry entry = {keys, vi_set((int32_t)index)};
  size_t place = LESSER(index, k - 1);
  Entry kept = entry;
  if (index >= k)
    kept = entry_blend(wide, keys_lt(wide, keys, best[place].keys), best[place], entry);
  for (; place; place--) {
    Entry above = best[place - 1];
    Lanes moving = keys_lt(wide, keys, above.keys);
    entry_store(wide, &best[place], entry_blend(wide, moving, kept, above));
    kept = entry_blend(wide, moving, above, entry);
  }
  entry_store(wide, best, kept);
}

OUTLINE void transpose(vi words[VI_LANES]) { vi_transpose(words); }

INLINE void select_batch(Format format, const Line *batch, size_t length, size_t k, int32_t flips,
                         Entry *best) {
  bool wide = is_wide(format);
  for (size_t first = 0; first < length; first += VI_LANES) {
    vi high[VI_LANES], low[VI_LANES];
    for (int lane = 0; lane < VI_LANES; lane++) {
      Keys keys = last_vector(format, batch[lane], first, flips);
      high[lane] = keys.high;
      if (wide)
        low[lane] = keys.low;
    }
    transpose(high);
    if (wide)
      transpose(low);
    for (size_t i = 0; i < LESSER(length - first, VI_LANES); i++)
      insert(wide, best, k, (Keys){high[i], wide ? low[i] : vi_set(0)}, first + i);
  }
}

INLINE void select_all(Format format, const Lines *lines, size_t k, size_t start, size_t stop,
                       Results results, char *stage) {
  Reader reader = reader_for(lines, VI_LANES);
  Entry best[LARGEST_K];
  for (Line batch[VI_LANES]; start < stop; start += VI_LANES) {
    size_t count = LESSER(stop - start, VI_LANES);
    read_lines(format, &reader, start, count, stage, batch);
    for (size_t lane = count; lane < VI_LANES; lane++)
      batch[lane] = batch[0];
    select_batch(format, batch, length_of(lines), k, flips_for(lines), best);
    for (size_t i = 0; i < k; i++) {
      int32_t indices[VI_LANES];
      vi_store(indices, best[i].indices);
      for (size_t lane = 0; lane < count; lane++)
        report(format, batch[lane], (size_t)indices[lane], results, (start + lane) * k + i);
    }
  }
}

bool select_across_lanes(const Lines *lines, size_t k, size_t start, size_t stop, Results results) {
  size_t length = length_of(lines);
  if (length > LONGEST_LINE || k > LARGEST_K || stop - start < FEWEST_LINES ||
      (k == 1 && length > LONGEST_FOR_ONE))
    return false;
  // Each line has room for the pitch that a reader gives it.
  int64_t stage[VI_LANES * (LONGEST_LINE + 2 * VI_LANES)];
  WITH_FORMAT(lines, format, select_all(format, lines, k, start, stop, results, (char *)stage));
  return true;
}
