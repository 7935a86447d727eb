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
      float value = as_stored(entries.values[i]);
      if (*cursor < 0)
        index->common[(size_t)(-1 - *cursor) * index->stride + row] = value;
      else
        index->postings[(*cursor)++] = (Posting){(int32_t)row, value};
    }
  }
  free(entries.values);
  return true;
}
