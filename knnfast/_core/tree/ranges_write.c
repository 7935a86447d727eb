// Turning a log of hits into results, a group at a time.
#include "tree/group.h"

// Past this many axes, it pays to ask whether a member has any hit in a block before measuring it.
enum { FEW_AXES = 4 };

typedef struct {
  Group group;
  const Request *request;
  size_t offsets[GROUP]; // of each member's results

  size_t found; // by the group
  const int32_t *ids, *finders;
  Points gathered; // those points, if distances are wanted

  // One member's hits, and room to sort them.
  int32_t *chosen, *words;
  double *distances;
  Pairs spare;
} Writer;

// Those of the 16 entries from `entry` on that the member found.
INLINE Lanes found_by(int member, const int32_t *finders, size_t entry, size_t found) {
  vi member_as_sign = vi_shift_left(vi_load(finders + entry), GROUP - 1 - member);
  return vi_lt(member_as_sign, vi_set(0)) & first_lanes(found - entry);
}

static void write_rows(const Writer *writer, bool as_pairs) {
  const Group *group = &writer->group;
  const size_t found = writer->found;
  const int32_t *ids = writer->ids, *finders = writer->finders;
  int32_t *rows = writer->chosen;
  for (int member = 0; member < (int)group->size; member++) {
    size_t count = 0;
    for (size_t entry = 0; entry < found; entry += VI_LANES) {
      Lanes hits = found_by(member, finders, entry, found);
      vi_store_chosen(rows + count, vi_load(ids + entry), hits);
      count += count_bits(hits);
    }
    intptr_t *to = writer->request->indices + writer->offsets[member];
    intptr_t slot = (intptr_t)group->slots[member];
    if (as_pairs)
      for (size_t i = 0; i < count; i++) {
        to[2 * i] = slot;
        to[2 * i + 1] = rows[i];
      }
    else
      for (size_t i = 0; i < count; i++)
        to[i] = rows[i];
  }
}

// Copies the points that the group found into blocks of their own.
INLINE void gather_found(Writer *writer, size_t dims) {
  Points data = writer->group.tree->points;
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
  const double *query = query_of(&writer->group, form, member), *values = writer->gathered.values;
  size_t count = 0;
  for (size_t entry = 0; entry < writer->found; entry += BLOCK) {
    Lanes hits = found_by(member, writer->finders, entry, writer->found);
    if (form.dims > FEW_AXES && !hits)
      continue;
    BlockValues sums;
    measure_block(form, &writer->group.screen, values + entry * form.dims, FLOAT64, query, 1,
                  &sums);
    store_chosen_values(writer->distances + count, sums, hits);
    vi_store_chosen(writer->chosen + count, vi_count_from((int32_t)entry), hits);
    count += count_bits(hits);
  }
  return count;
}

// Returns whether a distance is infinite.
OUTLINE bool report_hits(Writer *writer, int member, size_t count) {
  const Request *request = writer->request;
  const Points *points = &writer->gathered;
  const double *query = writer->group.queries + member * points->dims;
  double *distances = writer->distances;
  int32_t *chosen = writer->chosen;
  sums_to_distances(&request->metric, &writer->group.screen, points, query, distances, chosen,
                    count);
  if (!request->by_row) {
    for (size_t i = 0; i < count; i++)
      chosen[i] = points->rows[chosen[i]];
    sort_pairs((Pairs){(int64_t *)distances, chosen}, count, writer->spare, writer->words);
  }
  const int32_t *rows = request->by_row ? points->rows : NULL;
  intptr_t *indices_out = request->indices + writer->offsets[member];
  double *distances_out = request->distances + writer->offsets[member];
  int overflowed = 0;
  for (size_t i = 0; i < count; i++) {
    indices_out[i] = rows ? rows[chosen[i]] : chosen[i];
    overflowed |= (distances_out[i] = distances[i]) == INFINITY;
  }
  return overflowed;
}

INLINE bool write_distances(Writer *writer, Form form) {
  bool overflowed = false;
  gather_found(writer, form.dims);
  for (int member = 0; member < (int)writer->group.size; member++)
    overflowed |= report_hits(writer, member, measure_hits(writer, form, member));
  return overflowed;
}

// Results lie all over their arrays, so they are fetched early, and their offsets earlier still.
static void place_results(Writer *writer, size_t place, size_t stop, bool as_pairs) {
  const Request *request = writer->request;
  Group *group = &writer->group;
  for (size_t i = place + GROUP; i < LESSER(place + 2 * GROUP, stop); i++)
    PREFETCH(request->offsets + slot_of(group->batch, position_in(group->batch, i)));
  group->size = LESSER(stop - place, GROUP);
  for (size_t member = 0; member < group->size; member++) {
    size_t slot = slot_of(group->batch, position_in(group->batch, place + member));
    size_t offset = (size_t)request->offsets[slot] << as_pairs;
    size_t end = (size_t)request->offsets[slot + 1] << as_pairs;
    group->slots[member] = slot;
    writer->offsets[member] = offset;
    PREFETCH(request->indices + offset);
    PREFETCH(request->indices + end);
    if (request->distances) {
      PREFETCH(request->distances + offset);
      PREFETCH(request->distances + end);
    }
  }
}

// Returns the one allocation that holds the writer's arrays.
static void *make_room(Writer *writer, const HitLog *log, size_t dims) {
  size_t room = round_up(log->most_found, BLOCK) + BLOCK;
  size_t doubles = log->of_rows ? 0 : dims + 2, words = log->of_rows ? 1 : 4;
  double *memory = calloc(room, doubles * sizeof(double) + words * sizeof(int32_t));
  if (!memory)
    return NULL;
  writer->chosen = (int32_t *)(memory + doubles * room);
  if (!log->of_rows) {
    writer->words = writer->chosen + room;
    writer->distances = memory;
    writer->spare = (Pairs){(int64_t *)memory + room, writer->chosen + 2 * room};
    writer->gathered = (Points){memory + 2 * room, FLOAT64, room, dims, writer->chosen + 3 * room};
  }
  return memory;
}

Status TARGETED(write_hits)(const Tree *tree, const Request *request, const Batch *batch,
                            size_t start, size_t stop, const HitLog *log, bool as_pairs) {
  size_t dims = tree->points.dims;
  Writer writer;
  Group *group = &writer.group;
  writer.request = request;
  group->screen = screen_for(&request->metric, dims);
  void *memory = make_room(&writer, log, dims);
  bool ready = group_open(group, tree, batch) && memory, overflowed = false, changed = false;
  const int32_t *words = log->words;
  for (size_t place = start; ready && place < stop; place += GROUP) {
    writer.found = (size_t)words[0];
    writer.ids = words + 1;
    writer.finders = writer.ids + writer.found;
    words = writer.finders + writer.found;
    if (!writer.found)
      continue;
    place_results(&writer, place, stop, as_pairs);
    if (log->of_rows) {
      write_rows(&writer, as_pairs);
      continue;
    }
    if ((changed = !group_load(group, place, stop)))
      break;
    WITH_FORM(&group->screen, dims, form, overflowed |= write_distances(&writer, form));
  }
  group_close(group);
  free(memory);
  return !ready       ? OUT_OF_MEMORY
         : changed    ? INPUT_CHANGED
         : overflowed ? DISTANCE_OVERFLOW
                      : SUCCESS;
}
