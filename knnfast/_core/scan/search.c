// Taking a share of the queries through the data, a group at a time.
#include <stdlib.h>

#include "scan/screen.h"

enum {
  GROUP_BYTES = 1 << 23,
  BYTES_A_RESULT = 256, // in the buffers of a collector and in a shortlist
};

// The end of the group that starts at `start`. Groups are of much the same size.
static size_t end_of_group(size_t start, size_t stop, size_t most) {
  size_t groups = (stop - start + most - 1) / most;
  return start + (stop - start - 1) / groups + 1;
}

static void scan_directly(Group *group) {
  Collector *collectors[LARGEST_GROUP];
  for (size_t i = 0; i < group->count; i++)
    collectors[i] = &group->collectors[i];
  Party party = {.count = group->count, .collectors = collectors, .queries = group->queries};
  Span span = share_of(group, (Span){NULL, 0, group->data->points.count});
  for (size_t at = span.start; at < span.stop && !group->interrupted; at += STRIPE)
    measure_stripe(group, &party, (Span){NULL, at, LESSER(at + STRIPE, span.stop)});
}

// Writes the distance from each query to each cell's centre, as [cell][query], and the nearest
// cell. A distance too large to trust is written as less.
INLINE void locate_queries(Power power, Group *group, const Codes *codes, double *to_centres,
                           int32_t *homes) {
  size_t dims = group->data->points.dims, stride = round_up(group->count, BLOCK);
  Source placed = placed_queries(group);
  for (size_t first = 0; first < group->count; first += BLOCK) {
    gather_block(&placed, NULL, first, group->count - first, group->blocks);
    vd least[2] = {vd_set(INFINITY), vd_set(INFINITY)};
    vi home = vi_set(0);
    for (size_t cell = 0; cell < codes->cell_count; cell++) {
      BlockValues sums;
      measure_block((Form){power, dims, false}, NULL, group->blocks, FLOAT64,
                    codes->centres + cell * dims, 1, &sums);
      Lanes nearer = 0;
      UNROLL
      for (int half = 0; half < 2; half++) {
        vd sum = vd_min(sums.half[half], vd_set(LARGEST_TRUSTED_SUM));
        nearer |= vd_le(sum, least[half]) << half * VD_LANES;
        least[half] = vd_min(least[half], sum);
        vd_store(to_centres + cell * stride + first + half * VD_LANES,
                 power == SQUARE ? vd_sqrt(sum) : sum);
      }
      home = vi_blend(nearer, home, vi_set((int32_t)cell));
    }
    vi_store(homes + first, home);
  }
}

// Screens a cell for its members, and notes the radius that each is left with.
static void visit(Screener *screener, size_t cell, const int32_t *members, size_t count,
                  double *radii) {
  if (count)
    screen_cell(screener, cell, members, count);
  for (size_t i = 0; i < count; i++) {
    double bound = screener->group->collectors[members[i]].bound;
    radii[members[i]] = bound < 0 ? -INFINITY : norm_of_sum(screener->codes->power, bound);
  }
}

// Each query starts in its *home*, the nearest cell. It then skips every cell whose centre is
// farther than its radius and the cell's reach together, since by the triangle inequality all its
// points are.
static void screen_cells(Screener *screener, double *to_centres) {
  Group *group = screener->group;
  const Codes *codes = screener->codes;
  size_t cells = codes->cell_count, stride = round_up(group->count, BLOCK);
  int32_t members[LARGEST_GROUP + 1], homes[LARGEST_GROUP] = {0};
  double radii[LARGEST_GROUP];
  if (cells > 1 && codes->power == SQUARE)
    locate_queries(SQUARE, group, codes, to_centres, homes);
  else if (cells > 1)
    locate_queries(ABSOLUTE, group, codes, to_centres, homes);

  for (size_t cell = 0; cell < cells && !group->interrupted; cell++) {
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++) {
      members[count] = (int32_t)i;
      count += (size_t)homes[i] == cell;
    }
    visit(screener, cell, members, count, radii);
  }
  for (size_t cell = 0; cells > 1 && cell < cells && !group->interrupted; cell++) {
    double reach = bound_above(&group->collectors->margin, codes->cells[cell].reach);
    reach = norm_of_sum(codes->power, reach);
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++) {
      bool near = to_centres[cell * stride + i] <= (radii[i] + reach) * RADIUS_SLACK;
      members[count] = (int32_t)i;
      count += near & ((size_t)homes[i] != cell);
    }
    visit(screener, cell, members, count, radii);
  }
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

static Status begin_group(Group *group, size_t start) {
  size_t dims = group->data->points.dims;
  Status status = SUCCESS;
  read_rows(&group->share->queries, start, start + group->count, group->queries);
  group->in_floats = round_queries(group);
  for (size_t i = 0; i < group->count && status == SUCCESS; i++)
    status = collector_begin(&group->collectors[i], group->queries + i * dims, start + i);
  return status;
}

Status TARGETED(scan)(const Source *data, const Codes *codes, const Request *request,
                      const Share *share) {
  size_t dims = data->points.dims;
  size_t most = GROUP_BYTES / (request->k * BYTES_A_RESULT + dims * sizeof(double)) + 1;
  most = LESSER(LESSER(most, LARGEST_GROUP), share->stop - share->start);
  Group group = {.data = data, .request = request, .share = share};
  Screener screener;
  double *to_centres = NULL;
  Arena arena = {0};
  FILL_ARENA(arena, {
    group.collectors = take(&arena, most * sizeof(Collector));
    group.queries = take(&arena, most * dims * sizeof(double));
    group.float_queries = take(&arena, most * dims * sizeof(float));
    group.blocks = take(&arena, blocks_at_once(dims) * BLOCK * dims * sizeof(double));
    if (codes) {
      to_centres = take(&arena, codes->cell_count * round_up(most, BLOCK) * sizeof(double));
      take_screener(&screener, &group, codes, most, &arena);
    }
  });
  if (!arena.memory)
    return OUT_OF_MEMORY;
  for (size_t i = 0; i < most; i++)
    collector_open(&group.collectors[i], request, &data->points);

  Status status = SUCCESS;
  for (size_t start = share->start; start < share->stop && status == SUCCESS && !group.interrupted;
       start += group.count) {
    group.count = end_of_group(start, share->stop, most) - start;
    if ((status = begin_group(&group, start)) != SUCCESS)
      break;
    if (codes)
      screen_cells(&screener, to_centres);
    else
      scan_directly(&group);
    for (size_t i = 0; i < group.count && status == SUCCESS && !group.interrupted; i++)
      status = collector_finish(&group.collectors[i]);
  }
  for (size_t i = 0; i < most; i++)
    collector_close(&group.collectors[i]);
  free(arena.memory);
  return group.suspect ? SUSPECT_DATA : status;
}
