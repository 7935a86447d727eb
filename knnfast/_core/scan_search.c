// Taking a share of the queries through the data, a group at a time.
#include <stdlib.h>

#include "scan_group.h"

enum {
  LARGEST_GROUP = 256,
  GROUP_BYTES = 1 << 22,
  BYTES_A_RESULT = 64, // in the buffers of a collector
};

// The end of the group that starts at `start`. Groups are of much the same size.
static size_t end_of_group(const Request *request, size_t start, size_t stop, size_t most) {
  size_t groups = (stop - start + most - 1) / most, end = start + (stop - start - 1) / groups + 1;
  if (request->goal == WITHIN)
    while (end > start + 1 &&
           request->offsets[end] - request->offsets[start] > GROUP_BYTES / BYTES_A_RESULT)
      end--;
  return end;
}

static void scan_directly(Group *group, Collector **collectors) {
  const Share *share = group->share;
  size_t count = group->data->points.count;
  size_t start = count * share->part / share->parts,
         stop = count * (share->part + 1) / share->parts;
  if (group->request->skip == SKIP_UP_TO_OWN_ROW)
    start = GREATER(start, group->collectors->slot);
  for (size_t i = 0; i < group->count; i++)
    collectors[i] = &group->collectors[i];
  Party party = {group->count, collectors, group->queries, NULL};
  for (; start < stop && !group->interrupted; start += STRIPE)
    measure_stripe(group, &party, (Span){NULL, start, LESSER(start + STRIPE, stop)});
}

static Status scan_group(Group *group, size_t start) {
  size_t dims = group->data->points.dims;
  Status status = SUCCESS;
  read_rows(&group->share->queries, start, start + group->count, group->queries);
  for (size_t i = 0; i < group->count && status == SUCCESS; i++)
    status = collector_begin(&group->collectors[i], group->queries + i * dims, start + i);
  if (status != SUCCESS)
    return status;
  Collector *collectors[LARGEST_GROUP];
  scan_directly(group, collectors);
  for (size_t i = 0; i < group->count && status == SUCCESS && !group->interrupted; i++)
    status = collector_finish(&group->collectors[i]);
  return status;
}

Status TARGETED(scan)(const Source *data, const Request *request, const Share *share) {
  size_t dims = data->points.dims;
  size_t most = GROUP_BYTES / (request->k * BYTES_A_RESULT + dims * sizeof(double)) + 1;
  most = LESSER(LESSER(most, LARGEST_GROUP), share->stop - share->start);
  Group group = {.data = data, .request = request, .share = share};
  size_t block_values = blocks_at_once(dims) * BLOCK * dims;
  group.collectors =
      malloc(most * sizeof(Collector) + (most * dims + block_values + VD_LANES) * sizeof(double));
  if (!group.collectors)
    return OUT_OF_MEMORY;
  group.blocks = (double *)round_up((size_t)(group.collectors + most), sizeof(vd));
  group.queries = group.blocks + block_values;
  for (size_t i = 0; i < most; i++)
    collector_open(&group.collectors[i], request, &data->points);

  Status status = SUCCESS;
  for (size_t start = share->start; start < share->stop && status == SUCCESS && !group.interrupted;
       start += group.count) {
    group.count = end_of_group(request, start, share->stop, most) - start;
    status = scan_group(&group, start);
  }
  for (size_t i = 0; i < most; i++)
    collector_close(&group.collectors[i]);
  free(group.collectors);
  return status;
}
