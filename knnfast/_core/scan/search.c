// Taking a share of the queries through the chain of stages, a group at a time.
#include "scan/group.h"

// A group's memory. Very long queries also take a share of what all the threads have together.
enum { GROUP_BYTES = 13 << 20, SHARED_BYTES = 24 << 20 };

typedef struct {
  bool (*serves)(const Group *group, size_t queries);
  bool (*run)(Group *group);
  size_t bytes_a_result, bytes_an_axis; // of a query's memory, with its collector's
  bool estimates;
} Stage;

static bool has_codes(const Group *group, size_t queries) {
  (void)queries;
  return group->codes;
}

static const Stage STAGES[] = {
    {has_codes, screen_by_codes, 256, 16, true},
    {byte_products_serve, screen_by_byte_products, 128, 9, false},
    {products_serve, screen_by_short_products, 128, 10, false},
    {NULL, scan_directly, 56, 12, true},
};

// The queries that have no answer yet.
typedef struct {
  size_t *slots, count;
} Waiting;

// Groups are of much the same size, in whole pairs of blocks if they can be.
static size_t next_group_size(size_t left, size_t most) {
  size_t groups = (left + most - 1) / most, size = (left - 1) / groups + 1;
  return LESSER(round_up(size, 2 * BLOCK), LESSER(most, left));
}

// Estimates allow for the rounding of a unit vector, but not for that of any other query.
static bool round_queries(Group *group) {
  const Points *points = &group->data->points;
  if (points->dtype != FLOAT32 || points->dims > MOST_CODED_DIMS || !can_estimate(group))
    return false;
  int rounded = 0;
  for (size_t i = 0, end = group->count * points->dims; i < end; i++)
    rounded |= (group->float_queries[i] = (float)group->queries[i]) != group->queries[i];
  return !rounded || group->data->directions;
}

static Status begin_group(Group *group, const size_t *slots, bool may_round) {
  size_t dims = group->data->points.dims;
  for (size_t first = 0, end = 1; first < group->count; first = end++) {
    while (end < group->count && slots[end] == slots[end - 1] + 1)
      end++;
    read_rows(&group->share->queries, slots[first], slots[end - 1] + 1,
              group->queries + first * dims);
  }
  group->in_floats = may_round && round_queries(group);
  memset(group->spent, 0, group->count * sizeof *group->spent);
  memset(group->declined, 0, group->count * sizeof *group->declined);
  Status status = SUCCESS;
  for (size_t i = 0; i < group->count && status == SUCCESS; i++)
    status = collector_begin(&group->collectors[i], group->queries + i * dims, slots[i]);
  return status;
}

// Leaves waiting the queries that the stage declined.
static Status run_groups(const Stage *stage, Group *group, Waiting *waiting, size_t most) {
  size_t count = waiting->count;
  Status status = SUCCESS;
  waiting->count = 0;
  for (size_t done = 0; done < count && status == SUCCESS && !group->interrupted;
       done += group->count) {
    group->count = next_group_size(count - done, most);
    status = begin_group(group, waiting->slots + done, stage->estimates);
    if (status == SUCCESS && !stage->run(group))
      status = OUT_OF_MEMORY;
    for (size_t i = 0; i < group->count && status == SUCCESS && !group->interrupted; i++)
      if (group->declined[i])
        waiting->slots[waiting->count++] = group->collectors[i].slot;
      else
        status = collector_finish(&group->collectors[i]);
  }
  return status;
}

static Status run_stage(const Stage *stage, Group *group, Waiting *waiting) {
  size_t dims = group->data->points.dims;
  size_t bytes = group->request->k * stage->bytes_a_result + dims * stage->bytes_an_axis;
  size_t shared =
      LESSER(SHARED_BYTES / group->share->threads, LARGEST_GROUP * dims * sizeof(double));
  size_t most = LESSER((GROUP_BYTES + shared) / bytes + 1, LARGEST_GROUP);
  most = LESSER(most > 2 * BLOCK ? most - most % (2 * BLOCK) : most, waiting->count);
  Arena arena = {0};
  FILL_ARENA(arena, {
    group->collectors = take(&arena, most * sizeof(Collector));
    group->spent = take(&arena, most * sizeof(size_t));
    group->declined = take(&arena, most * sizeof(bool));
    group->queries = take(&arena, most * dims * sizeof(double));
    group->float_queries = take(&arena, stage->estimates * most * dims * sizeof(float));
    group->blocks = take(&arena, blocks_at_once(dims) * BLOCK * dims * sizeof(double));
  });
  if (!arena.memory)
    return OUT_OF_MEMORY;
  for (size_t i = 0; i < most; i++)
    collector_open(&group->collectors[i], group->request, &group->data->points);
  Status status = run_groups(stage, group, waiting, most);
  for (size_t i = 0; i < most; i++)
    collector_close(&group->collectors[i]);
  free(arena.memory);
  return status;
}

Status TARGETED(scan)(const Source *data, const Codes *codes, const Request *request,
                      const Share *share) {
  enum { AT_ONCE = 4 * LARGEST_GROUP };
  Group group = {.data = data, .codes = codes, .request = request, .share = share};
  Status status = SUCCESS;
  size_t slots[AT_ONCE];
  for (size_t start = share->start; start < share->stop && status == SUCCESS && !group.interrupted;
       start += AT_ONCE) {
    Waiting waiting = {slots, LESSER(share->stop - start, AT_ONCE)};
    for (size_t i = 0; i < waiting.count; i++)
      slots[i] = share->slots ? (size_t)share->slots[start + i] : start + i;
    for (const Stage *stage = STAGES; waiting.count && status == SUCCESS && !group.interrupted;
         stage++)
      if (!stage->serves || stage->serves(&group, waiting.count))
        status = run_stage(stage, &group, &waiting);
  }
  return group.suspect ? SUSPECT_DATA : status;
}
