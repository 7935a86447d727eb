// Going through the patches, and measuring a band against a panel that is packed into blocks.
#include <stdlib.h>

#include "cdist/patch.h"

static void load_panel(const Patch *patch) {
  Source source = source_of(patch->plan, patch->plan->data);
  size_t dims = source.points.dims, row_bytes = dims * dtype_size(source.points.dtype);
  for (size_t point = 0; point < patch->points; point += BLOCK) {
    size_t row = patch->first_point + point;
    if (row_bytes < BYTES_AHEAD)
      prefetch_bytes((const char *)source.points.values + (row + BLOCK) * row_bytes,
                     BLOCK * row_bytes);
    gather_block(&source, NULL, row, patch->points - point, patch->panel + point * dims);
  }
}

// Writes the distances from a group of queries straight from the registers, for as long as they
// are plain. Returns the point at which it stopped.
INLINE size_t measure_plain(Form form, Root root, const Patch *patch, size_t query, size_t point) {
  const Metric metric = {.root = root, .dims = form.dims};
  const double *panel = patch->panel, *queries = patch->band + query * form.dims;
  double *distances = distance_at(patch, query, 0);
  size_t step = patch->plan->query_step, points = patch->points;
  for (; point < points; point += BLOCK) {
    BlockValues sums[QUERIES_AT_ONCE];
    measure_block(form, &patch->margin, panel + point * form.dims, FLOAT64, queries,
                  QUERIES_AT_ONCE, sums);
    vd least = sums[0].half[0], total = least; // the total shows NaN and infinity
    UNROLL
    for (int i = 1; i < 2 * QUERIES_AT_ONCE; i++) {
      least = vd_min(least, sums[i / 2].half[i % 2]);
      total = vd_add(total, sums[i / 2].half[i % 2]);
    }
    if (RARELY(!are_plain(&metric, total) || !are_plain(&metric, least)))
      break;
    size_t counts[] = {points - point, points - point - LESSER(points - point, VD_LANES)};
    UNROLL
    for (int i = 0; i < 2 * QUERIES_AT_ONCE; i++)
      vd_store_first(distances + i / 2 * step + point + i % 2 * VD_LANES,
                     roots_of(&metric, sums[i / 2].half[i % 2], ALL_VD_LANES), counts[i % 2]);
  }
  return point;
}

OUTLINE size_t plain_distances(const Patch *patch, size_t query, size_t point) {
  const Margin margin = {.power = patch->margin.power};
  Root root = patch->plan->metric.root;
  if (!is_plain_power(margin.power))
    return point;
  WITH_FORM(&margin, patch->plan->data.dims, form, {
    if (root == NO_ROOT)
      point = measure_plain(form, NO_ROOT, patch, query, point);
    else if (form.power == SQUARE && root == SQUARE_ROOT)
      point = measure_plain(form, SQUARE_ROOT, patch, query, point);
    else if (form.power == SQUARE && root == HALVED)
      point = measure_plain(form, HALVED, patch, query, point);
  });
  return point;
}

INLINE void measure_run(Form form, const Patch *patch, size_t query, int queries, size_t first,
                        size_t count, double sums[][RUN]) {
  for (size_t point = 0; point < count; point += BLOCK) {
    BlockValues some[QUERIES_AT_ONCE];
    measure_block(form, &patch->margin, patch->panel + (first + point) * form.dims, FLOAT64,
                  patch->band + query * form.dims, queries, some);
    UNROLL
    for (int i = 0; i < 2 * queries; i++)
      vd_store(sums[i / 2] + point + i % 2 * VD_LANES, some[i / 2].half[i % 2]);
  }
}

// `queries` is 1 or a whole group.
OUTLINE void panel_sums(const Patch *patch, size_t query, size_t queries, size_t point,
                        size_t count, double sums[][RUN]) {
  const Margin margin = {.power = patch->margin.power};
  WITH_FORM(&margin, patch->plan->data.dims, form,
            queries == 1 ? measure_run(form, patch, query, 1, point, count, sums)
                         : measure_run(form, patch, query, QUERIES_AT_ONCE, point, count, sums));
}

static bool measure_queries(const Patch *patch, size_t query, size_t queries) {
  bool direct =
      queries > 1 && patch->plan->data_step == 1 && is_quick_root(patch->plan->metric.root);
  for (size_t point = 0, count; point < patch->points; point += count) {
    size_t first = point;
    if (direct && (point = plain_distances(patch, query, point)) >= patch->points)
      break;
    // One block that is not plain is likely to be a point meeting itself. More come in crowds.
    count = LESSER(patch->points - point, direct && point > first ? BLOCK : RUN);
    double sums[QUERIES_AT_ONCE][RUN];
    panel_sums(patch, query, queries, point, count, sums);
    for (size_t i = 0; i < queries; i++)
      if (!report_sums(patch, query + i, point, count, sums[i]))
        return false;
  }
  return true;
}

static bool measure_band(const Patch *patch) {
  load_panel(patch);
  for (size_t query = 0, queries; query < patch->queries; query += queries) {
    queries = query + QUERIES_AT_ONCE <= patch->queries ? QUERIES_AT_ONCE : 1;
    if (!measure_queries(patch, query, queries))
      return false;
  }
  return true;
}

// The tile's maxima may have lost a NaN. Only the first band and panel ask, as between them they
// meet every point.
static bool hides_nan(const Patch *patch) {
  const AllPairs *plan = patch->plan;
  size_t query = patch->first_query, point = patch->first_point;
  return plan->metric.power == LARGEST &&
         ((!point && !TARGETED(all_finite)(&plan->queries, query, query + patch->queries)) ||
          (!query && !TARGETED(all_finite)(&plan->data, point, point + patch->points)));
}

// A zero vector has no direction, and is at exactly 1 from everything.
static void set_zero_vectors_apart(const Patch *patch) {
  const AllPairs *plan = patch->plan;
  size_t first = patch->first_query, stop = first + patch->queries;
  for (size_t row = first; (row = TARGETED(next_zero_row)(&plan->queries, row, stop)) < stop; row++)
    for (size_t point = 0; point < patch->points; point++)
      *distance_at(patch, row - first, point) = 1;
  first = patch->first_point;
  stop = first + patch->points;
  for (size_t row = first; (row = TARGETED(next_zero_row)(&plan->data, row, stop)) < stop; row++)
    for (size_t query = 0; query < patch->queries; query++)
      *distance_at(patch, query, row - first) = 1;
}

static const double *load_band(const Patch *patch, double *room) {
  Source source = source_of(patch->plan, patch->plan->queries);
  if (source.points.dtype == FLOAT64 && !source.directions)
    return (const double *)source.points.values + patch->first_query * source.points.dims;
  read_rows(&source, patch->first_query, patch->first_query + patch->queries, room);
  return room;
}

Status TARGETED(measure_patches)(const AllPairs *plan, size_t start, size_t stop) {
  if (plan->tile)
    return measure_byte_patches(plan, start, stop);
  size_t dims = plan->data.dims;
  size_t panel = plan->streamed ? 0 : plan->panel;
  char *memory = malloc((panel + plan->band) * dims * sizeof(double) + CACHE_LINE);
  if (!memory)
    return OUT_OF_MEMORY;
  Patch patch = {plan, {.power = plan->metric.power, .p = plan->metric.p}};
  patch.panel = (double *)round_up((uintptr_t)memory, CACHE_LINE);

  bool finite = true;
  for (size_t number = start; number < stop && finite; number++) {
    if (enter_patch(&patch, number, start))
      patch.band = load_band(&patch, patch.panel + panel * dims);
    finite = plan->streamed ? stream_band(&patch) : measure_band(&patch) && !hides_nan(&patch);
    if (plan->metric.directions)
      set_zero_vectors_apart(&patch);
  }
  free(memory);
  return finite ? SUCCESS : DISTANCE_OVERFLOW;
}
