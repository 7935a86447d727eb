// Building the inverted index.
#include "sparse/screen.h"

// Within these powers of two, what underflows or overflows in float64 is below the screen's floor.
enum { WIDEST_EXPONENT = 400 };
// Outside these, few terms are in the range of float32, or a root magnifies its roundings.
#define LEAST_SCREENED_P 0.125
#define MOST_SCREENED_P 16

INLINE Screen screen_for(const Metric *metric, Measure measure) {
  if (measure != OF_GAPS)
    return measure == OF_SETS ? BY_SETS : BY_PRODUCTS;
  if (is_summed_plainly(metric->power))
    return metric->directions ? BY_ANGLES : metric->power == SQUARE ? BY_SQUARES : BY_MINIMA;
  return metric->p >= LEAST_SCREENED_P && metric->p <= MOST_SCREENED_P ? BY_UNSHARED : NO_SCREEN;
}

void TARGETED(choose_screen)(Inverted *index, double largest) {
  index->screen = screen_for(&index->metric, index->measure);
  index->scale = 1;
  if (index->screen == BY_ANGLES || index->screen == BY_SETS || largest == 0)
    return;
  int exponent = ilogb(largest);
  if (abs(exponent) * GREATER(index->metric.p, 2) <= WIDEST_EXPONENT)
    index->scale = ldexp(1, -exponent);
  else
    index->screen = NO_SCREEN;
}

bool TARGETED(count_postings)(const Inverted *index, size_t start, size_t stop, int32_t *counts) {
  const SparseRows *rows = &index->rows;
  size_t first = (size_t)rows->offsets[start], end = (size_t)rows->offsets[stop];
  for (size_t entry = first; entry < end; entry++)
    counts[list_of(index, rows->columns[entry])]++;
  for (size_t entry = first; entry < end; entry++)
    if (!is_whole_number(value_at(rows->values, rows->dtype, entry)))
      return false;
  return true;
}

bool TARGETED(write_postings)(const Inverted *shared, size_t start, size_t stop, int32_t *cursors) {
  const Inverted own = *shared, *index = &own; // which the stores cannot alias
  Entries entries = room_for_entries(index->rows.longest);
  if (!entries.values)
    return false;
  for (size_t row = start; row < stop; row++) {
    read_entries(&index->rows, row, index->metric.directions, &entries);
    index->sizes[row] = (float)scale_entries(index, &entries);
    for (size_t i = 0; i < entries.count; i++) {
      int32_t *cursor = cursors + list_of(index, entries.columns[i]);
      index->postings[(*cursor)++] = (Posting){(int32_t)row, as_stored(entries.values[i])};
    }
  }
  free(entries.values);
  return true;
}

// Rounded to the nearest, but never to none.
INLINE int32_t steps_in(float value, float per_step) {
  int32_t steps = (int32_t)(value * per_step + 0.5f);
  return GREATER(steps, 1);
}

// Positive floats compare as their words, which lets the compiler vectorise these loops.
INLINE float largest_error(const Posting *postings, size_t count, float step) {
  int32_t largest = 0;
  for (size_t i = 0; i < count; i++) {
    float value = postings[i].value;
    int32_t error = word_of(fabsf((float)steps_in(value, 1 / step) * step - value));
    largest = GREATER(largest, error);
  }
  return float_of(largest);
}

void TARGETED(survey_list)(const Inverted *index, size_t list, Common *column) {
  const Posting *postings = index->postings + index->starts[list];
  size_t count = (size_t)(index->starts[list + 1] - index->starts[list]);
  int32_t largest = 0, signs = 0;
  for (size_t i = 0; i < count; i++) {
    int32_t word = word_of(postings[i].value);
    largest = GREATER(largest, word & INT32_MAX);
    signs |= word;
  }
  *column = (Common){.largest = float_of(largest), .error = INFINITY};
  // A step times a weight must not underflow.
  if (signs < 0 || column->largest < 0x1p-40f)
    return;
  // A power of two holds counts and flags exactly.
  column->step = ldexpf(1, ilogbf(column->largest) - 7);
  if (column->largest <= UINT8_MAX * column->step &&
      largest_error(postings, LESSER(count, RUN), column->step) == 0 &&
      (column->error = largest_error(postings, count, column->step)) == 0)
    return;
  column->step = column->largest / UINT8_MAX;
  column->error = largest_error(postings, count, column->step) + column->largest * 0x1p-22f;
}

void TARGETED(hold_whole)(const Inverted *index, size_t list, const Common *column) {
  const Posting *end = index->postings + index->starts[list + 1];
  void *values = column->values;
  float step = column->step;
  for (const Posting *each = index->postings + index->starts[list]; each < end; each++)
    if (step == 0)
      ((float *)values)[each->row] = each->value;
    else
      ((uint8_t *)values)[each->row] = (uint8_t)steps_in(each->value, 1 / step);
}
