// Sorting the columns of sparse rows.
#include "sort/order.h"
#include "sparse/rows.h"

bool TARGETED(sort_columns)(const SparseRows *rows, size_t start, size_t stop, int32_t *sources) {
  size_t room = rows->longest + VI_LANES;
  int64_t *keys = calloc(room, 2 * sizeof(int64_t) + 3 * sizeof(int32_t));
  if (!keys)
    return false;
  Pairs pairs = {keys, (int32_t *)(keys + 2 * room)}, spare = {keys + room, pairs.rows + room};
  for (size_t row = start; row < stop; row++) {
    int32_t first = rows->offsets[row], *columns = (int32_t *)rows->columns + first;
    size_t count = entry_count(rows, row);
    for (size_t i = 0; i < count; i++) {
      pairs.keys[i] = (int64_t)columns[i] << 32;
      pairs.rows[i] = first + (int32_t)i;
    }
    sort_pairs(pairs, count, spare, spare.rows + room);
    for (size_t i = 0; i < count; i++)
      columns[i] = (int32_t)(pairs.keys[i] >> 32);
    memcpy(sources + first, pairs.rows, count * sizeof *sources);
  }
  free(keys);
  return true;
}
