// Arranging rows in tree order, by exact median splits on sketches of the coordinates.
//
// A sketch is the high word of a coordinate's offset from a typical point, as an ordered integer.
// It has float64's range and 20 bits of precision. A region that becomes too small for that
// precision is sketched again around a point of its own.
#include "sort/order.h"
#include "tree/tree.h"

enum {
  SAMPLED_VECTORS = 32,  // the axis is chosen on this many vectors of a region
  LEAST_RESKETCHED = 64, // arbitrary splits of smaller regions cost a search little
  ABREAST_DEPTH = 6,     // a region this deep fits in the L1 cache
  MOST_ABREAST = 1 << (ABREAST_DEPTH - 1),
};
// A region this narrow, relative to its offset, has only 64 distinct sketches across it.
#define NARROWEST_REGION 0x1p-14

typedef struct {
  size_t start, count;
  int depth;
  int side;
} Region;

INLINE int32_t *sketches_of(const Splitter *splitter, int side, size_t axis) {
  return splitter->sketches[side] + axis * splitter->stride;
}

// Negative floats run backwards as integers, until all but their sign is flipped.
INLINE int32_t flip_if_negative(int32_t word) { return word ^ (word >> 31 & INT32_MAX); }
INLINE int32_t sketch_of(double offset) {
  return flip_if_negative((int32_t)(bits_of(offset) >> 32));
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

void TARGETED(sketch_points)(const Splitter *splitter, int depth, size_t start, size_t stop) {
  const size_t run = 256; // rows that stay in cache while each of their axes is read
  for (size_t first = start; first < stop; first += run)
    if (splitter->source.dtype == FLOAT64)
      sketch_run(splitter, FLOAT64, depth % 2, first, LESSER(first + run, stop));
    else if (splitter->source.dtype == FLOAT32)
      sketch_run(splitter, FLOAT32, depth % 2, first, LESSER(first + run, stop));
    else
      abort();
  int32_t *rows = splitter->rows[depth % 2];
  for (size_t row = start; row < stop; row++)
    rows[row] = (int32_t)row;
}

// Returns whether the region's points differ at all.
OUTLINE bool sketch_again(const Splitter *splitter, Region region) {
  const Points *source = &splitter->source;
  const int32_t *rows = splitter->rows[region.side] + region.start;
  size_t picked[3] = {rows[region.count / 4], rows[region.count / 2], rows[region.count * 3 / 4]};
  bool differ = false;
  for (size_t axis = 0; axis < source->dims; axis++) {
    double origin = typical(source, picked, axis);
    int32_t *sketches = sketches_of(splitter, region.side, axis) + region.start;
    for (size_t i = 0; i < region.count; i++) {
      double offset =
          value_at(source->values, source->dtype, rows[i] * source->dims + axis) - origin;
      sketches[i] = sketch_of(offset);
      differ |= offset != 0;
    }
  }
  return differ;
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

INLINE Widest widest_axis(const Splitter *splitter, size_t dims, Region region) {
  size_t step = (region.count / (SAMPLED_VECTORS * VI_LANES) | 1) * VI_LANES;
  Widest widest = {0, 0, false};
  double farthest = 0;
  for (size_t axis = 0; axis < dims; axis++) {
    const int32_t *sketches = sketches_of(splitter, region.side, axis) + region.start;
    vi low = vi_blend(first_lanes(region.count), vi_set(sketches[0]), vi_load(sketches)),
       high = low;
    for (size_t i = step; i + VI_LANES <= region.count; i += step) {
      low = vi_min(low, vi_load(sketches + i));
      high = vi_max(high, vi_load(sketches + i));
    }
    double least = offset_of(vi_least(low)), most = offset_of(vi_most(high));
    double spread = most - least, reach = GREATER(most, -least);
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

// Where a region is split: its `left_count` lowest sketches on the axis, up to the pivot, go left.
typedef struct {
  size_t axis;
  int32_t pivot;
} Cut;

// Moves a region's points to the left or the right of the other side. Both halves keep their order,
// so among equal points lower rows come first. Only the rows are needed after the last split.
INLINE void partition(const Splitter *splitter, size_t dims, Region region, Cut cut,
                      size_t left_count) {
  size_t count = region.count, stride = splitter->stride;
  const int32_t *from = splitter->sketches[region.side] + region.start,
                *keys = from + cut.axis * stride;
  const int32_t *rows_from = splitter->rows[region.side] + region.start;
  int32_t *to = splitter->sketches[!region.side] + region.start;
  int32_t *rows_to = splitter->rows[!region.side] + region.start;

  int32_t pivot = cut.pivot;
  bool tied = count_at_most(keys, count, pivot) > left_count;
  size_t below = tied && pivot > INT32_MIN ? count_at_most(keys, count, pivot - 1) : 0;
  size_t ties_left = tied ? left_count - below : 0;

  size_t left = 0, right = left_count;
  for (size_t i = 0; i < count; i += VI_LANES) {
    Lanes present = first_lanes(count - i);
    Lanes lower = vi_le(vi_load(keys + i), vi_set(pivot)) & present;
    if (tied) {
      Lanes surplus = lower & ~vi_lt(vi_load(keys + i), vi_set(pivot));
      if ((size_t)count_bits(surplus) <= ties_left) {
        ties_left -= count_bits(surplus);
      } else {
        for (; ties_left; ties_left--)
          surplus &= surplus - 1;
        lower ^= surplus;
      }
    }
    for (size_t column = 0; column <= dims; column++) {
      vi values = vi_load((column < dims ? from + column * stride : rows_from) + i);
      int32_t *target = column < dims ? to + column * stride : rows_to;
      vi_store_chosen_within(target + left, values, lower, left_count - left);
      vi_store_chosen_within(target + right, values, present ^ lower, count - right);
    }
    left += count_bits(lower);
    right += count_bits(present ^ lower);
  }
}

// Copies a region that is not split to the other side, with its sketches if they are still needed.
static void carry_over(const Splitter *splitter, Region region, bool with_sketches) {
  size_t size = region.count * sizeof(int32_t);
  memcpy(splitter->rows[!region.side] + region.start, splitter->rows[region.side] + region.start,
         size);
  for (size_t axis = 0; with_sketches && axis < splitter->source.dims; axis++)
    memcpy(sketches_of(splitter, !region.side, axis) + region.start,
           sketches_of(splitter, region.side, axis) + region.start, size);
}

// Returns false if the region's points are all equal.
INLINE bool choose_axis(const Splitter *splitter, size_t dims, Region region, size_t *axis) {
  Widest widest = widest_axis(splitter, dims, region);
  bool differ = true;
  if (RARELY(widest.blurred && region.count >= LEAST_RESKETCHED)) {
    differ = sketch_again(splitter, region);
    widest = widest_axis(splitter, splitter->source.dims, region);
  }
  *axis = splitter->rule == WIDEST_SPREAD ? widest.axis
          : splitter->rule == CYCLE       ? (size_t)region.depth % dims
                                          : most_varied_axis(splitter, region, widest);
  return differ;
}

// Splits each region of `depth` in positions [start, stop), of which there are MOST_ABREAST at
// most. Each step is done for all of them before the next, since within one small region every step
// waits on the last. Returns false if the points of each region are all equal.
INLINE bool split_abreast(const Splitter *splitter, size_t dims, int depth, size_t start,
                          size_t stop) {
  size_t half = splitter->leaf_size << (depth - 1), count = 0;
  Region regions[MOST_ABREAST];
  Cut cuts[MOST_ABREAST];
  bool differ = false;
  for (; start < stop; start += 2 * half) {
    Region region = regions[count] =
        (Region){start, LESSER(2 * half, stop - start), depth, depth % 2};
    if (region.count > half) {
      differ |= choose_axis(splitter, dims, region, &cuts[count++].axis);
    } else {
      carry_over(splitter, region, true);
      differ = true;
    }
  }
  for (size_t i = 0; i < count; i++) {
    const int32_t *keys = sketches_of(splitter, regions[i].side, cuts[i].axis) + regions[i].start;
    int32_t *scratch = splitter->sketches[!regions[i].side] + regions[i].start;
    cuts[i].pivot = select_word(keys, regions[i].count, half - 1, scratch);
  }
  for (size_t i = 0; i < count; i++)
    if (depth == 1)
      partition(splitter, 0, regions[i], cuts[i], half);
    else
      partition(splitter, dims, regions[i], cuts[i], half);
  return differ;
}

static bool split_level(const Splitter *splitter, int depth, size_t start, size_t stop) {
  size_t dims = splitter->source.dims;
  return dims == 2   ? split_abreast(splitter, 2, depth, start, stop)
         : dims == 3 ? split_abreast(splitter, 3, depth, start, stop)
                     : split_abreast(splitter, dims, depth, start, stop);
}

static void split_region(const Splitter *splitter, size_t start, int depth, int last_depth) {
  if (depth == last_depth || start >= splitter->source.count)
    return;
  size_t half = splitter->leaf_size << (depth - 1);
  size_t stop = LESSER(start + 2 * half, splitter->source.count);
  if (!split_level(splitter, depth, start, stop) && last_depth == 0) {
    if (depth % 2 == 0) // any order of equal points will do, but it must end on side 0
      carry_over(splitter, (Region){start, stop - start, depth - 1, 1}, false);
  } else if (depth <= ABREAST_DEPTH) {
    while (--depth > last_depth)
      split_level(splitter, depth, start, stop);
  } else {
    split_region(splitter, start, depth - 1, last_depth);
    split_region(splitter, start + half, depth - 1, last_depth);
  }
}

void TARGETED(split_regions)(const Splitter *splitter, int depth, int last_depth, size_t start,
                             size_t stop) {
  for (size_t region = start; region < stop; region++)
    split_region(splitter, region * (splitter->leaf_size << depth), depth, last_depth);
}
