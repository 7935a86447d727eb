// A packet walks the tree once for eight queries. Each point that is within any lane's bound goes
// into a *log* with its eight sums. Each lane keeps its k + 1 least sums in order, as keys tagged
// with their log entry, so that inserting needs only minima and maxima.
//
// If those keys are all more than the margin apart, their order is that of the distances. If not,
// the log still has every point that the lane could want, and the collector sorts out the tie.
#include "tree_packets.h"

#include <stdlib.h>

enum {
  MOST_WANTED = 41, // insertion is linear in k, and beyond this a lone search is faster
  LOG_SIZE = 1024,  // a packet that fills it is too scattered, or has met duplicates
  INSERTED_TOGETHER = 4,
  CACHE_LINE = 64,
};

struct Packet {
  vd log[LOG_SIZE];
  vd best[MOST_WANTED + 1];
  vd distances[MOST_WANTED];
  vd bounds, radii;
  int32_t positions[LOG_SIZE];
  size_t logged;
  size_t slots[PACKET];

  void *memory;
  const Tree *tree;
  const Batch *batch;
  Collector *collector;
  Screen screen;
  double *queries;    // [axis][lane]
  double *widened;    // a block of float32 points as float64
  double *low, *high; // the box around the queries
  double *query;      // one of them
};

Packet *packet_open(const Tree *tree, Collector *collector, const Batch *batch) {
  if (collector->request->goal != NEAREST || collector->wanted > MOST_WANTED ||
      collector->screen.fidelity != EXACT_SUMS)
    return NULL;
  size_t dims = tree->points.dims,
         size = sizeof(Packet) + (PACKET + BLOCK + 3) * dims * sizeof(double);
  char *memory = malloc(size + CACHE_LINE);
  if (!memory)
    return NULL;
  Packet *packet = (Packet *)(memory + CACHE_LINE - (uintptr_t)memory % CACHE_LINE);
  packet->memory = memory;
  packet->tree = tree;
  packet->batch = batch;
  packet->collector = collector;
  packet->screen = collector->screen;
  packet->queries = (double *)(packet + 1);
  packet->widened = packet->queries + PACKET * dims;
  packet->low = packet->widened + BLOCK * dims;
  packet->high = packet->low + dims;
  packet->query = packet->high + dims;
  return packet;
}

void packet_close(Packet *packet) {
  if (packet)
    free(packet->memory);
}

INLINE vd bounds_above(const Screen *screen, vd sums) {
  return vd_mul(vd_add(sums, vd_set(screen->floor)), vd_set(screen->slack));
}

INLINE vd queries_on(const Packet *packet, size_t axis) {
  return vd_load(packet->queries + axis * PACKET);
}

// Queries and results lie all over their arrays, so they are fetched a packet ahead.
INLINE void prefetch_packet(const Packet *packet, size_t dims, size_t place) {
  const Batch *batch = packet->batch;
  const Request *request = packet->collector->request;
  size_t k = request->k, query_size = dims * dtype_size(batch->queries.dtype);
  for (size_t i = place; i < LESSER(place + PACKET, batch->queries.count); i++) {
    size_t position = position_in(batch, i), first = slot_of(batch, position) * k;
    const char *query = (const char *)batch->queries.values + position * query_size;
    PREFETCH(query);
    PREFETCH(query + query_size - 1);
    for (size_t rank = 0; rank < k + 7; rank += 8) {
      PREFETCH(request->distances + first + LESSER(rank, k - 1));
      PREFETCH(request->indices + first + LESSER(rank, k - 1));
    }
  }
}

static void load_radii(Packet *packet) {
  const Request *request = packet->collector->request;
  double radii[PACKET], bounds[PACKET];
  for (int lane = 0; lane < PACKET; lane++) {
    radii[lane] = request->radii[packet->slots[lane] * request->radius_step];
    double sum = sum_at_distance(&request->metric, &packet->screen, radii[lane]);
    bounds[lane] = bound_above(&packet->screen, sum);
  }
  packet->radii = vd_load(radii);
  packet->bounds = vd_min(packet->bounds, vd_load(bounds));
}

INLINE void load_packet(Packet *packet, size_t dims, size_t place) {
  const Batch *batch = packet->batch;
  const Request *request = packet->collector->request;
  Points queries = batch->queries;
  queries.dims = dims;
  for (size_t lane = 0; lane < PACKET; lane++) {
    size_t position = position_in(batch, place + lane);
    packet->slots[lane] = slot_of(batch, position);
    for (size_t axis = 0; axis < dims; axis++)
      packet->queries[axis * PACKET + lane] = coordinate(&queries, position, axis);
  }
  prefetch_packet(packet, dims, place + PACKET);
  for (size_t rank = 0; rank <= packet->collector->wanted; rank++)
    packet->best[rank] = vd_set(LARGEST_KEY);
  packet->logged = 0;
  packet->radii = vd_set(INFINITY);
  packet->bounds = vd_set(LARGEST_TRUSTED_SUM);
  if (request->radius_step || request->radii[0] < INFINITY)
    load_radii(packet);
  for (size_t axis = 0; axis < dims; axis++) {
    packet->low[axis] = vd_least(queries_on(packet, axis));
    packet->high[axis] = vd_most(queries_on(packet, axis));
  }
}

INLINE bool any_lane_reaches(const Packet *packet, Form form, Node node) {
  const double *box = box_of(packet->tree, form.dims, node);
  vd sums = vd_set(0);
  for (size_t axis = 0; axis < form.dims; axis++) {
    Extent lanes = {queries_on(packet, axis), queries_on(packet, axis)};
    vd terms = least_term(form, &packet->screen, axis, extent_of_box(box, axis), lanes);
    sums = axis ? add_terms(form, sums, terms) : terms;
  }
  return vd_le(sums, packet->bounds);
}

INLINE const double *block_in_float64(Packet *packet, size_t dims, size_t position) {
  const void *block = block_at(packet->tree, dims, position);
  if (packet->tree->points.dtype == FLOAT64)
    return block;
  for (size_t i = 0; i < BLOCK * dims; i += VD_LANES)
    vd_store(packet->widened + i, vd_load_f32((const float *)block + i));
  return packet->widened;
}

// Every point is written to the log's next entry, and kept only if a lane wants it: no branches.
INLINE void log_block(Packet *packet, Form form, size_t position, Lanes present) {
  enum { TOGETHER = 4 };
  const double *block = block_in_float64(packet, form.dims, position);
  size_t logged = packet->logged;
  vd bounds = packet->bounds;
  UNROLL
  for (int first = 0; first < BLOCK; first += TOGETHER) {
    vd sums[TOGETHER];
    UNROLL
    for (int i = 0; i < TOGETHER; i++)
      sums[i] =
          point_term(form, &packet->screen, 0, queries_on(packet, 0), vd_set(block[first + i]));
    for (size_t axis = 1; axis < form.dims; axis++)
      UNROLL
    for (int i = 0; i < TOGETHER; i++) {
      vd point = vd_set(block[axis * BLOCK + first + i]);
      sums[i] = add_terms(form, sums[i],
                          point_term(form, &packet->screen, axis, queries_on(packet, axis), point));
    }
    UNROLL
    for (int i = 0; i < TOGETHER; i++) {
      packet->log[logged] = sums[i];
      packet->positions[logged] = (int32_t)position + first + i;
      logged += (vd_le(sums[i], bounds) != 0) & present >> (first + i);
    }
  }
  packet->logged = logged;
}

// Inserts the log's entries from `entry` on, a few to each pass over the best keys.
INLINE void insert_logged(Packet *packet, size_t entry) {
  size_t wanted = packet->collector->wanted, logged = packet->logged;
  UNROLL
  for (int i = 0; i < INSERTED_TOGETHER - 1; i++)
    packet->log[logged + i] = vd_set(INFINITY);
  for (; entry < logged; entry += INSERTED_TOGETHER) {
    vd moving[INSERTED_TOGETHER];
    UNROLL
    for (int i = 0; i < INSERTED_TOGETHER; i++)
      moving[i] = keys_of(packet->log[entry + i], vd_set_bits(entry + i), LOG_SIZE - 1);
    for (size_t rank = 0; rank <= wanted; rank++) {
      vd staying = packet->best[rank];
      UNROLL
      for (int i = 0; i < INSERTED_TOGETHER; i++) {
        vd lesser = vd_min(staying, moving[i]);
        moving[i] = vd_max(staying, moving[i]);
        staying = lesser;
      }
      packet->best[rank] = staying;
    }
  }
  packet->bounds = vd_min(packet->bounds, bounds_above(&packet->screen, packet->best[wanted - 1]));
}

// Returns false if the log filled up.
INLINE bool walk_packet(Packet *packet, Form form, size_t *work) {
  const Tree *tree = packet->tree;
  vd pending[MAX_HEIGHT + 1];
  Walk walk = {.tree = tree, .low = packet->low, .high = packet->high, .pending = pending};
  double bound = INFINITY;
  Node child;
  for (walk_start(&walk, form, &packet->screen); walk_next(&walk, bound, &child);) {
    if (!any_lane_reaches(packet, form, child))
      continue;
    if (child.level) {
      walk_enter(&walk, form, &packet->screen, child);
      continue;
    }
    size_t end = end_position(tree, child);
    for (size_t position = first_position(tree, child); position < end; position += BLOCK) {
      size_t entry = packet->logged;
      if (RARELY(entry + BLOCK + INSERTED_TOGETHER > LOG_SIZE))
        return false;
      Lanes present = first_lanes(end - position);
      if (packet->collector->filtered)
        present = admitted(packet->collector, vi_load(tree->points.rows + position), present);
      log_block(packet, form, position, present);
      insert_logged(packet, entry);
      *work += PACKET;
    }
    bound = vd_most(packet->bounds);
  }
  return true;
}

INLINE double lane_of(const vd *vector, int lane) { return ((const double *)vector)[lane]; }

INLINE size_t entry_of(const Packet *packet, size_t rank, int lane) {
  return bits_of(lane_of(&packet->best[rank], lane)) % LOG_SIZE;
}

static const double *query_in(Packet *packet, int lane) {
  for (size_t axis = 0; axis < packet->tree->points.dims; axis++)
    packet->query[axis] = packet->queries[axis * PACKET + lane];
  return packet->query;
}

static Lanes tied_lanes(const Packet *packet) {
  Lanes tied = 0;
  for (size_t rank = 0; rank < packet->collector->wanted; rank++) {
    vd limits = vd_min(bounds_above(&packet->screen, packet->best[rank]), packet->bounds);
    tied |= vd_le(packet->best[rank + 1], limits);
  }
  return tied;
}

static bool answer_tied_lane(Packet *packet, int lane) {
  Collector *collector = packet->collector;
  if (collector_begin(collector, query_in(packet, lane), packet->slots[lane]) != SUCCESS)
    return false;
  double sums[BLOCK] = {0}, bound = lane_of(&packet->bounds, lane);
  int32_t positions[BLOCK] = {0};
  for (size_t entry = 0; entry < packet->logged;) {
    size_t count = 0;
    for (; entry < packet->logged && count < BLOCK; entry++) {
      sums[count] = lane_of(&packet->log[entry], lane);
      positions[count] = packet->positions[entry];
      count += sums[count] <= bound;
    }
    collector_take(collector, load_block_values(sums), vi_load(positions), first_lanes(count));
  }
  return collector_finish(collector) == SUCCESS;
}

// Roots the best sums. Returns the lanes with a slot that is empty or beyond the radius.
static Lanes measure_best(Packet *packet, Lanes lanes) {
  const Metric *metric = &packet->collector->request->metric;
  size_t wanted = packet->collector->wanted;
  for (size_t rank = 0; rank < wanted; rank++)
    UNROLL
  for (int lane = 0; lane < PACKET; lane++)
    ((double *)&packet->distances[rank])[lane] =
        lane_of(&packet->log[entry_of(packet, rank, lane)], lane);
  // Two sums too small to root would have tied. In a self search the one is the query's own.
  Lanes doubtful = needing_rescue(metric, packet->distances[0]) & lanes;
  if (packet->collector->request->skip == SKIP_OWN_ROW && !packet->collector->filtered)
    doubtful = 0;
  for (size_t rank = 0; rank < wanted; rank++) {
    Lanes found = vd_le(packet->best[rank], packet->bounds);
    doubtful &= rank ? ALL_VD_LANES : found;
    packet->distances[rank] =
        vd_blend(found, vd_set(NAN), roots_of(metric, packet->distances[rank], found & lanes));
  }
  for (; doubtful; doubtful &= doubtful - 1) {
    int lane = lowest_bit(doubtful);
    size_t position = (size_t)packet->positions[entry_of(packet, 0, lane)];
    ((double *)packet->distances)[lane] =
        distance_to(metric, &packet->tree->points, position, query_in(packet, lane));
  }
  return lanes & ~vd_le(packet->distances[wanted - 1], packet->radii);
}

INLINE int32_t row_of(const Packet *packet, size_t rank, int lane) {
  return packet->tree->points.rows[packet->positions[entry_of(packet, rank, lane)]];
}

INLINE void report_lane(const Packet *packet, int lane, bool may_be_short) {
  const Request *request = packet->collector->request;
  size_t k = request->k, slot = packet->slots[lane];
  size_t first = request->skip == SKIP_OWN_ROW && (!request->mask || request->mask[slot]);
  double *distances = request->distances + slot * k, radius = lane_of(&packet->radii, lane);
  intptr_t *indices = request->indices + slot * k;
  for (size_t i = 0; i < k; i++) {
    double distance = lane_of(&packet->distances[first + i], lane);
    bool found = !may_be_short || distance <= radius;
    distances[i] = found ? distance : INFINITY;
    indices[i] = found ? row_of(packet, first + i, lane) : MISSING;
  }
}

// Returns the lanes that it could not answer.
static Lanes answer_packet(Packet *packet) {
  // A lane with no bound has passed over any point whose sum overflowed.
  Lanes left = vd_le(vd_set(LARGEST_TRUSTED_SUM), packet->bounds);
  Lanes tied = tied_lanes(packet) & ~left, clear = ALL_VD_LANES & ~left & ~tied;
  Lanes short_of_k = measure_best(packet, clear);
  for (; clear; clear &= clear - 1)
    if (short_of_k >> lowest_bit(clear) & 1)
      report_lane(packet, lowest_bit(clear), true);
    else
      report_lane(packet, lowest_bit(clear), false);
  for (; tied; tied &= tied - 1)
    left |= (Lanes)!answer_tied_lane(packet, lowest_bit(tied)) << lowest_bit(tied);
  return left;
}

Lanes search_packet(Packet *packet, size_t place, size_t *work) {
  bool complete;
  WITH_FORM(&packet->screen, packet->tree->points.dims, form,
            (load_packet(packet, form.dims, place), complete = walk_packet(packet, form, work)));
  return complete ? answer_packet(packet) : ALL_VD_LANES;
}
