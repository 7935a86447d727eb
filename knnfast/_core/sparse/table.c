// The table of all distances between sparse rows.
//
// A *bundle* is a few rows made dense on the columns that any of them has. Two bundles are merged
// as two rows would be, with a pair in each lane. The columns that a pair lacks add +0 to its sum,
// which changes no bit of it, and the merge takes far fewer steps for each pair.
#include "metric/tile.h"
#include "sparse/pair.h"

// The rows of a bundle of a, whose sums to a block of b stay in registers.
enum { ROWS_OF_A = 2 * QUERIES_AT_ONCE, BUNDLES_A_BAND = SPARSE_BAND / ROWS_OF_A };
// Rows with more entries between them are measured pair by pair, which needs no memory.
enum { MOST_IN_A_BAND = 1 << 17, MOST_IN_A_BLOCK = 1 << 15 };

typedef struct {
  double *values; // for each column, a value for each row. The last column is PAST_THE_COLUMNS
  int32_t *columns;
  size_t count;
} Bundle;

typedef struct {
  const SparseRows *a, *b;
  Ruler ruler;
  Entries of_a, of_b;
  Entries held; // the rows of a bundle, one after another
  double *distances;
} Table;

INLINE size_t entries_of(const SparseRows *rows, size_t start, size_t stop) {
  return (size_t)(rows->offsets[stop] - rows->offsets[start]);
}

static void make_bundle(Table *table, const SparseRows *rows, size_t start, size_t stop,
                        size_t width, Bundle *bundle) {
  Entries held = table->held;
  int32_t heads[BLOCK];
  size_t next[BLOCK], used = 0;
  vi_store(heads, vi_set(PAST_THE_COLUMNS));
  for (size_t lane = 0; lane < stop - start; lane++) {
    Entries row = {held.values + used, held.columns + used, 0};
    read_entries(rows, start + lane, table->ruler.metric->directions, &row);
    heads[lane] = row.columns[0];
    next[lane] = used;
    used += row.count + 1;
  }
  vi columns = vi_load(heads);
  for (bundle->count = 0;; bundle->count++) {
    int32_t column = bundle->columns[bundle->count] = vi_least(columns);
    double *values = bundle->values + bundle->count * width;
    memset(values, 0, width * sizeof *values);
    if (column == PAST_THE_COLUMNS)
      return;
    for (Lanes lanes = vi_le(columns, vi_set(column)); lanes; lanes &= lanes - 1) {
      int lane = lowest_bit(lanes);
      values[lane] = table->ruler.measure == OF_SETS ? 1 : held.values[next[lane]];
      columns = vi_blend(1u << lane, columns, vi_set(held.columns[++next[lane]]));
    }
  }
}

// Without `of_gaps`, these are sums of products.
INLINE void merge_bundles(bool of_gaps, Power power, const Margin *margin, Bundle a, Bundle b,
                          BlockValues *out) {
  const Form form = {power, 0, false};
  BlockValues sums[ROWS_OF_A];
  UNROLL
  for (int at = 0; at < 2 * ROWS_OF_A; at++)
    sums[at / 2].half[at % 2] = vd_set(0);
  for (size_t i = 0, j = 0; i + j < a.count + b.count;) {
    size_t from_a = a.columns[i] <= b.columns[j], from_b = b.columns[j] <= a.columns[i];
    // The bundle that lacks the column gives its last, which is zeros.
    const double *of_a = a.values + (a.count + ((i - a.count) & (0 - from_a))) * ROWS_OF_A;
    BlockValues of_b =
        load_block_values(b.values + (b.count + ((j - b.count) & (0 - from_b))) * BLOCK);
    UNROLL
    for (int at = 0; at < 2 * ROWS_OF_A; at++) {
      vd value = vd_set(of_a[at / 2]), others = of_b.half[at % 2];
      vd *sum = &sums[at / 2].half[at % 2];
      *sum = of_gaps ? add_terms(form, *sum, point_term(form, margin, 0, others, value))
                     : vd_add(*sum, vd_mul(others, value));
    }
    i += from_a;
    j += from_b;
  }
  memcpy(out, sums, sizeof sums);
}

static void sum_bundles(const Ruler *ruler, Bundle a, Bundle b, BlockValues *sums) {
  Power power = ruler->metric->power;
  const Margin margin = {.p = ruler->metric->p};
  if (ruler->measure != OF_GAPS)
    merge_bundles(false, SQUARE, NULL, a, b, sums);
  else if (power == SQUARE)
    merge_bundles(true, SQUARE, NULL, a, b, sums);
  else if (power == ABSOLUTE)
    merge_bundles(true, ABSOLUTE, NULL, a, b, sums);
  else if (power == LARGEST)
    merge_bundles(true, LARGEST, NULL, a, b, sums);
  else
    merge_bundles(true, WHOLE_POWER, &margin, a, b, sums);
}

static void measure_pairs(Table *table, size_t row, size_t start, size_t stop) {
  bool directions = table->ruler.metric->directions;
  read_entries(table->a, row, directions, &table->of_a);
  for (size_t other = start; other < stop; other++) {
    read_entries(table->b, other, directions, &table->of_b);
    table->distances[row * table->b->count + other] =
        distance_between(&table->ruler, &table->of_a, &table->of_b);
  }
}

static void report_sums(Table *table, const BlockValues *sums, size_t row, size_t start,
                        size_t stop, Lanes empty) {
  const Ruler *ruler = &table->ruler;
  double *out = table->distances + row * table->b->count + start;
  size_t count = stop - start, entries = entry_count(table->a, row);
  if (ruler->measure != OF_GAPS) {
    const double *sum = (const double *)sums;
    for (size_t i = 0; i < count; i++)
      out[i] = ruler->measure == OF_PRODUCTS
                   ? negated_products(sum[i])
                   : jaccard_distance(entries + entry_count(table->b, start + i), (size_t)sum[i]);
    return;
  }
  Lanes zero_vectors = !ruler->metric->directions ? 0 : entries ? empty : ALL_VI_LANES;
  for (size_t i = 0; i < count; i += VD_LANES) {
    Lanes present = first_lanes(count - i) & ALL_VD_LANES;
    vd sum = sums->half[i / VD_LANES], roots = roots_of(ruler->metric, sum, present);
    vd_store_first(out + i, vd_blend(zero_vectors >> i & ALL_VD_LANES, roots, vd_set(1)),
                   count - i);
    for (Lanes lanes = needing_rescue(ruler->metric, sum) & present; lanes; lanes &= lanes - 1) {
      size_t other = start + i + (size_t)lowest_bit(lanes);
      measure_pairs(table, row, other, other + 1);
    }
  }
}

// Measures the band of a from row `first`, which is in `bundles` unless that is NULL, against the
// block of b from row `start`.
static Status fill_patch(Table *table, const Bundle *bundles, Bundle *block, size_t first,
                         size_t start) {
  size_t end = LESSER(first + SPARSE_BAND, table->a->count);
  size_t stop = LESSER(start + BLOCK, table->b->count);
  bool is_bundled = bundles && entries_of(table->b, start, stop) <= MOST_IN_A_BLOCK;
  Lanes empty = 0;
  for (size_t other = start; other < stop; other++)
    empty |= (Lanes)!entry_count(table->b, other) << (other - start);
  if (is_bundled)
    make_bundle(table, table->b, start, stop, BLOCK, block);
  BlockValues sums[ROWS_OF_A];
  for (size_t row = first; row < end; row++) {
    if (is_bundled && row % ROWS_OF_A == 0)
      sum_bundles(&table->ruler, bundles[(row - first) / ROWS_OF_A], *block, sums);
    if (is_bundled)
      report_sums(table, sums + row % ROWS_OF_A, row, start, stop, empty);
    else
      measure_pairs(table, row, start, stop);
    if (!are_finite(table->distances + row * table->b->count + start, stop - start))
      return DISTANCE_OVERFLOW;
  }
  return SUCCESS;
}

static Status fill_band(Table *table, size_t first, size_t start, size_t stop) {
  size_t end = LESSER(first + SPARSE_BAND, table->a->count);
  size_t in_band = entries_of(table->a, first, end);
  size_t in_block = LESSER(BLOCK * table->b->longest, MOST_IN_A_BLOCK);
  // The vector form of a real power is only an estimate, and a few rows would not repay a bundle.
  bool is_bundled =
      table->ruler.metric->power != REAL_POWER && end - first > 2 && in_band <= MOST_IN_A_BAND;
  if (!is_bundled)
    in_band = in_block = 0;
  size_t values = (in_band + BUNDLES_A_BAND) * ROWS_OF_A + (in_block + 1) * BLOCK;
  size_t columns = in_band + BUNDLES_A_BAND + in_block + 1;
  double *memory = malloc(values * sizeof(double) + columns * sizeof(int32_t) + CACHE_LINE);
  table->held = room_for_entries(GREATER(in_band, in_block) + 2 * BLOCK);
  Status status = memory && table->held.values ? SUCCESS : OUT_OF_MEMORY;
  if (status == SUCCESS) {
    double *lines = memory + (0 - (size_t)memory) % CACHE_LINE / sizeof(double);
    Bundle bundles[BUNDLES_A_BAND], block = {lines, (int32_t *)(lines + values), 0};
    Bundle room = {block.values + (in_block + 1) * BLOCK, block.columns + in_block + 1, 0};
    for (size_t row = first; is_bundled && row < end; row += ROWS_OF_A) {
      make_bundle(table, table->a, row, LESSER(row + ROWS_OF_A, end), ROWS_OF_A, &room);
      bundles[(row - first) / ROWS_OF_A] = room;
      room.values += (room.count + 1) * ROWS_OF_A;
      room.columns += room.count + 1;
    }
    for (size_t each = start; each < stop && status == SUCCESS; each++)
      status = fill_patch(table, is_bundled ? bundles : NULL, &block, first, each * BLOCK);
  }
  free(memory);
  free(table->held.values);
  return status;
}

Status TARGETED(fill_sparse_table)(const Metric *metric, Measure measure, const SparseRows *a,
                                   const SparseRows *b, size_t band, size_t start, size_t stop,
                                   double *distances) {
  Table table = {
      .a = a,
      .b = b,
      .ruler = ruler_for(metric, measure, a->longest + b->longest),
      .of_a = room_for_entries(a->longest),
      .of_b = room_for_entries(b->longest),
      .distances = distances,
  };
  bool has_room = table.ruler.a && table.of_a.values && table.of_b.values;
  Status status = has_room ? fill_band(&table, band * SPARSE_BAND, start, stop) : OUT_OF_MEMORY;
  free(table.ruler.a);
  free(table.of_a.values);
  free(table.of_b.values);
  return status;
}
