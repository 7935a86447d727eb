// Turning a log of hits into results.
#include "group.h"

typedef struct {
  Group group;
  const Request *request;
  Collector collector;
  size_t found; // by the group
  const int32_t *ids, *finders;
  int32_t *chosen; // the ids that one member found
  double *block;
} Writer;

INLINE size_t choose_ids(const Writer *writer, int member) {
  size_t count = 0, found = writer->found;
  int32_t *chosen = writer->chosen;
  const int32_t *ids = writer->ids, *finders = writer->finders;
  for (size_t i = 0; i < found; i += VI_LANES) {
    vi member_as_sign = vi_shift_left(vi_load(finders + i), GROUP - 1 - member);
    Lanes hits = vi_lt(member_as_sign, vi_set(0)) & first_lanes(found - i);
    vi_store_chosen(chosen + count, vi_load(ids + i), hits);
    count += count_bits(hits);
  }
  return count;
}

static void write_rows(Writer *writer, size_t place, size_t size, bool as_pairs) {
  const Request *request = writer->request;
  const Batch *batch = writer->group.batch;
  size_t *slots = writer->group.slots;
  intptr_t *outputs[GROUP];
  for (size_t member = 0; member < size; member++) {
    slots[member] = slot_of(batch, position_in(batch, place + member));
    outputs[member] = request->indices + (request->offsets[slots[member]] << as_pairs);
    PREFETCH(outputs[member]);
    PREFETCH(outputs[member] + VD_LANES);
  }
  for (size_t member = 0; member < size; member++) {
    size_t count = choose_ids(writer, (int)member);
    const int32_t *rows = writer->chosen;
    intptr_t *to = outputs[member], slot = (intptr_t)slots[member];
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

// Gathers the member's hits into blocks, and hands their sums to the collector.
INLINE void measure_hits(Writer *writer, Form form, size_t count) {
  Collector *collector = &writer->collector;
  Points data = writer->group.tree->points;
  data.dims = form.dims;
  for (size_t first = 0; first < count; first += BLOCK) {
    const int32_t *positions = writer->chosen + first;
    for (size_t lane = 0; lane < LESSER(count - first, BLOCK); lane++)
      for (size_t axis = 0; axis < form.dims; axis++)
        writer->block[axis * BLOCK + lane] = coordinate(&data, (size_t)positions[lane], axis);
    BlockValues sums;
    measure_block(form, &collector->screen, writer->block, FLOAT64, collector->query, 1, &sums);
    collector_take(collector, sums, vi_load(positions), first_lanes(count - first));
  }
}

static Status write_distances(Writer *writer, size_t place, size_t size) {
  Group *group = &writer->group;
  Collector *collector = &writer->collector;
  size_t dims = group->tree->points.dims;
  group_load(group, place, place + size);
  for (size_t member = 0; member < size; member++) {
    intptr_t offset = writer->request->offsets[group->slots[member]];
    PREFETCH(writer->request->indices + offset);
    PREFETCH(writer->request->distances + offset);
  }
  Status status = SUCCESS;
  for (size_t member = 0; member < size && status == SUCCESS; member++) {
    size_t count = choose_ids(writer, (int)member);
    if (!count)
      continue;
    status = collector_begin(collector, group->queries + member * dims, group->slots[member]);
    if (status != SUCCESS)
      break;
    WITH_FORM(&collector->screen, dims, form, measure_hits(writer, form, count));
    status = collector_finish(collector);
  }
  return status;
}

static size_t most_found(const HitLog *log) {
  size_t most = 0;
  for (size_t at = 0; at < log->size; at += 1 + 2 * (size_t)log->words[at])
    most = GREATER(most, (size_t)log->words[at]);
  return most;
}

Status TARGETED(write_hits)(const Tree *tree, const Request *request, const Batch *batch,
                            size_t start, size_t stop, const HitLog *log, bool as_pairs) {
  Writer writer;
  writer.request = request;
  writer.chosen = malloc((most_found(log) + VI_LANES) * sizeof *writer.chosen);
  writer.block = calloc(BLOCK * tree->points.dims, sizeof *writer.block);
  collector_open(&writer.collector, request, &tree->points);
  bool ready = group_open(&writer.group, tree, batch) && writer.chosen && writer.block;
  Status status = ready ? SUCCESS : OUT_OF_MEMORY;
  const int32_t *words = log->words;
  for (size_t place = start; place < stop && status == SUCCESS; place += GROUP) {
    writer.found = (size_t)words[0];
    writer.ids = words + 1;
    writer.finders = writer.ids + writer.found;
    words = writer.finders + writer.found;
    if (!writer.found)
      continue;
    if (log->of_rows)
      write_rows(&writer, place, LESSER(stop - place, GROUP), as_pairs);
    else
      status = write_distances(&writer, place, LESSER(stop - place, GROUP));
  }
  group_close(&writer.group);
  collector_close(&writer.collector);
  free(writer.block);
  free(writer.chosen);
  return status;
}
