// The search. A group of queries goes through the rows a *stretch* at a time, so that the stretch's
// overlaps stay in the L1 cache, and its common columns in L2 for the whole group.
#include "platform/simd/floats.h"
#include "sparse/seeker.h"

// One bit for each of its runs tells whether a posting has touched it.
enum { STRETCH = 64 * RUN, VECTORS_A_RUN = RUN / VF_LANES };

// What a group holds at once, unless one query alone has more: entries, neighbours and hits.
enum { MOST_IN_A_GROUP = 128, MOST_HELD = 1 << 17 };

INLINE vi words_of(vf values) {
  vi words;
  memcpy(&words, &values, sizeof words);
  return words;
}

INLINE vf floats_of(vi words) {
  vf values;
  memcpy(&values, &words, sizeof values);
  return values;
}

INLINE size_t lowest_of_64(uint64_t set) {
  bool is_high = !(uint32_t)set;
  return (size_t)(32 * is_high + lowest_bit((uint32_t)(set >> 32 * is_high)));
}

INLINE float plus_shared(Screen screen, float overlap, float weight, float value) {
  if (screen == BY_MINIMA) {
    float aligned = value * copysignf(1, weight), least = LESSER(aligned, fabsf(weight));
    return overlap + (least + fabsf(least));
  }
  return overlap + (screen == BY_UNSHARED ? weight + value : weight * value);
}

// The same for a common column, whose values may be zero. Positive floats compare as their words.
INLINE vf plus_common(Screen screen, vf overlaps, float weight, vf values) {
  vi words = words_of(values), zero = vi_set(0), own = vi_set(bits_of_float(fabsf(weight)));
  if (screen == BY_MINIMA) {
    vi aligned = vi_xor(words, vi_set(bits_of_float(weight) & INT32_MIN));
    return vf_add_product(overlaps, vf_set(2), floats_of(vi_min(vi_max(aligned, zero), own)));
  }
  if (screen == BY_UNSHARED) {
    vf if_shared = floats_of(vi_and(own, vi_signs(vi_sub(zero, words))));
    return vf_add_product(vf_add_product(overlaps, vf_set(1), values), vf_set(1), if_shared);
  }
  return vf_add_product(overlaps, vf_set(weight), values);
}

// Adds the postings of the stretch from row `first`, and returns the runs that they touch.
INLINE uint64_t add_postings(Screen screen, Seeker *seeker, size_t first, float *overlaps) {
  uint64_t touched = 0;
  for (size_t i = 0, count = seeker->listed_count; i < count; i++) {
    ListedColumn column = seeker->listed[i];
    for (size_t at; column.next < column.end && (at = (size_t)column.next->row - first) < STRETCH;
         column.next++) {
      overlaps[at] = plus_shared(screen, overlaps[at], column.weight, column.next->value);
      touched |= (uint64_t)1 << at / RUN;
    }
    PREFETCH((const void *)((size_t)column.next + CACHE_LINE));
    seeker->listed[i].next = column.next;
  }
  return touched;
}

// Takes the rows of a run whose `leads` are not negative.
OUTLINE void take_passing(Seeker *seeker, Workspace *space, size_t first, const int32_t *overlaps,
                          const int32_t *leads) {
  const Inverted *index = space->index;
  uint64_t passing = 0;
  for (size_t at = 0; at < RUN && first + at < index->rows.count; at += VF_LANES) {
    Lanes lanes = vi_lt(vi_set(-1), vi_load(leads + at));
    lanes &= first_lanes(index->rows.count - first - at);
    if (seeker->sought != ALL_ROWS) {
      vi own = vi_load(overlaps + at), apart = vi_set(seeker->apart);
      Lanes overlapping = vi_lt(own, apart) | vi_lt(apart, own);
      lanes &= seeker->sought == OVERLAPPING_ROWS ? overlapping : ~overlapping;
    }
    if (seeker->collector.filtered)
      lanes = admitted(&seeker->collector, vi_count_from((int32_t)(first + at)), lanes);
    passing |= (uint64_t)lanes << at;
  }
  for (; passing; passing &= passing - 1) {
    size_t at = lowest_of_64(passing);
    add_prospect(seeker, index, (int32_t)(first + at), float_of(overlaps[at]));
  }
  if (seeker->count >= space->limit)
    cut_prospects(seeker, space);
}

// Finishes the overlaps of the run from row `first`, screens them, and leaves them at -0.
INLINE void screen_run(Screen screen, Seeker *seeker, Workspace *space, size_t first, float *listed) {
  vf overlaps[VECTORS_A_RUN];
  UNROLL
  for (int i = 0; i < VECTORS_A_RUN; i++) {
    overlaps[i] = vf_load(listed + i * VF_LANES);
    vi_store((int32_t *)listed + i * VF_LANES, vi_set(INT32_MIN));
  }
  for (size_t each = 0, count = seeker->common_count; each < count; each++) {
    CommonColumn column = seeker->common[each];
    UNROLL
    for (int i = 0; i < VECTORS_A_RUN; i++)
      overlaps[i] = plus_common(screen, overlaps[i], column.weight,
                                vf_load(column.values + first + i * VF_LANES));
  }
  Hurdle hurdle = seeker->hurdle;
  vi leads[VECTORS_A_RUN], all_short = vi_set(-1);
  UNROLL
  for (int i = 0; i < VECTORS_A_RUN; i++) {
    vf lead = overlaps[i];
    if (screen != BY_ANGLES)
      lead = vf_add_product(lead, vf_set(-hurdle.slope),
                            vf_load(space->index->sizes + first + i * VF_LANES));
    leads[i] = words_of(vf_sub(lead, vf_set(hurdle.threshold)));
    all_short = vi_and(all_short, leads[i]);
  }
  if (RARELY(vi_lt(vi_set(-1), all_short))) {
    int32_t stored[2][RUN];
    UNROLL
    for (int i = 0; i < VECTORS_A_RUN; i++) {
      vi_store(stored[0] + i * VF_LANES, words_of(overlaps[i]));
      vi_store(stored[1] + i * VF_LANES, leads[i]);
    }
    if (seeker->sought != NO_ROWS)
      take_passing(seeker, space, first, stored[0], stored[1]);
  }
}

INLINE void screen_stretch_by(Screen screen, Seeker *seeker, Workspace *space, size_t first,
                              float *overlaps) {
  uint64_t touched = add_postings(screen, seeker, first, overlaps);
  size_t runs = LESSER(space->index->rows.count - first + RUN - 1, STRETCH) / RUN;
  bool wants_apart =
      seeker->sought != OVERLAPPING_ROWS && may_want_rows_apart(seeker, space->index);
  if (seeker->common_count || wants_apart)
    touched = UINT64_MAX >> (64 - runs);
  for (; touched; touched &= touched - 1) {
    size_t at = lowest_of_64(touched) * RUN;
    screen_run(screen, seeker, space, first + at, overlaps + at);
  }
}

static void screen_stretch(Seeker *seeker, Workspace *space, size_t first, float *overlaps) {
  Screen screen = space->index->screen;
  if (seeker->sought == NO_ROWS)
    return;
  if (screen == BY_ANGLES)
    screen_stretch_by(BY_ANGLES, seeker, space, first, overlaps);
  else if (screen == BY_MINIMA)
    screen_stretch_by(BY_MINIMA, seeker, space, first, overlaps);
  else if (screen == BY_UNSHARED)
    screen_stretch_by(BY_UNSHARED, seeker, space, first, overlaps);
  else
    screen_stretch_by(BY_PRODUCTS, seeker, space, first, overlaps);
}

// Returns how many of the seekers were kept on, as together they may find too many hits to hold.
static size_t screen_together(Seeker *seekers, size_t count, Workspace *space, float *overlaps) {
  for (size_t first = 0; first < space->index->rows.count; first += STRETCH) {
    size_t held = 0;
    for (size_t i = 0; i < count; i++) {
      screen_stretch(seekers + i, space, first, overlaps);
      if ((held += seekers[i].collector.count) > 2 * MOST_HELD && seekers->collector.request->list)
        count = i + 1;
    }
  }
  return count;
}

static Status finish(Seeker *seeker, Workspace *space, float *overlaps) {
  if (seeker->sought == NO_ROWS) {
    measure_every_row(seeker, space);
    return collector_finish(&seeker->collector);
  }
  measure_prospects(seeker, space);
  if (seeker->sought == OVERLAPPING_ROWS && may_want_rows_apart(seeker, space->index)) {
    aim(seeker, space, ROWS_APART);
    screen_together(seeker, 1, space, overlaps);
    measure_prospects(seeker, space);
  }
  return collector_finish(&seeker->collector);
}

INLINE size_t group_size(const SparseRows *queries, size_t k, size_t start, size_t stop) {
  size_t count = 1, held = entry_count(queries, start) + k;
  while (count < LESSER(stop - start, MOST_IN_A_GROUP) &&
         (held += entry_count(queries, start + count) + k) <= MOST_HELD)
    count++;
  return count;
}

// Cuts an array from some memory, which stays aligned for doubles.
INLINE void *carve(char **memory, size_t size) {
  *memory += round_up(size, sizeof(double));
  return *memory - round_up(size, sizeof(double));
}

static Status begin(Seeker *seeker, Workspace *space, const SparseRows *queries, size_t slot,
                    char **memory) {
  size_t places = entry_count(queries, slot) + 1;
  seeker->query.values = carve(memory, places * sizeof(double));
  seeker->query.columns = carve(memory, places * sizeof(int32_t));
  seeker->listed = carve(memory, places * sizeof(ListedColumn));
  seeker->common = carve(memory, places * sizeof(CommonColumn));
  seeker->prospects = carve(memory, (space->limit + RUN) * sizeof(Prospect));
  seeker->has_offered = false;
  read_entries(queries, slot, space->index->metric.directions, &seeker->query);
  Status status = collector_begin(&seeker->collector, NULL, slot);
  if (status == SUCCESS && !aim(seeker, space, ALL_ROWS))
    seeker->sought = NO_ROWS;
  return status;
}

static Status search_group(Seeker *seekers, size_t *count, Workspace *space, const SparseRows *queries,
                           size_t start) {
  char *memory = (char *)(seekers + *count);
  for (size_t i = 0; i < *count; i++) {
    Status status = begin(seekers + i, space, queries, start + i, &memory);
    if (status != SUCCESS)
      return status;
  }
  vf overlaps[STRETCH / VF_LANES];
  for (size_t i = 0; i < STRETCH / VF_LANES; i++)
    overlaps[i] = vf_set(-0.0f);
  *count = screen_together(seekers, *count, space, (float *)overlaps);
  for (size_t i = 0; i < *count; i++) {
    Status status = finish(seekers + i, space, (float *)overlaps);
    if (status != SUCCESS)
      return status;
    const HitList *list = seekers->collector.request->list;
    if (list && list->size > 32 * MOST_HELD)
      *count = i + 1;
  }
  return SUCCESS;
}

Status TARGETED(search_sparse)(const Inverted *index, const SparseRows *queries,
                               const Request *asked, size_t start, size_t *stop) {
  Request request = *asked;
  request.metric = (Metric){.power = ABSOLUTE, .root = AS_GIVEN, .p = 1};
  const Points no_points = {.rows = NULL};
  size_t size = group_size(queries, request.k, start, *stop), done = size;
  size_t limit = request.goal == NEAREST ? 2 * request.k + RUN / 2 : RUN;
  Workspace space = {
      .index = index,
      .ruler = ruler_for(&index->metric, index->measure, index->rows.longest + queries->longest),
      .row = room_for_entries(index->rows.longest),
      .words = calloc(limit + RUN + VI_LANES, sizeof(int32_t)),
      .limit = limit,
  };
  size_t places = (size_t)(queries->offsets[start + size] - queries->offsets[start]) + size;
  Seeker *seekers =
      malloc(size * (sizeof(Seeker) + (limit + RUN) * sizeof(Prospect)) +
             places * (2 * sizeof(double) + sizeof(ListedColumn) + sizeof(CommonColumn)));
  Status status = OUT_OF_MEMORY;
  if (space.ruler.a && space.row.values && space.words && seekers) {
    for (size_t i = 0; i < size; i++)
      collector_open(&seekers[i].collector, &request, &no_points);
    status = search_group(seekers, &done, &space, queries, start);
    for (size_t i = 0; i < size; i++)
      collector_close(&seekers[i].collector);
  }
  free(seekers);
  free(space.words);
  free(space.row.values);
  free(space.ruler.a);
  *stop = start + done;
  return status;
}
