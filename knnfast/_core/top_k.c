// A line is cut into *stretches*, and one pass finds the least key in each lane of each stretch.
// The k-th of these minima is a bound that at least k values meet, and only the stretches with a
// minimum within it are read again. The few values that they yield are selected from and sorted.
// Neither pass depends on the order of the values, and each step takes linear time.
#include "top_k.h"

#include <stdlib.h>

#include "keys.h"

enum {
  MOST_VALUE_BYTES = 8,
  STAGED_LINES = 16,      // strided lines are copied together, as they may share cache lines
  STAGED_BYTES = 1 << 24, // unless they would take more than this
  STAGED_AT_A_TIME = 64,
};

typedef struct {
  const Lines *lines;
  size_t length, k;
  int32_t flips;
  size_t stretch; // in values
  size_t minima;  // how many there are, or 0 if k is too large for them to rule much out
  size_t capacity;
  KeyArray least, keys;
  int32_t *indices, *words;
  Pairs sorted, spare;
  void *memory;
} Selector;

// Contiguous values. Memory may be read up to `end`, which can be past them.
typedef struct {
  const char *values, *end;
} Line;

// More minima take longer to select from, and fewer leave more to read again.
static size_t stretch_for(size_t length, size_t k) {
  size_t vectors = (length + VI_LANES - 1) / VI_LANES;
  size_t minima =
      GREATER((size_t)sqrt((double)k * (double)length) / (length > 4096 ? 1 : 4), 2 * k);
  size_t stretches = (minima + VI_LANES - 1) / VI_LANES;
  return (vectors + stretches - 1) / stretches * VI_LANES;
}

static bool open_selector(Selector *selector, const Lines *lines, size_t k, size_t extra_bytes) {
  size_t length = (size_t)lines->shape[lines->ndim - 1], stretch = stretch_for(length, k);
  size_t minima = stretch > 2 * VI_LANES ? (length + stretch - 1) / stretch * VI_LANES : 0;
  // Fewer than k lanes have keys below the bound, and no more than k + a vector of ties are taken.
  size_t capacity = minima ? LESSER(k * (stretch / VI_LANES + 1) + VI_LANES, length) : length;
  size_t room = round_up(capacity, VI_LANES) + VI_LANES;
  size_t sorted = round_up(LESSER(most_candidates(k), capacity), VI_LANES) + VI_LANES;
  size_t words = 3 * minima + 4 * room + 6 * sorted;
  char *memory = malloc(extra_bytes + (words + VI_LANES) * sizeof(int32_t));
  *selector = (Selector){lines, length, k, flips_for(lines), stretch, minima, capacity};
  if (!(selector->memory = memory))
    return false;
  int32_t *next = (int32_t *)round_up((uintptr_t)memory + extra_bytes, sizeof(vi));
  selector->sorted = (Pairs){(int64_t *)next, next + 2 * sorted};
  selector->spare = (Pairs){(int64_t *)(next + 3 * sorted), next + 5 * sorted};
  next += 6 * sorted;
  selector->least = (KeyArray){next, next + minima};
  next += 2 * minima;
  selector->keys = (KeyArray){next, next + room};
  selector->indices = next + 2 * room;
  selector->words = next + 3 * room;
  return true;
}

INLINE Keys whole_vector(Format format, const Selector *selector, Line line, size_t i) {
  return keys_of(format, line.values + i * format.size, selector->flips);
}

// The last vector of a line may overhang it, but not the memory.
INLINE Keys last_vector(Format format, const Selector *selector, Line line, size_t i) {
  const char *from = line.values + i * format.size;
  int64_t padded[VI_LANES];
  if (RARELY((size_t)(line.end - from) < VI_LANES * format.size)) {
    memset(padded, 0, sizeof padded);
    from = memcpy(padded, from, (size_t)(line.end - from));
  }
  return keys_of(format, from, selector->flips);
}

INLINE void find_minima(Format format, const Selector *selector, Line line) {
  bool wide = is_wide(format);
  for (size_t i = 0, place = 0; place < selector->minima; place += VI_LANES) {
    size_t stop = LESSER(i + selector->stretch, selector->length);
    Keys least = keys_set(INT64_MAX);
    for (; i + VI_LANES <= stop; i += VI_LANES)
      least = keys_min(wide, least, whole_vector(format, selector, line, i));
    if (i < stop)
      least = keys_blend(first_lanes(stop - i), least,
                         keys_min(wide, least, last_vector(format, selector, line, i)));
    keys_store(wide, selector->least, place, least);
  }
}

// Keeps keys within a bound, offered in the order of their indices.
typedef struct {
  Keys bound;
  size_t count;
} Sieve;

// Once k are kept, a later key that only ties with the bound cannot be among the first.
INLINE Lanes passing(bool wide, const Selector *selector, const Sieve *sieve, Keys keys) {
  return sieve->count < selector->k ? keys_le(wide, keys, sieve->bound)
                                    : keys_lt(wide, keys, sieve->bound);
}

INLINE void sift(bool wide, const Selector *selector, Sieve *sieve, Keys keys, vi indices,
                 Lanes present) {
  Lanes chosen = passing(wide, selector, sieve, keys) & present;
  vi_store_chosen(selector->keys.high + sieve->count, keys.high, chosen);
  if (wide)
    vi_store_chosen(selector->keys.low + sieve->count, keys.low, chosen);
  vi_store_chosen(selector->indices + sieve->count, indices, chosen);
  // Only values that another thread changes between the passes could exceed the capacity.
  sieve->count = LESSER(sieve->count + count_bits(chosen), selector->capacity);
}

INLINE void sift_values(Format format, const Selector *selector, Sieve *sieve, Line line, size_t i,
                        size_t stop) {
  bool wide = is_wide(format);
  for (; i + VI_LANES <= stop; i += VI_LANES)
    sift(wide, selector, sieve, whole_vector(format, selector, line, i), vi_count_from((int32_t)i),
         ALL_VI_LANES);
  if (i < stop)
    sift(wide, selector, sieve, last_vector(format, selector, line, i), vi_count_from((int32_t)i),
         first_lanes(stop - i));
}

// Cuts the candidates down to the k first, and at most k + a vector that tie with the last of them.
INLINE size_t cut(bool wide, const Selector *selector, size_t count) {
  Sieve sieve = {
      keys_set(select_key(wide, selector->keys, count, selector->k - 1, selector->words))};
  for (size_t i = 0; i < count; i += VI_LANES)
    sift(wide, selector, &sieve, keys_load(wide, selector->keys, i), vi_load(selector->indices + i),
         first_lanes(count - i));
  return sieve.count;
}

// Leaves few more than the k first keys up to `bound` in the selector, and returns how many.
INLINE size_t gather(Format format, const Selector *shared, Line line, int64_t bound) {
  const Selector copy = *shared, *selector = &copy; // which no store can be taken to change
  bool wide = is_wide(format);
  size_t k = selector->k, length = selector->length;
  if (selector->minima) {
    find_minima(format, selector, line);
    int64_t kth = select_key(wide, selector->least, selector->minima, k - 1, selector->words);
    bound = LESSER(bound, kth);
  }
  Sieve sieve = {keys_set(bound)};
  size_t stretch = selector->minima ? selector->stretch : length;
  for (size_t i = 0, place = 0; i < length; i += stretch, place += VI_LANES)
    if (!selector->minima ||
        passing(wide, selector, &sieve, keys_load(wide, selector->least, place)))
      sift_values(format, selector, &sieve, line, i, LESSER(i + stretch, length));
  return sieve.count > round_up(k + k / 4, VI_LANES) + VI_LANES ? cut(wide, selector, sieve.count)
                                                                : sieve.count;
}

// Runs `call` with `format` a constant.
#define WITH_FORMAT(lines, format, call)                                                           \
  switch ((lines)->size + ((lines)->kind == FLOATING)) {                                           \
    FORMAT_CASE(1, false, format, call)                                                            \
    FORMAT_CASE(2, false, format, call)                                                            \
    FORMAT_CASE(2, true, format, call)                                                             \
    FORMAT_CASE(4, false, format, call)                                                            \
    FORMAT_CASE(4, true, format, call)                                                             \
    FORMAT_CASE(8, false, format, call)                                                            \
    FORMAT_CASE(8, true, format, call)                                                             \
  }

#define FORMAT_CASE(size, floating, format, call)                                                  \
  case size + floating: {                                                                          \
    const Format format = {size, floating};                                                        \
    call;                                                                                          \
    break;                                                                                         \
  }

OUTLINE size_t gather_any(const Selector *selector, Line line, int64_t bound) {
  size_t count = 0;
  WITH_FORMAT(selector->lines, format, count = gather(format, selector, line, bound));
  return count;
}

INLINE bool select_line(Format format, const Selector *selector, Line line, char *values,
                        intptr_t *indices) {
  size_t count = gather_any(selector, line, INT64_MAX), k = selector->k;
  if (count < k)
    return false;
  Pairs pairs = {selector->sorted.keys, selector->indices};
  for (size_t i = 0; i < count; i++)
    pairs.keys[i] = key_at(is_wide(format), selector->keys, i);
  sort_pairs(pairs, count, selector->spare, selector->words);
  for (size_t i = 0; i < k; i++) {
    size_t index = (size_t)pairs.rows[i];
    indices[i] = (intptr_t)index;
    memcpy(values + i * format.size, line.values + index * format.size, format.size);
  }
  return true;
}

INLINE const char *start_of(const Lines *lines, size_t number) {
  const char *start = lines->values;
  for (int axis = lines->ndim - 2; axis > 0; axis--) {
    start += (ptrdiff_t)(number % (size_t)lines->shape[axis]) * lines->strides[axis];
    number /= (size_t)lines->shape[axis];
  }
  return start + (ptrdiff_t)number * lines->strides[0];
}

// Where the memory ends if the array has no gaps and runs forward, and otherwise NULL.
static const char *dense_end(const Lines *lines) {
  ptrdiff_t bytes = (ptrdiff_t)lines->size;
  for (int axis = lines->ndim - 1; axis >= 0; bytes *= lines->shape[axis--])
    if (lines->strides[axis] != bytes && lines->shape[axis] > 1)
      return NULL;
  return lines->values + bytes;
}

// Lines are read in batches. Those that are not contiguous, or are short with gaps between them,
// are first copied to a stage.
typedef struct {
  const Lines *lines;
  const char *dense_end;
  size_t line_bytes, pitch; // the pitch of the stage is 0 if there is none
  size_t batch;
} Reader;

static Reader reader_for(const Lines *lines, size_t count) {
  size_t bytes = (size_t)lines->shape[lines->ndim - 1] * lines->size;
  Reader reader = {lines, dense_end(lines), bytes, 0, STAGED_LINES};
  if (!reader.dense_end && lines->strides[lines->ndim - 1] != (ptrdiff_t)lines->size) {
    reader.pitch = (round_up(bytes, 64) | 64) + VI_LANES * MOST_VALUE_BYTES; // off the cache's sets
    reader.batch = LESSER(LESSER(STAGED_BYTES / bytes + 1, STAGED_LINES), count);
  }
  return reader;
}

INLINE void read_lines(Format format, const Reader *reader, size_t first, size_t count, char *stage,
                       Line *batch) {
  const Lines *lines = reader->lines;
  for (size_t j = 0; j < count; j++) {
    const char *start = start_of(lines, first + j);
    batch[j] = (Line){start, reader->dense_end ? reader->dense_end : start + reader->line_bytes};
  }
  if (!reader->pitch)
    return;
  ptrdiff_t length = lines->shape[lines->ndim - 1], stride = lines->strides[lines->ndim - 1];
  for (ptrdiff_t start = 0; start < length; start += STAGED_AT_A_TIME)
    for (size_t j = 0; j < count; j++) {
      const char *from = batch[j].values;
      char *to = stage + j * reader->pitch;
      for (ptrdiff_t i = start, stop = LESSER(start + STAGED_AT_A_TIME, length); i < stop; i++)
        memcpy(to + i * format.size, from + i * stride, format.size);
    }
  for (size_t j = 0; j < count; j++)
    batch[j] = (Line){stage + j * reader->pitch, stage + (j + 1) * reader->pitch};
}

INLINE bool select_batches(Format format, const Selector *selector, const Reader *reader,
                           size_t start, size_t stop, char *values, intptr_t *indices) {
  Line batch[STAGED_LINES];
  for (size_t k = selector->k; start < stop; start += reader->batch) {
    size_t count = LESSER(stop - start, reader->batch);
    read_lines(format, reader, start, count, selector->memory, batch);
    for (size_t j = 0, at = start * k; j < count; j++, at += k)
      if (!select_line(format, selector, batch[j], values + at * format.size, indices + at))
        return false;
  }
  return true;
}

Status TARGETED(select_lines)(const Lines *lines, size_t k, size_t start, size_t stop, char *values,
                              intptr_t *indices) {
  Reader reader = reader_for(lines, stop - start);
  Selector selector;
  if (!open_selector(&selector, lines, k, reader.batch * reader.pitch))
    return OUT_OF_MEMORY;
  bool steady = false;
  WITH_FORMAT(lines, format,
              steady = select_batches(format, &selector, &reader, start, stop, values, indices));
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
