// The one distance between two sparse rows.
//
// A column where both are zero adds +0 to a sum, which changes no bit of it. So the rows are merged
// into two short dense ones, on the columns that either has, and those are measured as usual.
#pragma once

#include "metric/gather.h"
#include "metric/distance.h"
#include "sparse/rows.h"

#define PAST_THE_COLUMNS INT32_MAX

// One row, placed. Both arrays go on to the end of the next block, with zeros in PAST_THE_COLUMNS.
// So loops need no tails, whose lengths the CPU could not predict.
typedef struct {
  double *values;
  int32_t *columns;
  size_t count;
} Entries;

INLINE size_t places_for(size_t entries) { return round_up(entries + 1, BLOCK); }

// Its `values` are to be freed, and are NULL if it is out of memory.
INLINE Entries room_for_entries(size_t count) {
  double *values = malloc(places_for(count) * (sizeof(double) + sizeof(int32_t)));
  return (Entries){values, values ? (int32_t *)(values + places_for(count)) : NULL, 0};
}

INLINE double sum_of_squares(const Entries *entries) {
  double sum = 0;
  for (size_t first = 0; first <= entries->count; first += BLOCK) {
    UNROLL
    for (size_t i = 0; i < BLOCK; i++)
      sum += entries->values[first + i] * entries->values[first + i];
  }
  return sum;
}

INLINE double largest_entry(const Entries *entries) {
  double largest = 0;
  for (size_t i = 0; i < entries->count; i++)
    largest = GREATER(largest, fabs(entries->values[i]));
  return largest;
}

INLINE void divide_entries(const Entries *entries, double divisor) {
  double *values = entries->values;
  for (size_t first = 0, count = entries->count; first <= count; first += BLOCK)
    for (size_t i = 0; i < BLOCK; i += VD_LANES)
      vd_store(values + first + i, vd_div(vd_load(values + first + i), vd_set(divisor)));
}

// With the roundings of make_unit_vectors.
INLINE void make_unit_entries(const Entries *entries) {
  double sum = sum_of_squares(entries);
  if (RARELY(!safely_squared(vd_set(sum)))) {
    double largest = largest_entry(entries);
    if (largest < 1 / SAFE_TO_SQUARE || largest > SAFE_TO_SQUARE)
      divide_entries(entries, largest);
    sum = sum_of_squares(entries);
  }
  divide_entries(entries, sqrt(sum));
}

// Reads whole blocks, and so may read on into the next rows.
INLINE void read_blocks(const SparseRows *rows, Dtype dtype, size_t first, Entries entries) {
  for (size_t at = 0; at <= entries.count; at += BLOCK) {
    Lanes own = first_lanes(entries.count - at);
    vi columns = vi_load(rows->columns + first + at);
    vi_store(entries.columns + at, vi_blend(own, vi_set(PAST_THE_COLUMNS), columns));
    for (size_t i = 0; i < BLOCK; i += VD_LANES) {
      vd values = values_at(rows->values, dtype, first + at + i);
      vd_store(entries.values + at + i, vd_blend(own >> i & ALL_VD_LANES, vd_set(0), values));
    }
  }
}

OUTLINE void read_entries(const SparseRows *rows, size_t row, bool directions, Entries *entries) {
  size_t first = (size_t)rows->offsets[row], count = entries->count = entry_count(rows, row);
  if (first + places_for(count) <= (size_t)rows->offsets[rows->count])
    WITH_DTYPE(rows->dtype, dtype, read_blocks(rows, dtype, first, *entries));
  else
    for (size_t i = 0; i < places_for(count); i++) {
      entries->columns[i] = i < count ? rows->columns[first + i] : PAST_THE_COLUMNS;
      entries->values[i] = i < count ? value_at(rows->values, rows->dtype, first + i) : 0;
    }
  if (directions && count)
    make_unit_entries(entries);
}

// What measures pairs, with room for two merged rows.
typedef struct {
  const Metric *metric;
  Measure measure;
  double *a, *b;
} Ruler;

// Its `a` is to be freed, and is NULL if it is out of memory.
INLINE Ruler ruler_for(const Metric *metric, Measure measure, size_t entries_of_both) {
  double *a = malloc((2 * entries_of_both + 1) * sizeof *a);
  return (Ruler){metric, measure, a, a ? a + entries_of_both : NULL};
}

// The value, or 0, by no branch: a merge would mispredict every other one.
INLINE double value_if(bool wanted, const double *value) {
  return double_of(bits_of(*value) & (0 - (uint64_t)wanted));
}

// Returns the number of columns that either row has.
INLINE size_t merge_entries(const Ruler *ruler, Entries a, Entries b) {
  double *of_a = ruler->a, *of_b = ruler->b;
  size_t count = 0;
  for (size_t i = 0, j = 0; i + j < a.count + b.count; count++) {
    bool from_a = a.columns[i] <= b.columns[j], from_b = b.columns[j] <= a.columns[i];
    of_a[count] = value_if(from_a, a.values + i);
    of_b[count] = value_if(from_b, b.values + j);
    i += from_a;
    j += from_b;
  }
  return count;
}

INLINE double jaccard_distance(size_t entries_of_both, size_t shared) {
  size_t either = entries_of_both - shared;
  return either ? (double)(either - shared) / (double)either : 0;
}

// Infinities that cancel count as an overflow.
INLINE double negated_products(double sum) { return isnan(sum) ? -INFINITY : 0 - sum; }

INLINE double sum_of_products(const Ruler *ruler, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++)
    sum += ruler->a[i] * ruler->b[i];
  return sum;
}

INLINE double sum_of_merged(const Ruler *ruler, Power power, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) {
    double term = scalar_term(power, ruler->metric->p, fabs(ruler->a[i] - ruler->b[i]));
    sum = power == LARGEST ? GREATER(sum, term) : sum + term;
  }
  return sum;
}

OUTLINE double distance_between(const Ruler *ruler, const Entries *a, const Entries *b) {
  const Metric *metric = ruler->metric;
  if (metric->directions && !(a->count && b->count))
    return 1;
  size_t count = merge_entries(ruler, *a, *b), both = a->count + b->count;
  if (ruler->measure == OF_SETS)
    return jaccard_distance(both, both - count);
  if (ruler->measure == OF_PRODUCTS)
    return negated_products(sum_of_products(ruler, count));
  double sum = metric->power == SQUARE     ? sum_of_merged(ruler, SQUARE, count)
               : metric->power == ABSOLUTE ? sum_of_merged(ruler, ABSOLUTE, count)
                                           : sum_of_merged(ruler, metric->power, count);
  if (RARELY(needing_rescue(metric, vd_set(sum))))
    return distance_to(metric, &(Points){ruler->a, FLOAT64, 1, count, NULL}, 0, ruler->b);
  return root_of(metric, sum);
}
