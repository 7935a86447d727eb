// Pairs are sorted by a 32-bit digit at a time: the key's high word, its low word, then the row.
// A digit is coarsened until it fits in one word with the pair's position, the network sorts those
// words, and any run of pairs that this leaves together is sorted again.
#include "sort/network.h"
#include "sort/order.h"

typedef enum { HIGH_WORD, LOW_WORD, ROW } Digit;

enum {
  MOST_INSERTED = 3,
  MOST_RANKED = 2 * VI_LANES,
  MOST_NETWORK = 4096, // more would leave too few bits of a word for the digit
  BUCKET_BITS = 8,
};

// A digit's *class* is 0 up to `base`, and rises from there in steps of 2^shift.
typedef struct {
  Digit digit;
  int32_t base;
  int shift;
} Classes;

INLINE int32_t digit_of(Pairs pairs, size_t i, Digit digit) {
  return digit == HIGH_WORD  ? (int32_t)(pairs.keys[i] >> 32)
         : digit == LOW_WORD ? (int32_t)((uint32_t)pairs.keys[i] ^ 1u << 31)
                             : pairs.rows[i];
}

INLINE uint32_t class_of(Pairs pairs, size_t i, Classes classes) {
  int32_t digit = digit_of(pairs, i, classes.digit);
  return ((uint32_t)GREATER(digit, classes.base) - (uint32_t)classes.base) >> classes.shift;
}

INLINE Pairs pairs_from(Pairs pairs, size_t start) {
  return (Pairs){pairs.keys + start, pairs.rows + start};
}

static void insertion_sort(Pairs pairs, size_t count) {
  for (size_t i = 1, j; i < count; i++) {
    int64_t key = pairs.keys[i];
    int32_t row = pairs.rows[i];
    for (j = i;
         j && (pairs.keys[j - 1] > key || (pairs.keys[j - 1] == key && pairs.rows[j - 1] > row));
         j--) {
      pairs.keys[j] = pairs.keys[j - 1];
      pairs.rows[j] = pairs.rows[j - 1];
    }
    pairs.keys[j] = key;
    pairs.rows[j] = row;
  }
}

// Each pair goes to its rank. No two pairs may be equal.
INLINE void rank_sort(Pairs pairs, size_t count, int vectors) {
  Keys all[2];
  vi rows[2];
  int64_t keys[MOST_RANKED];
  int32_t old_rows[MOST_RANKED];
  for (int v = 0; v < vectors; v++) {
    all[v].high = vi_load_high_words(pairs.keys + v * VI_LANES);
    all[v].low = vi_xor(vi_load_low_words(pairs.keys + v * VI_LANES), vi_set(INT32_MIN));
    vi_store(old_rows + v * VI_LANES, rows[v] = vi_load(pairs.rows + v * VI_LANES));
    memcpy(keys + v * VI_LANES, pairs.keys + v * VI_LANES, VI_LANES * sizeof *keys);
  }
  Pairs old = {keys, old_rows};
  for (size_t i = 0; i < count; i++) {
    Keys own = {vi_set(digit_of(old, i, HIGH_WORD)), vi_set(digit_of(old, i, LOW_WORD))};
    size_t rank = 0;
    for (int v = 0; v < vectors; v++) {
      Lanes before = lanes_before(true, all[v], own, vi_lt(rows[v], vi_set(old_rows[i])));
      rank += count_bits(before & first_lanes(count - v * VI_LANES));
    }
    pairs.keys[rank] = keys[i];
    pairs.rows[rank] = old_rows[i];
  }
}

static void sort_few(Pairs pairs, size_t count) {
  if (count <= MOST_INSERTED)
    insertion_sort(pairs, count);
  else if (count <= VI_LANES)
    rank_sort(pairs, count, 1);
  else
    rank_sort(pairs, count, 2);
}

static void read_digits(Pairs pairs, size_t count, Digit digit, int32_t *words) {
  if (digit == LOW_WORD)
    for (size_t i = 0; i < count; i++)
      words[i] = digit_of(pairs, i, LOW_WORD);
  else
    for (size_t i = 0; i < count; i += VI_LANES)
      vi_store(words + i,
               digit == ROW ? vi_load(pairs.rows + i) : vi_load_high_words(pairs.keys + i));
}

// Spreads the words over at most 2^bits classes. Returns false if they are all equal. The least
// word does not stretch the range, as it is often a distance of 0, far below all the others.
static bool choose_classes(const int32_t *words, size_t count, int bits, Classes *classes) {
  vi least = vi_set(INT32_MAX), second = least, most = vi_set(INT32_MIN);
  for (size_t i = 0; i < count; i += VI_LANES) {
    vi some = vi_blend(first_lanes(count - i), vi_set(words[0]), vi_load(words + i));
    least = vi_min(least, some);
    most = vi_max(most, some);
  }
  int32_t lowest = vi_least(least), highest = vi_most(most);
  if (lowest == highest)
    return false;
  for (size_t i = 0; i < count; i += VI_LANES) {
    vi some = vi_load(words + i);
    Lanes higher = vi_lt(vi_set(lowest), some) & first_lanes(count - i);
    second = vi_blend(higher, second, vi_min(second, some));
  }
  classes->base = vi_least(second) - 1;
  classes->shift = GREATER(bit_length((uint32_t)highest - (uint32_t)classes->base) - bits, 0);
  return true;
}

// Orders the pairs by class, and returns whether any two share one.
static bool order_by_network(Pairs pairs, size_t count, Classes classes, int position_bits,
                             Pairs spare, int32_t *words) {
  vi base = vi_set(classes.base);
  for (size_t i = 0; i < count; i += VI_LANES) {
    vi class = vi_shift_right(vi_sub(vi_max(vi_load(words + i), base), base), classes.shift);
    vi_store(words + i, vi_or(vi_shift_left(class, position_bits), vi_count_from((int32_t)i)));
  }
  copy_pairs(spare, pairs, count);
  sort_words(words, count, words);
  int32_t position_mask = (1 << position_bits) - 1;
  for (size_t i = 0; i < count; i++) {
    pairs.keys[i] = spare.keys[words[i] & position_mask];
    pairs.rows[i] = spare.rows[words[i] & position_mask];
  }
  Lanes shared = 0;
  for (size_t i = 1; i < count; i += VI_LANES) {
    vi difference = vi_xor(vi_load(words + i - 1), vi_load(words + i));
    shared |= vi_le(difference, vi_set(position_mask)) & first_lanes(count - i);
  }
  return shared;
}

OUTLINE void order_by_counting(Pairs pairs, size_t count, Classes classes, Pairs spare) {
  uint32_t next[(1 << BUCKET_BITS) + 1] = {0};
  copy_pairs(spare, pairs, count);
  for (size_t i = 0; i < count; i++)
    next[class_of(spare, i, classes) + 1]++;
  for (size_t class = 1; class < 1 << BUCKET_BITS; class++)
    next[class] += next[class - 1];
  for (size_t i = 0; i < count; i++) {
    size_t to = next[class_of(spare, i, classes)]++;
    pairs.keys[to] = spare.keys[i];
    pairs.rows[to] = spare.rows[i];
  }
}

// The pairs agree in every digit before `digit`.
static void sort_from(Pairs pairs, size_t count, Digit digit, Pairs spare, int32_t *words) {
  int position_bits = bit_length((unsigned)count - 1);
  int class_bits = count > MOST_NETWORK ? BUCKET_BITS : 31 - position_bits;
  Classes classes = {.digit = digit};
  for (;; classes.digit++) {
    read_digits(pairs, count, classes.digit, words);
    if (choose_classes(words, count, class_bits, &classes))
      break;
    if (classes.digit == ROW)
      return;
  }
  if (count > MOST_NETWORK)
    order_by_counting(pairs, count, classes, spare);
  else if (!order_by_network(pairs, count, classes, position_bits, spare, words))
    return;

  for (size_t start = 0, stop; start < count; start = stop) {
    uint32_t class = class_of(pairs, start, classes);
    for (stop = start + 1; stop < count && class_of(pairs, stop, classes) == class;)
      stop++;
    if (stop - start > MOST_RANKED)
      sort_from(pairs_from(pairs, start), stop - start, classes.digit, spare, words);
    else if (stop - start > 1)
      sort_few(pairs_from(pairs, start), stop - start);
  }
}

void sort_pairs(Pairs pairs, size_t count, Pairs spare, int32_t *words) {
  if (count > MOST_RANKED)
    sort_from(pairs, count, HIGH_WORD, spare, words);
  else
    sort_few(pairs, count);
}
