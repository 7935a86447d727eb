// Passes over sparse rows that need no index: sorting their columns, and measuring every pair.
#include "sort/order.h"
#include "sparse/pair.h"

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

Status TARGETED(fill_sparse_table)(const Metric *metric, Measure measure, const SparseRows *a,
                                   const SparseRows *b, size_t start, size_t stop, double *table) {
  Entries of_a = room_for_entries(a->longest), of_b = room_for_entries(b->longest);
  Ruler ruler = ruler_for(metric, measure, a->longest + b->longest);
  Status status = of_a.values && of_b.values && ruler.a ? SUCCESS : OUT_OF_MEMORY;
  for (size_t cell = start; cell < stop && status == SUCCESS;) {
    read_entries(a, cell / b->count, metric->directions, &of_a);
    for (size_t row = cell % b->count; row < b->count && cell < stop; row++, cell++) {
      read_entries(b, row, metric->directions, &of_b);
      table[cell] = distance_between(&ruler, &of_a, &of_b);
      if (RARELY(isinf(table[cell])))
        status = DISTANCE_OVERFLOW;
    }
  }
  free(of_a.values);
  free(of_b.values);
  free(ruler.a);
  return status;
}
