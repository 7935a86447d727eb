// Arranging rows in tree order, by splits on sketches of the coordinates.
//
// An *even* split falls on the boundary of the highest nodes that the region has a part of, so it
// keeps their boxes apart. But if many points have the value that it would cut through, every query
// with that value would search both sides. The split then falls between two values, wherever that
// is, and one node on each level *straddles* it (see links.h). Each side puts its highest values,
// which in tables are the rare ones, next to such a split, so that few queries meet the straddling
// boxes.
//
// A sketch is the high word of a coordinate's offset from a typical point, as an ordered integer.
// It has float64's range and 20 bits of precision. A region that becomes too small for that
// precision is sketched again around a point of its own.
#include "sort/order.h"
#include "tree/split.h"

enum {
  SAMPLED_VECTORS = 32,  // the axis is chosen on this many vectors of a region
  LEAST_RESKETCHED = 64, // arbitrary splits of smaller regions cost a search little
  LEAVES_ABREAST = 64,   // a region of this many fits in the L1 cache
  // A value is kept on one side if this many points have it, and they are a fair share of the
  // smaller side. Fewer cost a search less than straddling boxes do.
  LEAST_KEPT_TOGETHER = 32,
  SHARES_OF_A_SIDE = 4,
};
// A region this narrow, relative to its offset, has only 64 distinct sketches across it.
#define NARROWEST_REGION 0x1p-14

INLINE int32_t *sketches_of(const Splitter *splitter, int side, size_t axis) {
  return splitter->sketches[side] + axis * splitter->stride;
}

// Negative floats run backwards as integers, until all but their sign is flipped.
INLINE int32_t flip_if_negative(int32_t word) { return word ^ (word >> 31 & INT32_MAX); }
INLINE int32_t sketch_of(double offset) {
  return flip_if_negative((int32_t)(bits_of(offset + 0.0) >> 32)); // -0 becomes 0
}
INLINE double offset_of(int32_t sketch) {
  return double_of((uint64_t)flip_if_negative(sketch) << 32);
}

// The median of three points, so that one outlier is not taken for typical.
INLINE double typical(const Points *source, const size_t rows[3], size_t axis) {
  double a = coordinate(source, rows[0], axis), b = coordinate(source, rows[1], axis);
  double c = coordinate(source, rows[2], axis);
  return GREATER(LESSER(a, b), LESSER(GREATER(a, b), c));
}

// With constant `dtype` and `dims`, the loop vectorises.
INLINE void sketch_column(const void *values, Dtype dtype, size_t dims, double origin, size_t start,
                          size_t stop, int32_t *sketches) {
  for (size_t row = start; row < stop; row++)
    sketches[row] = sketch_of(value_at(values, dtype, row * dims) - origin);
}

INLINE void sketch_run(const Splitter *splitter, Dtype dtype, int side, size_t start, size_t stop) {
  const Points *source = &splitter->source;
  size_t dims = source->dims,
         rows[3] = {source->count / 4, source->count / 2, source->count * 3 / 4};
  for (size_t axis = 0; axis < dims; axis++) {
    const void *column = (const char *)source->values + axis * dtype_size(dtype);
    double origin = typical(source, rows, axis);
    int32_t *sketches = sketches_of(splitter, side, axis);
    if (dims == 2)
      sketch_column(column, dtype, 2, origin, start, stop, sketches);
    else if (dims == 3)
      sketch_column(column, dtype, 3, origin, start, stop, sketches);
    else
      sketch_column(column, dtype, dims, origin, start, stop, sketches);
  }
}

void TARGETED(sketch_points)(const Splitter *splitter, int side, size_t start, size_t stop) {
  const size_t run = 256; // rows that stay in cache while each of their axes is read
  for (size_t first = start; first < stop; first += run)
    if (splitter->source.dtype == FLOAT64)
      sketch_run(splitter, FLOAT64, side, first, LESSER(first + run, stop));
    else if (splitter->source.dtype == FLOAT32)
      sketch_run(splitter, FLOAT32, side, first, LESSER(first + run, stop));
    else
      abort();
  int32_t *rows = splitter->rows[side];
  for (size_t row = start; row < stop; row++)
    rows[row] = (int32_t)row;
}

INLINE bool are_all_equal(const Splitter *splitter, Dtype dtype, Region region) {
  enum { ROWS_AHEAD = 16 };
  const void *values = splitter->source.values;
  const int32_t *rows = splitter->rows[region.side] + region.start;
  size_t dims = splitter->source.dims, size = dims * dtype_size(dtype);
  bool differ = false;
  for (size_t i = 0; i < region.count && !differ; i++) {
    prefetch_bytes((const char *)values + rows[LESSER(i + ROWS_AHEAD, region.count - 1)] * size,
                   size);
    for (size_t axis = 0; axis < dims; axis++)
      differ |= value_at(values, dtype, rows[i] * dims + axis) !=
                value_at(values, dtype, rows[0] * dims + axis);
  }
  return !differ;
}

OUTLINE void sketch_again(const Splitter *splitter, Region region) {
  const Points *source = &splitter->source;
  const int32_t *rows = splitter->rows[region.side] + region.start;
  size_t picked[3] = {rows[region.count / 4], rows[region.count / 2], rows[region.count * 3 / 4]};
  for (size_t axis = 0; axis < source->dims; axis++) {
    double origin = typical(source, picked, axis);
    int32_t *sketches = sketches_of(splitter, region.side, axis) + region.start;
    for (size_t i = 0; i < region.count; i++)
      sketches[i] = sketch_of(
          value_at(source->values, source->dtype, rows[i] * source->dims + axis) - origin);
  }
}

// Of the region's offsets on one axis, in units of `unit`.
OUTLINE double variance_of(const int32_t *sketches, size_t count, double unit) {
  size_t step = count / (SAMPLED_VECTORS * VI_LANES) | 1;
  double first = offset_of(sketches[0]), sum = 0, squares = 0, taken = 0;
  for (size_t i = 0; i < count; i += step, taken++) {
    double deviation = (offset_of(sketches[i]) - first) / unit;
    sum += deviation;
    squares += deviation * deviation;
  }
  return (squares - sum * sum / taken) / taken;
}

typedef struct {
  size_t axis;
  double spread; // along that axis
  bool blurred;  // whether the sketches are too coarse for the region
} Widest;

typedef struct {
  double least, most;
} Span;

// Of the offsets in every `step`-th vector of a region.
INLINE Span span_of(const Splitter *splitter, Region region, size_t axis, size_t step) {
  const int32_t *sketches = sketches_of(splitter, region.side, axis) + region.start;
  vi low = vi_blend(first_lanes(region.count), vi_set(sketches[0]), vi_load(sketches)), high = low;
  for (size_t i = step * VI_LANES; i < region.count; i += step * VI_LANES) {
    vi some = vi_load(sketches + LESSER(i, region.count - VI_LANES));
    low = vi_min(low, some);
    high = vi_max(high, some);
  }
  return (Span){offset_of(vi_least(low)), offset_of(vi_most(high))};
}

INLINE size_t sampling_step(Region region) {
  return region.count / (SAMPLED_VECTORS * VI_LANES) | 1;
}

INLINE Widest widest_axis(const Splitter *splitter, size_t dims, Region region, size_t step) {
  Widest widest = {0, 0, false};
  double farthest = 0;
  for (size_t axis = 0; axis < dims; axis++) {
    Span span = span_of(splitter, region, axis, step);
    double spread = span.most - span.least, reach = GREATER(span.most, -span.least);
    // The widest axis is unpredictable, so this is arithmetic and not a branch.
    widest.axis += (axis - widest.axis) & -(size_t)(spread > widest.spread);
    widest.spread = GREATER(spread, widest.spread);
    farthest = GREATER(reach, farthest);
  }
  widest.blurred = widest.spread <= farthest * NARROWEST_REGION;
  return widest;
}

OUTLINE size_t most_varied_axis(const Splitter *splitter, Region region, Widest widest) {
  size_t chosen = widest.axis;
  double greatest = 0;
  for (size_t axis = 0; axis < splitter->source.dims; axis++) {
    const int32_t *sketches = sketches_of(splitter, region.side, axis) + region.start;
    double variance = variance_of(sketches, region.count, widest.spread);
    if (variance > greatest) {
      greatest = variance;
      chosen = axis;
    }
  }
  return chosen;
}

// The next axis in turn on which the region's points differ.
OUTLINE size_t next_varied_axis(const Splitter *splitter, Region region, Widest widest) {
  size_t dims = splitter->source.dims;
  for (size_t turn = 0; turn < dims; turn++) {
    size_t axis = (region.next_axis + turn) % dims;
    Span span = span_of(splitter, region, axis, sampling_step(region));
    if (span.least < span.most)
      return axis;
  }
  return widest.axis;
}

INLINE void mark(const Splitter *splitter, size_t position, Mark news) {
  if (!splitter->marks)
    return;
  splitter->marks[position].split |= news.split;
  splitter->marks[position].run |= news.run;
  splitter->marks[splitter->source.count].run = 1;
}

// For a region whose sample shows no spread. The spread is -1 if the region is a run.
OUTLINE Widest look_closer(const Splitter *splitter, Region region) {
  Widest widest = widest_axis(splitter, splitter->source.dims, region, 1);
  if (!widest.blurred)
    return widest;
  if (region.count <= MOST_IN_A_LEAF &&
      (splitter->source.dtype == FLOAT64 ? are_all_equal(splitter, FLOAT64, region)
                                         : are_all_equal(splitter, FLOAT32, region))) {
    mark(splitter, region.start, (Mark){.run = region.depth + 1});
    return (Widest){.spread = -1};
  }
  sketch_again(splitter, region);
  return widest_axis(splitter, splitter->source.dims, region, 1);
}

// Returns false if the region is a run.
INLINE bool choose_axis(const Splitter *splitter, size_t dims, Region region, size_t *axis) {
  Widest widest = widest_axis(splitter, dims, region, sampling_step(region));
  if (RARELY(widest.blurred && region.count >= LEAST_RESKETCHED))
    widest = look_closer(splitter, region);
  *axis = splitter->rule == WIDEST_SPREAD ? widest.axis
          : splitter->rule == CYCLE       ? next_varied_axis(splitter, region, widest)
                                          : most_varied_axis(splitter, region, widest);
  return !(widest.spread < 0);
}

INLINE const int32_t *keys_for(const Splitter *splitter, Region region, const Cut *cut) {
  return sketches_of(splitter, region.side, cut->axis) + region.start;
}

// The smaller side is the one that can end at an uneven split, so it takes the high values.
INLINE void place_evenly(const Splitter *splitter, Region region, Cut *cut) {
  size_t before = middle_leaf(region) * splitter->leaf_size - region.start;
  cut->high_first = before < region.count - before;
  cut->low_count = GREATER(before, region.count - before);
  cut->even = true;
  int32_t *scratch = splitter->sketches[!region.side] + region.start;
  cut->pivot =
      select_word(keys_for(splitter, region, cut), region.count, cut->low_count - 1, scratch);
}

// Shares the points that equal the pivot between the sides, or moves the cut to one end of them.
INLINE void settle_ties(const Splitter *splitter, Region region, Cut *cut) {
  const int32_t *keys = keys_for(splitter, region, cut);
  size_t count = region.count, through = count_at_most(keys, count, cut->pivot);
  cut->first_ties = 0;
  if (through == cut->low_count)
    return;
  size_t below = cut->pivot > INT32_MIN ? count_at_most(keys, count, cut->pivot - 1) : 0;
  size_t ties = through - below;
  if (ties < LEAST_KEPT_TOGETHER || ties * SHARES_OF_A_SIDE < count - cut->low_count ||
      ties == count || region.uneven_splits == MOST_UNEVEN_SPLITS) {
    cut->first_ties = cut->high_first ? through - cut->low_count : cut->low_count - below;
    return;
  }
  bool ties_go_high = below > count - through;
  cut->pivot -= ties_go_high;
  cut->low_count = ties_go_high ? below : through;
  cut->high_first = region.high_first;
  cut->even = false;
  mark(splitter, region.start + first_count(region, *cut), (Mark){.split = region.depth + 1});
}

// Moves some columns of a region to their places on the other side. The rows are column `dims`.
// Both parts keep their order and the first takes the first ties, so equal points stay in order.
INLINE void partition(const Splitter *splitter, size_t dims, Region region, Cut cut,
                      size_t first_column, size_t end_column) {
  size_t count = region.count, stride = splitter->stride;
  const int32_t *from = splitter->sketches[region.side] + region.start,
                *keys = from + cut.axis * stride;
  const int32_t *rows_from = splitter->rows[region.side] + region.start;
  int32_t *to = splitter->sketches[!region.side] + region.start;
  int32_t *rows_to = splitter->rows[!region.side] + region.start;

  size_t low = cut.high_first ? count - cut.low_count : 0, low_end = low + cut.low_count;
  size_t high = cut.high_first ? 0 : cut.low_count, high_end = high + count - cut.low_count;
  size_t ties_left = cut.first_ties;
  for (size_t i = 0; i < count; i += VI_LANES) {
    Lanes present = first_lanes(count - i);
    Lanes lower = vi_le(vi_load(keys + i), vi_set(cut.pivot)) & present;
    if (cut.first_ties) {
      Lanes ties = lower & ~vi_lt(vi_load(keys + i), vi_set(cut.pivot)), later = ties;
      if ((size_t)count_bits(ties) <= ties_left) {
        ties_left -= count_bits(ties);
        later = 0;
      } else {
        for (; ties_left; ties_left--)
          later &= later - 1;
      }
      lower ^= cut.high_first ? ties ^ later : later;
    }
    for (size_t column = first_column; column < end_column; column++) {
      vi values = vi_load((column < dims ? from + column * stride : rows_from) + i);
      int32_t *target = column < dims ? to + column * stride : rows_to;
      vi_store_chosen_within(target + low, values, lower, low_end - low);
      vi_store_chosen_within(target + high, values, present ^ lower, high_end - high);
    }
    low += count_bits(lower);
    high += count_bits(present ^ lower);
  }
}

// The rows of a region that is split no further must end on side 0.
INLINE void finish(const Splitter *splitter, Region region) {
  if (RARELY(region.side))
    memcpy(splitter->rows[0] + region.start, splitter->rows[1] + region.start,
           region.count * sizeof(int32_t));
}

// Splits each of the regions once, lists the parts that have more than one leaf, and returns their
// count. Each step is done for all before the next, since in a small region each waits on the last.
INLINE size_t split_abreast(const Splitter *splitter, size_t dims, Region *regions, size_t count,
                            Region *parts) {
  Cut cuts[LEAVES_ABREAST];
  size_t kept = 0, listed = 0;
  for (size_t i = 0; i < count; i++)
    if (choose_axis(splitter, dims, regions[i], &cuts[kept].axis))
      regions[kept++] = regions[i];
    else
      finish(splitter, regions[i]);
  for (size_t i = 0; i < kept; i++)
    place_evenly(splitter, regions[i], &cuts[i]);
  for (size_t i = 0; i < kept; i++) {
    Region region = regions[i], two[2];
    settle_ties(splitter, region, &cuts[i]);
    if (cuts[i].even && region.last_leaf - region.first_leaf == 1) { // only the rows are needed
      partition(splitter, 0, region, cuts[i], 0, 1);
      region.side = !region.side;
      finish(splitter, region);
      continue;
    }
    partition(splitter, dims, region, cuts[i], 0, dims + 1);
    parts_of(splitter, region, cuts[i], two);
    for (int part = 0; part < 2; part++)
      if (two[part].first_leaf < two[part].last_leaf)
        parts[listed++] = two[part];
      else
        finish(splitter, two[part]);
  }
  return listed;
}

static size_t split_each(const Splitter *splitter, Region *regions, size_t count, Region *parts) {
  size_t dims = splitter->source.dims;
  return dims == 2   ? split_abreast(splitter, 2, regions, count, parts)
         : dims == 3 ? split_abreast(splitter, 3, regions, count, parts)
                     : split_abreast(splitter, dims, regions, count, parts);
}

// Each listed region holds a boundary between leaves of its own, so the lists have room.
OUTLINE void split_small_region(const Splitter *splitter, Region region) {
  Region lists[2][LEAVES_ABREAST];
  lists[0][0] = region;
  for (size_t count = 1, list = 0; count; list = !list)
    count = split_each(splitter, lists[list], count, lists[!list]);
}

void TARGETED(split_fully)(const Splitter *splitter, Region region) {
  if (region.first_leaf == region.last_leaf) {
    finish(splitter, region);
  } else if (region.last_leaf - region.first_leaf < LEAVES_ABREAST) {
    split_small_region(splitter, region);
  } else {
    Region parts[2];
    for (size_t i = 0, count = split_each(splitter, &region, 1, parts); i < count; i++)
      TARGETED(split_fully)(splitter, parts[i]);
  }
}

void TARGETED(choose_cut)(const Splitter *splitter, Region region, Cut *cut, Region parts[2]) {
  if (region.first_leaf == region.last_leaf ||
      !choose_axis(splitter, splitter->source.dims, region, &cut->axis)) {
    finish(splitter, region);
    parts[0].count = parts[1].count = 0;
    return;
  }
  place_evenly(splitter, region, cut);
  settle_ties(splitter, region, cut);
  parts_of(splitter, region, *cut, parts);
}

void TARGETED(move_columns)(const Splitter *splitter, Region region, const Cut *cut, size_t start,
                            size_t stop) {
  partition(splitter, splitter->source.dims, region, *cut, start, stop);
}
