#include "scan/copies.h"

#include "metric/blocks.h"

enum { MOST_PROBES = 8 };

REDUCTION(vd, pd, double, total, add)

INLINE uint32_t hash_of(const Points *points, Dtype dtype, size_t row, const double *weights) {
  size_t dims = points->dims, axis = 0;
  vd sums = vd_set(0);
  for (; axis + VD_LANES <= dims; axis += VD_LANES) {
    vd values = values_at(points->values, dtype, row * dims + axis);
    sums = vd_add(sums, vd_mul(values, vd_load(weights + axis)));
  }
  double sum = vd_total(sums);
  for (; axis < dims; axis++)
    sum += value_at(points->values, dtype, row * dims + axis) * weights[axis];
  return (uint32_t)((bits_of(sum) ^ bits_of(sum) >> 32) * 0x9e3779b97f4a7c15u >> 32);
}

// Not by their bytes, as zero has two signs.
INLINE bool are_equal(const Points *points, Dtype dtype, size_t one, size_t other) {
  size_t dims = points->dims, axis = 0;
  Lanes equal = ALL_VD_LANES;
  for (; axis + VD_LANES <= dims; axis += VD_LANES) {
    vd a = values_at(points->values, dtype, one * dims + axis);
    vd b = values_at(points->values, dtype, other * dims + axis);
    equal &= vd_le(a, b) & vd_le(b, a);
  }
  for (; axis < dims; axis++)
    if (value_at(points->values, dtype, one * dims + axis) !=
        value_at(points->values, dtype, other * dims + axis))
      return false;
  return equal == ALL_VD_LANES;
}

INLINE size_t original_of(const Points *points, Dtype dtype, size_t row, const double *weights,
                          CopySlot *table, size_t size) {
  uint32_t hash = hash_of(points, dtype, row, weights);
  for (size_t probe = 0; probe < MOST_PROBES; probe++) {
    CopySlot *slot = &table[(hash + probe) & (size - 1)];
    if (!slot->row_plus_one) {
      *slot = (CopySlot){hash, (uint32_t)row + 1};
      break;
    }
    if (slot->hash == hash && are_equal(points, dtype, row, slot->row_plus_one - 1))
      return slot->row_plus_one - 1;
  }
  return row;
}

void TARGETED(find_originals)(const Points *points, const double *weights, CopySlot *table,
                              size_t size, int32_t *originals, size_t start, size_t stop) {
  WITH_DTYPE(points->dtype, dtype, {
    for (size_t row = start; row < stop; row++)
      originals[row] = (int32_t)original_of(points, dtype, row, weights, table, size);
  });
}
