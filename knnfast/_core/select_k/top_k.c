// A line is cut into *stretches*, and one pass finds the least key in each lane of each stretch.
// The k-th of these minima is a bound that at least k values meet, and only the stretches with a
// minimum within it are read again. The few values that they yield are selected from and sorted.
// Neither pass depends on the order of the values, and each step takes linear time.
#include "select_k/top_k.h"

#include <math.h>

#include "select_k/lines.h"

// How far the first pass prefetches. That may be past the line, which does no harm.
enum { BYTES_AHEAD = 4096 };

// In a longer line, finding the least value by stretches is quicker than keeping track of its
// index.
enum { LONGEST_SINGLE_PASS = 2048 };

typedef struct {
  const Lines *lines;
  size_t length, k;
  int32_t flips;
  size_t stretch; // in values
  size_t minima;  // how many there are, or 0 if k is too large for them to rule much out
  size_t capacity;
  KeyArray least, keys; // the two halves of `keys` are adjacent, and lend the sort their room
  int32_t *indices, *spare_indices, *words;
  int64_t *sorted;
  void *memory;
} Selector;

// More minima take longer to select from, and fewer leave more to read again. Unless k is a small
// part of the line, nearly all of it is read again anyway, and they need only give a fair bound.
static size_t stretch_for(size_t length, size_t k) {
  size_t vectors = (length + VI_LANES - 1) / VI_LANES;
  bool sparse = k <= length / 256;
  size_t minima = sparse ? (size_t)(3 * sqrt((double)k * (double)length)) : 2 * k + VI_LANES / 2;
  size_t stretches = (minima + VI_LANES - 1) / VI_LANES;
  return (vectors + stretches - 1) / stretches * VI_LANES;
}

static bool open_selector(Selector *selector, const Lines *lines, size_t k, size_t extra_bytes) {
  size_t length = length_of(lines), stretch = stretch_for(length, k);
  size_t minima = stretch > 2 * VI_LANES ? (length + stretch - 1) / stretch * VI_LANES : 0;
  // Fewer than k lanes have keys below the bound, and under k and two vectors of ties are taken.
  size_t capacity = minima ? LESSER(k * (stretch / VI_LANES + 1) + 2 * VI_LANES, length) : length;
  size_t room = round_up(capacity, VI_LANES) + VI_LANES;
  size_t sorted = round_up(LESSER(most_candidates(k), capacity), VI_LANES) + VI_LANES;
  size_t words = 3 * minima + 4 * room + 3 * sorted;
  char *memory = malloc(extra_bytes + (words + VI_LANES) * sizeof(int32_t));
  *selector = (Selector){.lines = lines,
                         .length = length,
                         .k = k,
                         .flips = flips_for(lines),
                         .stretch = stretch,
                         .minima = minima,
                         .capacity = capacity,
                         .memory = memory};
  if (!memory)
    return false;
  int32_t *next = (int32_t *)round_up((uintptr_t)memory + extra_bytes, sizeof(vi));
  selector->sorted = (int64_t *)next;
  selector->spare_indices = next + 2 * sorted;
  next += 3 * sorted;
  selector->least = (KeyArray){next, next + minima};
  next += 2 * minima;
  selector->keys = (KeyArray){next, next + room};
  selector->indices = next + 2 * room;
  selector->words = next + 3 * room;
  return true;
}

INLINE void prefetch_vector(Format format, Line line, size_t i) {
  for (size_t at = 0; at < VI_LANES * format.size; at += CACHE_LINE)
    PREFETCH(line.values + i * format.size + BYTES_AHEAD + at);
}

INLINE void find_minima(Format format, const Selector *selector, Line line) {
  bool wide = is_wide(format);
  for (size_t i = 0, place = 0; place < selector->minima; place += VI_LANES) {
    size_t stop = LESSER(i + selector->stretch, selector->length);
    Keys least = keys_set(INT64_MAX);
    for (; i + VI_LANES <= stop; i += VI_LANES) {
      prefetch_vector(format, line, i);
      least = keys_min(wide, least, whole_vector(format, line, i, selector->flips));
    }
    if (i < stop)
      least = keys_blend(first_lanes(stop - i), least,
                         keys_min(wide, least, last_vector(format, line, i, selector->flips)));
    keys_store(wide, selector->least, place, least);
  }
}

// Keeps keys within a bound, offered in the order of their indices.
typedef struct {
  Keys bound;
  size_t count;
} Keeper;

// Once k are kept, a later key that only ties with the bound cannot be among the first. Waiting for
// a vector more makes the branch one that the CPU predicts.
INLINE Lanes passing(bool wide, const Selector *selector, const Keeper *keeper, Keys keys) {
  if (RARELY(keeper->count >= selector->k + VI_LANES))
    return keys_lt(wide, keys, keeper->bound);
  return keys_le(wide, keys, keeper->bound);
}

INLINE void sift(bool wide, const Selector *selector, Keeper *keeper, Keys keys, vi indices,
                 Lanes present) {
  Lanes chosen = passing(wide, selector, keeper, keys) & present;
  vi_store_chosen(selector->keys.high + keeper->count, keys.high, chosen);
  if (wide)
    vi_store_chosen(selector->keys.low + keeper->count, keys.low, chosen);
  vi_store_chosen(selector->indices + keeper->count, indices, chosen);
  // Only values that another thread changes between the passes could exceed the capacity.
  keeper->count = LESSER(keeper->count + count_bits(chosen), selector->capacity);
}

INLINE void sift_values(Format format, const Selector *selector, Keeper *keeper, Line line,
                        size_t i, size_t stop) {
  bool wide = is_wide(format);
  for (; i + VI_LANES <= stop; i += VI_LANES)
    sift(wide, selector, keeper, whole_vector(format, line, i, selector->flips),
         vi_count_from((int32_t)i), ALL_VI_LANES);
  if (i < stop)
    sift(wide, selector, keeper, last_vector(format, line, i, selector->flips),
         vi_count_from((int32_t)i), first_lanes(stop - i));
}

// Cuts the candidates down to the k first, and some that tie with the last of them.
INLINE size_t cut(bool wide, const Selector *selector, size_t count) {
  Keeper keeper = {
      keys_set(select_key(wide, selector->keys, count, selector->k - 1, selector->words))};
  for (size_t i = 0; i < count; i += VI_LANES)
    sift(wide, selector, &keeper, keys_load(wide, selector->keys, i),
         vi_load(selector->indices + i), first_lanes(count - i));
  return keeper.count;
}

// Leaves few more than the k first keys up to `bound` in the selector, and returns how many.
INLINE size_t gather(Format format, const Selector *shared, Line line, int64_t bound) {
  const Selector copy = *shared, *selector = &copy; // which no store can be taken to change
  bool wide = is_wide(format);
  size_t k = selector->k, length = selector->length;
  if (selector->minima) {
    find_minima(format, selector, line);
    if (bound == INT64_MAX ||
        count_at_most(selector->least.high, selector->minima, (int32_t)(bound >> 32)) >= k) {
      int64_t kth = select_key(wide, selector->least, selector->minima, k - 1, selector->words);
      bound = LESSER(bound, kth);
    }
  }
  Keeper keeper = {keys_set(bound)};
  size_t stretch = selector->minima ? selector->stretch : length;
  for (size_t i = 0, place = 0; i < length; i += stretch, place += VI_LANES)
    if (!selector->minima ||
        passing(wide, selector, &keeper, keys_load(wide, selector->least, place)))
      sift_values(format, selector, &keeper, line, i, LESSER(i + stretch, length));
  size_t most_uncut = round_up(k + k / 4, VI_LANES) + VI_LANES;
  return keeper.count > most_uncut ? cut(wide, selector, keeper.count) : keeper.count;
}

OUTLINE size_t gather_any(const Selector *selector, Line line, int64_t bound) {
  size_t count = 0;
  WITH_FORMAT(selector->lines, format, count = gather(format, selector, line, bound));
  return count;
}

INLINE void rank_few(bool wide, const Selector *selector, size_t count, int32_t *order) {
  Keys all = keys_load(wide, selector->keys, 0);
  for (size_t i = 0; i < count; i++) {
    Keys own = {vi_set(selector->keys.high[i]), vi_set(wide ? selector->keys.low[i] : 0)};
    Lanes before = lanes_before(wide, all, own, first_lanes(i)) & first_lanes(count);
    order[count_bits(before)] = selector->indices[i];
  }
}

// For k = 1. Each lane keeps its least key and where it first met it.
INLINE size_t first_least(Format format, Line line, size_t length, int32_t flips) {
  bool wide = is_wide(format);
  Keys least = keys_set(INT64_MAX);
  vi places = vi_set(0), next = vi_count_from(0);
  for (size_t i = 0; i < length; i += VI_LANES, next = vi_add(next, vi_set(VI_LANES))) {
    prefetch_vector(format, line, i);
    Keys keys = i + VI_LANES <= length ? whole_vector(format, line, i, flips)
                                       : keys_blend(first_lanes(length - i), least,
                                                    last_vector(format, line, i, flips));
    places = vi_blend(keys_lt(wide, keys, least), places, next);
    least = keys_min(wide, least, keys);
  }
  vi last = vi_set(INT32_MAX);
  Lanes beaten = vi_lt(vi_set(vi_least(least.high)), least.high);
  if (wide)
    beaten |= vi_lt(vi_set(vi_least(vi_blend(beaten, least.low, last))), least.low);
  return (size_t)vi_least(vi_blend(beaten, places, last));
}

INLINE bool select_line(Format format, const Selector *selector, Line line, Results results,
                        size_t number) {
  size_t count = gather_any(selector, line, INT64_MAX), k = selector->k;
  if (count < k)
    return false;
  int32_t few[VI_LANES], *order = count <= VI_LANES ? few : selector->indices;
  if (count <= VI_LANES) {
    rank_few(is_wide(format), selector, count, order);
  } else {
    for (size_t i = 0; i < count; i++)
      selector->sorted[i] = key_at(is_wide(format), selector->keys, i);
    Pairs spare = {(int64_t *)selector->keys.high, selector->spare_indices};
    sort_pairs((Pairs){selector->sorted, order}, count, spare, selector->words);
  }
  for (size_t i = 0; i < k; i++)
    report(format, line, (size_t)order[i], results, number * k + i);
  return true;
}

INLINE bool select_batches(Format format, const Selector *selector, const Reader *reader,
                           size_t start, size_t stop, Results results) {
  Line batch[STAGED_LINES];
  for (; start < stop; start += reader->batch) {
    size_t count = LESSER(stop - start, reader->batch);
    read_lines(format, reader, start, count, selector->memory, batch);
    for (size_t j = 0; j < count; j++)
      if (selector->k == 1 && selector->length <= LONGEST_SINGLE_PASS)
        report(format, batch[j], first_least(format, batch[j], selector->length, selector->flips),
               results, start + j);
      else if (!select_line(format, selector, batch[j], results, start + j))
        return false;
  }
  return true;
}

Status TARGETED(select_lines)(const Lines *lines, size_t k, size_t start, size_t stop,
                              Results results) {
  if (select_across_lanes(lines, k, start, stop, results))
    return SUCCESS;
  Reader reader = reader_for(lines, stop - start);
  Selector selector;
  if (!open_selector(&selector, lines, k, reader.batch * reader.pitch))
    return OUT_OF_MEMORY;
  bool steady = false;
  WITH_FORMAT(lines, format,
              steady = select_batches(format, &selector, &reader, start, stop, results));
  free(selector.memory);
  return steady ? SUCCESS : INPUT_CHANGED;
}

Status TARGETED(find_candidates)(const Lines *lines, size_t k, int64_t bound, Candidates *found) {
  Reader reader = reader_for(lines, 1);
  Selector selector;
  Line line;
  if (!open_selector(&selector, lines, k, reader.pitch))
    return OUT_OF_MEMORY;
  WITH_FORMAT(lines, format, read_lines(format, &reader, 0, 1, selector.memory, &line));
  found->count = gather_any(&selector, line, bound);
  for (size_t i = 0; i < found->count; i++)
    found->keys[i] = key_at(lines->size == 8, selector.keys, i);
  memcpy(found->indices, selector.indices, found->count * sizeof *found->indices);
  free(selector.memory);
  return SUCCESS;
}
