#include "formulas/search.h"

void measure_span(Gauge *gauge, Collector *const *collectors, size_t count, const int32_t *order,
                  size_t start, size_t stop) {
  const double *queries[MOST_TOGETHER];
  BlockValues distances[MOST_TOGETHER];
  for (size_t i = 0; i < count; i++)
    queries[i] = collectors[i]->query;
  for (size_t position = start; position < stop; position += BLOCK) {
    vi rows = order ? vi_load(order + position) : vi_count_from((int32_t)position);
    Lanes shown = unmasked(collectors[0]->request, rows, first_lanes(stop - position));
    if (!shown)
      continue;
    load_gauge(gauge, order, position, stop - position);
    measure_loaded(gauge, queries, count, distances);
    for (size_t i = 0; i < count; i++) {
      Collector *collector = collectors[i];
      Lanes near = at_most(distances[i], collector->bound) & shown;
      if (near && collector->careful) // a tie with the k-th best loses if its row is higher
        near &= at_most(distances[i], nextafter(collector->kth_distance, -INFINITY)) |
                vi_lt(rows, vi_set(collector->kth_row));
      if (near)
        collector_offer(collector, distances[i], rows, rows, near);
    }
  }
}

Status TARGETED(search_all)(const Formula *formula, const Points *data, const FormulaCodes *codes,
                            const Request *request, const Points *queries, size_t start,
                            size_t stop) {
  size_t count = stop - start, dims = data->dims, opened = 0;
  Gauge gauge;
  Collector *all = malloc(count * (sizeof *all + dims * sizeof(double))), *each[MOST_TOGETHER];
  Status status = open_gauge(&gauge, formula, data) && all ? SUCCESS : OUT_OF_MEMORY;
  for (; opened < count && status == SUCCESS; opened++) {
    double *query = (double *)(all + count) + opened * dims;
    read_rows(&(Source){*queries, false}, start + opened, start + opened + 1, query);
    collector_open(each[opened] = all + opened, request, data);
    status = collector_begin(each[opened], query, start + opened);
  }
  if (status == SUCCESS && codes)
    status = screen_all(&gauge, codes, each, count);
  else if (status == SUCCESS)
    measure_span(&gauge, each, count, NULL, 0, data->count);
  for (size_t i = 0; i < opened; i++) {
    status = status == SUCCESS ? collector_finish(each[i]) : status;
    collector_close(each[i]);
  }
  free(all);
  free(gauge.memory);
  return status;
}

enum { NOMINEES_AT_ONCE = 16 * BLOCK };

static void measure_nominees(Gauge *gauge, Collector *collector, const intptr_t *rows,
                             const intptr_t *end) {
  while (rows < end && *rows != MISSING) {
    int32_t some[NOMINEES_AT_ONCE + VI_LANES];
    size_t count = 0;
    while (count < NOMINEES_AT_ONCE && rows < end && *rows != MISSING)
      some[count++] = (int32_t)*rows++;
    vi_store(some + count, vi_set(0));
    measure_listed(gauge, collector, some, count);
  }
}

// The first rows of a later query, which are likely to be far apart in memory.
INLINE void prefetch_nominees(const Points *data, const Nominees *nominees, size_t query) {
  size_t size = data->dims * dtype_size(data->dtype);
  intptr_t first = nominees->offsets[query];
  for (intptr_t i = first; i < LESSER(nominees->offsets[query + 1], first + BLOCK); i++)
    if (nominees->rows[i] != MISSING)
      prefetch_bytes((const char *)data->values + (size_t)nominees->rows[i] * size,
                     LESSER(size, 2 * CACHE_LINE));
}

Status TARGETED(search_nominees)(const Formula *formula, const Points *data, const Request *request,
                                 const Points *queries, const Nominees *nominees, size_t start,
                                 size_t stop) {
  Gauge gauge;
  Collector collector;
  collector_open(&collector, request, data);
  double *query = malloc(data->dims * sizeof *query);
  Status status = open_gauge(&gauge, formula, data) && query ? SUCCESS : OUT_OF_MEMORY;
  for (size_t i = start; i < stop && status == SUCCESS; i++) {
    size_t slot = (size_t)nominees->slots[i];
    prefetch_nominees(data, nominees, LESSER(i + 2, stop - 1));
    read_point(queries, slot, query);
    if ((status = collector_begin(&collector, query, slot)) != SUCCESS)
      break;
    measure_nominees(&gauge, &collector, nominees->rows + nominees->offsets[i],
                     nominees->rows + nominees->offsets[i + 1]);
    status = collector_finish(&collector);
  }
  collector_close(&collector);
  free(query);
  free(gauge.memory);
  return status;
}
