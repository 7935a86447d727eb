// A histogram of the distances of pairs, for any number of radii in one walk.
//
// The high word of a sum, coarsened to a *notch*, looks up the first bin that the sum could be in.
// Cells are so much finer than bins that this is nearly always the right one. A node whose least
// and greatest sums share a bin goes into it whole.
#include "tree/flock.h"

enum {
  NOTCHES_A_BIN = 32,
  FEWEST_NOTCHES = 1024,
  MOST_NOTCHES = 1 << 20,
  OCTAVES = 48,   // bins this far below the largest share the first notch
  COPIES = 4,     // of each bin, so that pairs in a row do not wait for the same total
  PENDING = 1024, // pairs that are binned together
};

typedef union {
  int64_t count;
  double weight;
} Total;

// It has one more bin than the histogram, for the pairs beyond every radius.
typedef struct BinTable {
  Margin margin;
  double bound; // the largest of the bins'
  int32_t lowest_word, highest_word;
  int shift;
  Reach *reaches;
  Total *totals;        // [bin][copy]
  double *weights;      // of the data, by position
  double *node_weights; // [node][child]
  int32_t *first_bins;  // by notch
} BinTable;

INLINE int32_t high_word(double sum) { return (int32_t)(bits_of(sum) >> 32); }

INLINE vi notches_of(const BinTable *table, const double *sums) {
  vi words = vi_load_high_words((const int64_t *)sums), lowest = vi_set(table->lowest_word);
  words = vi_min(vi_max(words, lowest), vi_set(table->highest_word));
  return vi_shift_right(vi_sub(words, lowest), table->shift);
}

static void set_reaches(const Tree *tree, const Histogram *histogram) {
  BinTable *table = histogram->table;
  const Metric *metric = &histogram->metric;
  Margin usual = margin_for(metric, tree->points.dims);
  table->margin = margin_within(metric, &usual, histogram->radii[histogram->bins - 1]);
  table->bound = -1;
  for (size_t bin = 0; bin < histogram->bins; bin++) {
    table->reaches[bin] = reach_of(metric, &table->margin, histogram->radii[bin]);
    table->bound = GREATER(table->bound, table->reaches[bin].bound);
  }
  table->reaches[histogram->bins] = (Reach){INFINITY, INFINITY};
}

static void lay_out_notches(BinTable *table, size_t bins, size_t notches) {
  int32_t highest = 0, lowest = INT32_MAX;
  for (size_t bin = 0; bin < bins && table->reaches[bin].bound < INFINITY; bin++)
    highest = GREATER(highest, high_word(table->reaches[bin].bound) + 1);
  for (size_t bin = 0; bin < bins; bin++) {
    int32_t word = high_word(table->reaches[bin].bound);
    lowest = word >= highest - (OCTAVES << 20) ? LESSER(lowest, word - 1) : lowest;
  }
  table->highest_word = highest;
  table->lowest_word = lowest = GREATER(LESSER(lowest, highest), 0);
  table->shift = bit_length((unsigned)((size_t)(highest - lowest) / notches));
  for (int32_t notch = 0, bin = 0; notch <= (highest - lowest) >> table->shift; notch++) {
    double least_sum = notch ? double_of((uint64_t)(lowest + (notch << table->shift)) << 32) : 0;
    while (table->reaches[bin].bound < least_sum)
      bin++;
    table->first_bins[notch] = bin;
  }
}

INLINE double *weight_of(const Tree *tree, const BinTable *table, Node node) {
  return table->node_weights + tree->first_on[node.level + 1] * FANOUT + node.number;
}

static void weigh_nodes(const Tree *tree, const Histogram *histogram) {
  const BinTable *table = histogram->table;
  for (size_t position = 0; position < tree->points.count; position++) {
    table->weights[position] = histogram->data_weights[tree->points.rows[position]];
    *weight_of(tree, table, (Node){0, position / tree->leaf_size}) += table->weights[position];
  }
  for (Node node = {0, 0}; node.level + 1 < tree->height; node.level++)
    for (node.number = 0; node.number < tree->nodes_on[node.level]; node.number++)
      *weight_of(tree, table, (Node){node.level + 1, node.number / FANOUT}) +=
          *weight_of(tree, table, node);
}

Status TARGETED(prepare_bins)(const Tree *tree, Histogram *histogram) {
  size_t bins = histogram->bins + 1;
  // A larger tree repays a finer table.
  size_t notches =
      LESSER(FEWEST_NOTCHES + NOTCHES_A_BIN * bins + tree->points.count / 2, MOST_NOTCHES);
  size_t points = histogram->data_weights ? tree->points.count : 0;
  size_t nodes = histogram->data_weights ? (tree->first_on[tree->height] + 1) * FANOUT : 0;
  BinTable *table = histogram->table =
      calloc(1, sizeof *table + bins * (sizeof(Reach) + COPIES * sizeof(Total)) +
                    (points + nodes) * sizeof(double) + notches * sizeof(int32_t));
  if (!table)
    return OUT_OF_MEMORY;
  table->reaches = (Reach *)(table + 1);
  table->totals = (Total *)(table->reaches + bins);
  table->weights = (double *)(table->totals + bins * COPIES);
  table->node_weights = table->weights + points;
  table->first_bins = (int32_t *)(table->node_weights + nodes);
  set_reaches(tree, histogram);
  lay_out_notches(table, histogram->bins, notches);
  if (histogram->data_weights)
    weigh_nodes(tree, histogram);
  return SUCCESS;
}

void TARGETED(read_bins)(const Histogram *histogram, void *totals) {
  for (size_t bin = 0; bin < histogram->bins; bin++) {
    const Total *copies = histogram->table->totals + bin * COPIES;
    Total *total = (Total *)totals + bin;
    *total = copies[0];
    for (int copy = 1; copy < COPIES; copy++)
      if (histogram->data_weights)
        total->weight += copies[copy].weight;
      else
        total->count += copies[copy].count;
  }
}

typedef struct {
  Flock flock;
  const Histogram *histogram;
  double weights[FLOCK];
  size_t first_wanted[FLOCK]; // no member meets a position before its own here

  // Pairs that are waiting for their bins.
  size_t pending;
  double sums[PENDING + 2 * BLOCK];
  int32_t positions[PENDING + 2 * BLOCK], members[PENDING + 2 * BLOCK],
      notches[PENDING + 2 * BLOCK];
} Binner;

// The first bin, from `bin` on, that the sum does not rule out.
INLINE size_t first_possible(const BinTable *table, size_t bin, double sum) {
  while (RARELY(sum > table->reaches[bin].bound))
    bin++;
  return bin;
}

OUTLINE size_t bin_near_an_edge(const Binner *binner, size_t pair, size_t bin) {
  const Histogram *histogram = binner->histogram;
  bin = first_possible(histogram->table, bin, binner->sums[pair]);
  if (binner->sums[pair] <= histogram->table->reaches[bin].sure)
    return bin;
  const Points *data = &binner->flock.tree->points;
  double distance = distance_to(&histogram->metric, data, (size_t)binner->positions[pair],
                                binner->flock.queries + binner->members[pair] * data->dims);
  while (bin < histogram->bins && distance > histogram->radii[bin])
    bin++;
  return bin;
}

INLINE void add_pending(Binner *binner, bool weighted) {
  const BinTable table = *binner->histogram->table;
  size_t pending = binner->pending;
  for (size_t pair = 0; pair < pending; pair += VI_LANES)
    vi_store(binner->notches + pair, notches_of(&table, binner->sums + pair));
  for (size_t pair = 0; pair < pending; pair++) {
    size_t bin = (size_t)table.first_bins[binner->notches[pair]];
    if (RARELY(binner->sums[pair] > table.reaches[bin].sure))
      bin = bin_near_an_edge(binner, pair, bin);
    Total *total = table.totals + bin * COPIES + pair % COPIES;
    if (weighted)
      total->weight +=
          binner->weights[binner->members[pair]] * table.weights[binner->positions[pair]];
    else
      total->count++;
  }
}

OUTLINE void bin_pending(Binner *binner) {
  if (binner->histogram->data_weights)
    add_pending(binner, true);
  else
    add_pending(binner, false);
  binner->flock.work += binner->pending / 4;
  binner->pending = 0;
}

// Some members that are measured as one, by the box around them.
typedef struct {
  const double *low, *high;
  int64_t count;
  double weight;
  size_t first_wanted; // the latest of theirs
} Huddle;

INLINE Huddle huddle_of_one(const Binner *binner, Form form, int member) {
  const double *query = query_of(&binner->flock, form, member);
  return (Huddle){query, query, 1, binner->weights[member], binner->first_wanted[member]};
}

INLINE Huddle huddle_of(const Binner *binner, Members members) {
  const Flock *flock = &binner->flock;
  Huddle huddle = {flock->low, flock->high, count_bits(members), 0,
                   binner->first_wanted[bit_length(members) - 1]};
  for (; members && binner->histogram->query_weights; members &= members - 1)
    huddle.weight += binner->weights[lowest_bit(members)];
  return huddle;
}

// Bins those of the children that fall in one bin, and returns the rest.
OUTLINE Lanes bin_whole_children(Binner *binner, const Huddle *huddle, Node node, Lanes children,
                                 const double *least, const double *greatest) {
  const Tree *tree = binner->flock.tree;
  const BinTable *table = binner->histogram->table;
  int32_t notches[VI_LANES];
  size_t bins[FANOUT];
  vi_store(notches, notches_of(table, least));
  Lanes whole = 0;
  for (Lanes rest = children; rest; rest &= rest - 1) {
    int lane = lowest_bit(rest);
    bins[lane] = first_possible(table, (size_t)table->first_bins[notches[lane]], least[lane]);
    whole |= (Lanes)(greatest[lane] <= table->reaches[bins[lane]].sure) << lane;
  }
  for (; whole; whole &= whole - 1) {
    int lane = lowest_bit(whole);
    Node child = child_of(node, lane);
    size_t first = first_position(tree, child);
    if (first < huddle->first_wanted)
      continue;
    Total *total = table->totals + bins[lane] * COPIES + lane % COPIES;
    if (binner->histogram->data_weights)
      total->weight += huddle->weight * *weight_of(tree, table, child);
    else
      total->count += huddle->count * (int64_t)(end_position(tree, child) - first);
    children ^= 1u << lane;
  }
  return children;
}

// Deals with the children that are out of reach or in one bin, and returns the rest.
INLINE Lanes undecided(Binner *binner, Form form, Huddle huddle, Node node, Lanes children) {
  const Flock *flock = &binner->flock;
  Extent sums = sums_from_box(flock, form, node, huddle.low, huddle.high);
  children &= vd_le(sums.low, vd_set(flock->bound));
  Lanes inside = children & vd_le(sums.high, vd_set(flock->bound));
  if (!inside)
    return children;
  double ends[2 * FANOUT];
  vd_store(ends, sums.low);
  vd_store(ends + FANOUT, sums.high);
  return (children ^ inside) |
         bin_whole_children(binner, &huddle, node, inside, ends, ends + FANOUT);
}

// Members are judged one by one only where the box around the flock leaves much undecided.
INLINE void visit_node(Binner *binner, Form form, Node node, Members members) {
  enum { FEW_CHILDREN = 2 };
  Flock *flock = &binner->flock;
  Lanes children = children_of(flock->tree, node);
  children = undecided(binner, form, huddle_of(binner, members), node, children);
  vi visitors = vi_set(0);
  if (count_bits(children) <= FEW_CHILDREN && (node.level > 1 || !children))
    visitors = vi_blend(children, visitors, vi_set((int32_t)members));
  else
    for (; members; members &= members - 1) {
      int member = lowest_bit(members);
      Lanes rest = undecided(binner, form, huddle_of_one(binner, form, member), node, children);
      visitors = joined_by(visitors, rest, member);
    }
  flock_push(flock, node, visitors);
}

INLINE void visit_block(Binner *binner, Form form, size_t position, Lanes present,
                        Members members) {
  const Flock *flock = &binner->flock;
  const void *block = block_at(flock->tree, form.dims, position);
  const Dtype dtype = flock->tree->points.dtype;
  vi positions = vi_count_from((int32_t)position);
  size_t pending = binner->pending;
  for (; members; members &= members - 1) {
    int member = lowest_bit(members);
    BlockValues sums;
    measure_block(form, &flock->margin, block, dtype, query_of(flock, form, member), 1, &sums);
    Lanes chosen = at_most(sums, flock->bound) & present &
                   vi_le(vi_set((int32_t)binner->first_wanted[member]), positions);
    store_chosen_values(binner->sums + pending, sums, chosen);
    vi_store_chosen(binner->positions + pending, positions, chosen);
    vi_store(binner->members + pending, vi_set(member));
    pending += count_bits(chosen);
  }
  binner->pending = pending;
}

INLINE void walk_flock(Binner *binner, Form form) {
  const Tree *tree = binner->flock.tree;
  Node node;
  Members members;
  for (flock_start(&binner->flock, form); flock_next(&binner->flock, &node, &members);) {
    size_t end = end_position(tree, node);
    if (end <= binner->first_wanted[0])
      continue;
    if (node.level) {
      visit_node(binner, form, node, members);
      continue;
    }
    for (size_t position = first_position(tree, node); position < end; position += BLOCK) {
      if (binner->pending > PENDING - FLOCK * BLOCK)
        bin_pending(binner);
      visit_block(binner, form, position, first_lanes(end - position), members);
    }
  }
  bin_pending(binner);
}

Status TARGETED(fill_bins)(const Tree *tree, const Histogram *histogram, const Batch *batch,
                           size_t *next, size_t stop) {
  Binner binner = {.histogram = histogram};
  Flock *flock = &binner.flock;
  if (!flock_open(flock, tree, batch))
    return OUT_OF_MEMORY;
  // A flock cannot be abandoned here. So it is as large as keeps it short if each member does the
  // work of the last flock's members, or at first, measures every point.
  size_t budget = work_budget(tree, &histogram->metric), each = tree->points.count / BLOCK;
  for (; *next < stop && flock->work < budget; *next += flock->size) {
    size_t work_before = flock->work;
    flock_load(flock, *next, LESSER(stop, *next + 1 + 2 * budget / (each + 1)));
    flock_use_margin(flock, histogram->table->margin, histogram->table->bound);
    for (size_t member = 0; member < flock->size; member++) {
      if (histogram->each_pair_once)
        binner.first_wanted[member] = *next + member + 1;
      if (histogram->query_weights)
        binner.weights[member] = histogram->query_weights[flock->slots[member]];
    }
    WITH_FORM(&flock->margin, tree->points.dims, form, walk_flock(&binner, form));
    each = (flock->work - work_before) / flock->size;
  }
  flock_close(flock);
  return SUCCESS;
}
