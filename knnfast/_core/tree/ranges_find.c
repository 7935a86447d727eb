// Counting the points within a radius, and logging them.
#include "tree/flock.h"

// The working memory for what one flock finds. Past this, its queries are searched one by one.
#define MOST_BYTES ((size_t)1 << 24)
enum { WORD_BITS = 32, BYTES_A_POINT = 2 * sizeof(int64_t) + 4 * sizeof(int32_t) };

typedef struct {
  Flock flock;
  const Request *request;
  HitLog *log;
  Margin usual_margin;
  double radii[FLOCK];
  Reach reaches[FLOCK];
  bool doubts;      // whether any reach leaves room for doubt
  bool takes_nodes; // whether a node within the radius is counted without a look inside
  size_t counts[FLOCK];
  size_t most_work; // past this, the flock is abandoned

  // The points that the flock has found so far, who found each, and room to sort them.
  size_t found, capacity;
  int32_t *positions, *words;
  Pairs finders, spare;
} Finder;

OUTLINE bool make_room(Finder *finder) {
  enum { FIRST_CAPACITY = 256 };
  size_t capacity = GREATER(2 * finder->capacity, FIRST_CAPACITY);
  size_t gathered =
      finder->log->order == ROWS_ALONE ? 0 : finder->flock.tree->points.dims * sizeof(double);
  if (capacity > MOST_BYTES / (BYTES_A_POINT + gathered))
    return false;
  int64_t *keys = malloc(capacity * BYTES_A_POINT);
  if (!keys)
    return false;
  int32_t *words = (int32_t *)(keys + 2 * capacity);
  if (finder->found) {
    memcpy(words, finder->finders.rows, finder->found * sizeof *words);
    memcpy(words + 2 * capacity, finder->positions, finder->found * sizeof *words);
  }
  free(finder->finders.keys);
  finder->finders = (Pairs){keys, words};
  finder->spare = (Pairs){keys + capacity, words + capacity};
  finder->positions = words + 2 * capacity;
  finder->words = words + 3 * capacity;
  finder->capacity = capacity;
  return true;
}

static void give_up_log(Finder *finder) {
  finder->log->too_big = true;
  finder->log = NULL;
  finder->flock.waiting = 0;
}

static void set_reaches(Finder *finder) {
  Flock *flock = &finder->flock;
  const Request *request = finder->request;
  const Metric *metric = &request->metric;
  size_t distinct = request->radius_step ? flock->size : 1;
  Margin margin = finder->usual_margin;
  for (size_t member = 0; member < flock->size; member++) {
    finder->radii[member] = request->radii[flock->slots[member] * request->radius_step];
    if (member < distinct)
      margin = margin_within(metric, &margin, finder->radii[member]);
  }
  double bound = -1;
  finder->doubts = false;
  for (size_t member = 0; member < distinct; member++) {
    Reach reach = finder->reaches[member] = reach_of(metric, &margin, finder->radii[member]);
    finder->doubts |= reach.sure != reach.bound;
    bound = GREATER(bound, reach.bound);
  }
  for (size_t member = distinct; member < flock->size; member++)
    finder->reaches[member] = finder->reaches[0];
  flock_use_margin(flock, margin, bound);
}

INLINE void visit_node(Finder *finder, Form form, Node node, Members members, bool takes_nodes) {
  Flock *flock = &finder->flock;
  const Tree *tree = flock->tree;
  Lanes children = children_of(tree, node);
  Node last = child_of(node, bit_length(children) - 1);
  size_t full_size = first_position(tree, (Node){last.level, 1});
  size_t shortfall = first_position(tree, last) + full_size - end_position(tree, last);
  vi visitors = vi_set(0);
  for (; members; members &= members - 1) {
    int member = lowest_bit(members);
    const double *query = query_of(flock, form, member);
    Extent sums = sums_from_box(flock, form, node, query, query);
    Lanes near = vd_le(sums.low, vd_set(finder->reaches[member].bound));
    if (takes_nodes) {
      Lanes whole = vd_le(sums.high, vd_set(finder->reaches[member].sure)) & children;
      finder->counts[member] +=
          count_bits(whole) * full_size - (whole >> last.number % FANOUT) * shortfall;
      near &= ~whole;
    }
    visitors = joined_by(visitors, near, member);
  }
  flock_push(flock, node, visitors);
}

// Those of the doubtful lanes of a block that are outside the member's radius.
OUTLINE Lanes outside(const Finder *finder, int member, size_t position, Lanes doubtful) {
  const Points *data = &finder->flock.tree->points;
  const double *query = finder->flock.queries + member * data->dims;
  Lanes lanes = 0;
  for (; doubtful; doubtful &= doubtful - 1) {
    int lane = lowest_bit(doubtful);
    if (distance_to(&finder->request->metric, data, position + lane, query) > finder->radii[member])
      lanes |= 1u << lane;
  }
  return lanes;
}

// Returns, for each point of the block, the members that find it.
INLINE vi visit_block(Finder *finder, Form form, size_t position, Lanes present, Members members) {
  const Flock *flock = &finder->flock;
  const Points *data = &flock->tree->points;
  const void *block = block_at(flock->tree, form.dims, position);
  const Dtype dtype = data->dtype;
  const Skip skip = finder->takes_nodes ? SKIP_NOTHING : finder->request->skip;
  const bool doubts = finder->doubts;
  vi rows = vi_load(data->rows + position), finders = vi_set(0);
  present = unmasked(finder->request, rows, present);
  for (; members; members &= members - 1) {
    int member = lowest_bit(members);
    BlockValues sums;
    measure_block(form, &flock->margin, block, dtype, query_of(flock, form, member), 1, &sums);
    Lanes hits = at_most(sums, finder->reaches[member].bound) & present;
    if (skip != SKIP_NOTHING) {
      vi own = vi_set((int32_t)flock->slots[member]);
      hits &= skip == SKIP_OWN_ROW ? occupied(vi_xor(own, rows)) : vi_lt(own, rows);
    }
    Lanes doubtful = doubts ? hits & ~at_most(sums, finder->reaches[member].sure) : 0;
    if (RARELY(doubtful))
      hits ^= outside(finder, member, position, doubtful);
    finder->counts[member] += count_bits(hits);
    finders = joined_by(finders, hits, member);
  }
  return finders;
}

INLINE void visit_leaf(Finder *finder, Form form, Node leaf, Members members) {
  const Tree *tree = finder->flock.tree;
  size_t end = end_position(tree, leaf);
  for (size_t position = first_position(tree, leaf); position < end; position += BLOCK) {
    vi finders = visit_block(finder, form, position, first_lanes(end - position), members);
    if (finder->log && RARELY(finder->found + 2 * BLOCK > finder->capacity) && !make_room(finder))
      give_up_log(finder);
    if (!finder->log)
      continue;
    Lanes found = occupied(finders);
    vi_store_chosen(finder->positions + finder->found, vi_count_from((int32_t)position), found);
    vi_store_chosen(finder->finders.rows + finder->found, finders, found);
    finder->found += count_bits(found);
  }
}

INLINE void walk_flock(Finder *finder, Form form) {
  Node node;
  Members members;
  for (flock_start(&finder->flock, form);
       finder->flock.work <= finder->most_work && flock_next(&finder->flock, &node, &members);)
    if (!node.level)
      visit_leaf(finder, form, node, members);
    else if (finder->takes_nodes)
      visit_node(finder, form, node, members, true);
    else
      visit_node(finder, form, node, members, false);
}

// Sorts by marking the rows in a bitmap: a row's rank is then the number of marks before it.
static void write_by_marks(Finder *finder, int32_t *ids, int32_t *finders) {
  const Points *data = &finder->flock.tree->points;
  const int32_t *rows = data->rows, *positions = finder->positions;
  size_t found = finder->found, words = finder->flock.tree->row_count / WORD_BITS + 1;
  uint32_t *marks = memset(finder->words, 0, words * sizeof *marks);
  int32_t *marks_before = finder->spare.rows;
  for (size_t i = 0; i < found; i++) {
    uint32_t row = (uint32_t)rows[positions[i]];
    marks[row / WORD_BITS] |= 1u << row % WORD_BITS;
  }
  for (size_t word = 0, count = 0; word < words; count += count_bits(marks[word++]))
    marks_before[word] = (int32_t)count;
  const bool of_rows = finder->log->order == ROWS_ALONE;
  for (size_t i = 0; i < found; i++) {
    uint32_t row = (uint32_t)rows[positions[i]], earlier = (1u << row % WORD_BITS) - 1;
    int32_t rank = marks_before[row / WORD_BITS] + count_bits(marks[row / WORD_BITS] & earlier);
    ids[rank] = of_rows ? (int32_t)row : positions[i];
    finders[rank] = finder->finders.rows[i];
  }
}

// Neighbouring queries find much the same points, so one sort for the flock is cheaper than one
// for each query.
static void write_entries(Finder *finder, int32_t *ids, int32_t *finders) {
  const HitLog *log = finder->log;
  const Points *data = &finder->flock.tree->points;
  size_t found = finder->found;
  bool by_row = log->order != BY_DISTANCE, of_rows = log->order == ROWS_ALONE;
  if (by_row && finder->flock.tree->row_count / WORD_BITS < found) {
    write_by_marks(finder, ids, finders);
    return;
  }
  int64_t *keys = finder->finders.keys;
  const int32_t *rows = data->rows, *positions = finder->positions;
  for (size_t i = 0; i < found; i++)
    keys[i] = (int64_t)rows[positions[i]] << 32 | positions[i];
  if (by_row)
    sort_pairs(finder->finders, found, finder->spare, finder->words);
  for (size_t i = 0; i < found; i += VI_LANES)
    vi_store(ids + i, of_rows ? vi_load_high_words(keys + i) : vi_load_low_words(keys + i));
  memcpy(finders, finder->finders.rows, found * sizeof *finders);
}

static void log_flock(Finder *finder) {
  HitLog *log = finder->log;
  size_t found = finder->found, size = log->size + 1 + 2 * found;
  if (size + VI_LANES > log->capacity) { // the last vector may overhang
    size_t capacity = 2 * size + VI_LANES;
    int32_t *words = realloc(log->words, capacity * sizeof *words);
    if (!words) {
      give_up_log(finder);
      return;
    }
    log->words = words;
    log->capacity = capacity;
  }
  int32_t *to = log->words + log->size;
  *to++ = (int32_t)found;
  if (found)
    write_entries(finder, to, to + found);
  log->size = size;
  log->most_found = GREATER(log->most_found, found);
  finder->flock.work += found;
}

// Returns false if the flock was abandoned.
static bool search_flock(Finder *finder) {
  Flock *flock = &finder->flock;
  const Request *request = finder->request;
  for (size_t member = 0; request->indices && member < flock->size; member++)
    PREFETCH(request->indices + flock->slots[member]);
  memset(finder->counts, 0, sizeof finder->counts);
  finder->found = 0;
  set_reaches(finder);
  WITH_FORM(&flock->margin, flock->tree->points.dims, form, walk_flock(finder, form));
  if (flock->waiting)
    return false;
  if (finder->log)
    log_flock(finder);
  for (size_t member = 0; request->indices && member < flock->size; member++) {
    bool found_itself = finder->takes_nodes && meets_own_row(request, flock->slots[member]);
    size_t count = finder->counts[member] - (found_itself && finder->radii[member] >= 0);
    request->indices[flock->slots[member]] = (intptr_t)count;
  }
  return true;
}

Status TARGETED(find_hits)(const Tree *tree, const Request *request, const Batch *batch,
                           size_t *next, size_t stop, HitLog *log) {
  Finder finder;
  if (!flock_open(&finder.flock, tree, batch))
    return OUT_OF_MEMORY;
  finder.request = request;
  finder.log = log;
  finder.usual_margin = margin_for(&request->metric, tree->points.dims);
  bool all_shown = !request->mask || tree->points.count < tree->row_count;
  finder.takes_nodes = !log && all_shown && request->skip != SKIP_UP_TO_OWN_ROW;
  Status status = SUCCESS;
  finder.capacity = 0;
  finder.finders.keys = NULL;
  size_t budget = work_budget(tree, &request->metric);
  for (; *next < stop && finder.flock.work < budget; *next += finder.flock.size) {
    if (!flock_load(&finder.flock, *next, stop)) {
      status = INPUT_CHANGED;
      break;
    }
    finder.most_work = LESSER(finder.flock.size > 1 ? 2 * budget : SIZE_MAX, tree->patience);
    if (!search_flock(&finder) || (log && log->too_big))
      break;
  }
  free(finder.finders.keys);
  flock_close(&finder.flock);
  return status;
}
