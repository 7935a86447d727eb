// Turning a log of hits into results, a flock at a time.
#include "tree/flock.h"

// Past this many axes, it pays to ask whether a member has any hit in a block before measuring it.
enum { FEW_AXES = 4 };

typedef struct {
  Flock flock;
  const Metric *metric;
  const HitTable *table;
  Order order;
  Status status;

  size_t found; // by the flock
  const int32_t *ids, *finders;
  Points gathered; // those points, if distances are wanted

  // One member's hits, and room to sort them.
  int32_t *chosen, *words;
  double *distances;
  Pairs spare;
} Writer;

// Those of the 16 entries from `entry` on that the member found.
INLINE Lanes found_by(int member, const int32_t *finders, size_t entry, size_t found) {
  vi member_as_sign = vi_shift_left(vi_load(finders + entry), FLOCK - 1 - member);
  return vi_lt(member_as_sign, vi_set(0)) & first_lanes(found - entry);
}

INLINE void write_member(Writer *writer, int member, const double *distances, size_t count) {
  if (!write_to_table(writer->table, writer->flock.slots[member], writer->chosen, distances, count))
    writer->status = INPUT_CHANGED;
}

static void write_rows(Writer *writer) {
  const Flock *flock = &writer->flock;
  const size_t found = writer->found;
  const int32_t *ids = writer->ids, *finders = writer->finders;
  int32_t *rows = writer->chosen;
  for (int member = 0; member < (int)flock->size; member++) {
    size_t count = 0;
    for (size_t entry = 0; entry < found; entry += VI_LANES) {
      Lanes hits = found_by(member, finders, entry, found);
      vi_store_chosen(rows + count, vi_load(ids + entry), hits);
      count += count_bits(hits);
    }
    write_member(writer, member, NULL, count);
  }
}

// Copies the points that the flock found into blocks of their own.
INLINE void gather_found(Writer *writer, size_t dims) {
  Points data = writer->flock.tree->points;
  data.dims = dims;
  double *values = (double *)writer->gathered.values;
  int32_t *rows = (int32_t *)writer->gathered.rows;
  for (size_t entry = 0; entry < writer->found; entry++) {
    size_t position = (size_t)writer->ids[entry], lane = entry % BLOCK;
    rows[entry] = data.rows[position];
    for (size_t axis = 0; axis < dims; axis++)
      values[(entry - lane) * dims + axis * BLOCK + lane] = coordinate(&data, position, axis);
  }
}

// Leaves the member's sums in `distances` and their entries in `chosen`, and returns the count.
INLINE size_t measure_hits(Writer *writer, Form form, int member) {
  const double *query = query_of(&writer->flock, form, member), *values = writer->gathered.values;
  size_t count = 0;
  for (size_t entry = 0; entry < writer->found; entry += BLOCK) {
    Lanes hits = found_by(member, writer->finders, entry, writer->found);
    if (form.dims > FEW_AXES && !hits)
      continue;
    BlockValues sums;
    measure_block(form, &writer->flock.margin, values + entry * form.dims, FLOAT64, query, 1,
                  &sums);
    store_chosen_values(writer->distances + count, sums, hits);
    vi_store_chosen(writer->chosen + count, vi_count_from((int32_t)entry), hits);
    count += count_bits(hits);
  }
  return count;
}

OUTLINE void report_hits(Writer *writer, int member, size_t count) {
  const Points *points = &writer->gathered;
  const double *query = writer->flock.queries + member * points->dims;
  double *distances = writer->distances;
  int32_t *chosen = writer->chosen;
  sums_to_distances(writer->metric, &writer->flock.margin, points, query, distances, chosen, count);
  for (size_t i = 0; i < count; i++)
    chosen[i] = points->rows[chosen[i]];
  if (writer->order == BY_DISTANCE)
    sort_pairs((Pairs){(int64_t *)distances, chosen}, count, writer->spare, writer->words);
  if (!are_finite(distances, count))
    writer->status = DISTANCE_OVERFLOW;
  write_member(writer, member, distances, count);
}

INLINE void write_distances(Writer *writer, Form form) {
  gather_found(writer, form.dims);
  for (int member = 0; member < (int)writer->flock.size; member++)
    report_hits(writer, member, measure_hits(writer, form, member));
}

// Results lie all over the table, so they are fetched early, and their cursors earlier still.
static void place_results(Writer *writer, size_t place, size_t stop) {
  const HitTable *table = writer->table;
  Flock *flock = &writer->flock;
  for (size_t i = place + FLOCK; i < LESSER(place + 2 * FLOCK, stop); i++)
    PREFETCH(table->cursors + slot_of(flock->batch, position_in(flock->batch, i)));
  flock->size = LESSER(stop - place, FLOCK);
  for (size_t member = 0; member < flock->size; member++) {
    flock->slots[member] = slot_of(flock->batch, position_in(flock->batch, place + member));
    size_t start = (size_t)table->cursors[flock->slots[member]];
    prefetch_bytes(table->indices + (start << table->as_pairs), CACHE_LINE);
    if (table->distances)
      prefetch_bytes(table->distances + start, CACHE_LINE);
  }
}

// Returns the one allocation that holds the writer's arrays.
static void *make_room(Writer *writer, const HitLog *log, size_t dims) {
  size_t room = round_up(log->most_found, BLOCK) + BLOCK;
  bool measured = log->order != ROWS_ALONE;
  size_t doubles = measured ? dims + 2 : 0, words = measured ? 4 : 1;
  double *memory = calloc(room, doubles * sizeof(double) + words * sizeof(int32_t));
  if (!memory)
    return NULL;
  writer->chosen = (int32_t *)(memory + doubles * room);
  if (measured) {
    writer->words = writer->chosen + room;
    writer->distances = memory;
    writer->spare = (Pairs){(int64_t *)memory + room, writer->chosen + 2 * room};
    writer->gathered = (Points){memory + 2 * room, FLOAT64, room, dims, writer->chosen + 3 * room};
  }
  return memory;
}

Status TARGETED(write_hits)(const Tree *tree, const Metric *metric, const Batch *batch,
                            size_t start, size_t stop, const HitLog *log, const HitTable *table) {
  size_t dims = tree->points.dims;
  Writer writer = {.metric = metric, .table = table, .order = log->order};
  Flock *flock = &writer.flock;
  flock->margin = margin_for(metric, dims);
  void *memory = make_room(&writer, log, dims);
  writer.status = flock_open(flock, tree, batch) && memory ? SUCCESS : OUT_OF_MEMORY;
  const int32_t *words = log->words;
  for (size_t place = start; place < stop && writer.status == SUCCESS; place += FLOCK) {
    writer.found = (size_t)words[0];
    writer.ids = words + 1;
    writer.finders = writer.ids + writer.found;
    words = writer.finders + writer.found;
    if (!writer.found)
      continue;
    place_results(&writer, place, stop);
    if (log->order == ROWS_ALONE)
      write_rows(&writer);
    else if (!flock_load(flock, place, stop))
      writer.status = INPUT_CHANGED;
    else
      WITH_FORM(&flock->margin, dims, form, write_distances(&writer, form));
  }
  flock_close(flock);
  free(memory);
  return writer.status;
}
