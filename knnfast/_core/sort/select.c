// Selection in the manner of Floyd and Rivest: bracket the rank between two words of a sample,
// keep the words between them, and sort when few are left.
#include "sort/network.h"
#include "sort/order.h"

enum {
  FEW_WORDS = 64, // sorting these costs less than another round
  LARGEST_SAMPLE = 256,
};

typedef struct {
  int32_t low, high; // inclusive
} Interval;

size_t count_at_most(const int32_t *words, size_t count, int32_t limit) {
  size_t above = 0;
  for (size_t i = 0; i < count; i += VI_LANES)
    above += count_bits(vi_lt(vi_set(limit), vi_load(words + i)) & first_lanes(count - i));
  return count - above;
}

// Two words of an even sample that probably have the rank between them, or the one likeliest word.
static Interval bracket(const int32_t *words, size_t count, size_t rank, Interval known,
                        bool single) {
  size_t size = count < 1024 ? 16 : count < 16384 ? 64 : LARGEST_SAMPLE;
  size_t reach = single ? 0 : size == 16 ? 2 : size == 64 ? 6 : 16; // 1 to 2 standard deviations
  size_t step = count / size, place = (size_t)((double)rank * (double)size / (double)count);
  int32_t sample[LARGEST_SAMPLE];
  // Each word is at a different offset in its stretch, lest the words repeat with the step.
  for (size_t i = 0; i < size; i++)
    sample[i] = words[i * step + ((i * 0x9e37 & 0xffff) * step >> 16)];
  sort_words(sample, size, sample);
  return (Interval){place >= reach ? sample[place - reach] : known.low,
                    place + reach < size ? sample[place + reach] : known.high};
}

static size_t keep_within(const int32_t *words, size_t count, Interval interval, int32_t *kept,
                          size_t room) {
  size_t length = 0;
  for (size_t i = 0; i < count; i += VI_LANES) {
    vi some = vi_load(words + i);
    Lanes outside = vi_lt(some, vi_set(interval.low)) | vi_lt(vi_set(interval.high), some);
    Lanes inside = ~outside & first_lanes(count - i);
    vi_store_chosen_within(kept + length, some, inside, room - length);
    length += count_bits(inside);
  }
  return length;
}

static int32_t least_word(const int32_t *words, size_t count) {
  vi least = vi_set(INT32_MAX);
  for (size_t i = 0; i < count; i += VI_LANES)
    least = vi_blend(first_lanes(count - i), least, vi_min(least, vi_load(words + i)));
  return vi_least(least);
}

int32_t select_word(const int32_t *words, size_t count, size_t rank, int32_t *scratch) {
  if (rank == 0)
    return least_word(words, count);
  Interval known = {INT32_MIN, INT32_MAX};
  // After a round that discards little comes one with a single pivot, which settles repeated
  // words, and then one that halves the interval of values. That can happen only 32 times.
  for (int poor_rounds = 0; count > FEW_WORDS;) {
    int32_t middle = (int32_t)(((int64_t)known.low + known.high) >> 1);
    Interval guess = poor_rounds == 2 ? (Interval){middle, middle}
                                      : bracket(words, count, rank, known, poor_rounds == 1);
    size_t below = 0, above = 0;
    for (size_t i = 0; i < count; i += VI_LANES) {
      vi some = vi_load(words + i);
      below += count_bits(vi_lt(some, vi_set(guess.low)) & first_lanes(count - i));
      above += count_bits(vi_lt(vi_set(guess.high), some) & first_lanes(count - i));
    }
    if (rank < below) {
      known.high = guess.low - 1;
    } else if (rank < count - above) {
      known = guess;
      rank -= below;
    } else {
      known.low = guess.high + 1;
      rank -= count - above;
    }
    if (known.low == known.high)
      return known.low;
    size_t kept = keep_within(words, count, known, scratch, count);
    poor_rounds = kept > count - count / 4 ? (poor_rounds + 1) % 3 : 0;
    words = scratch;
    count = kept;
  }
  int32_t sorted[FEW_WORDS];
  sort_words(words, count, sorted);
  return sorted[rank];
}
