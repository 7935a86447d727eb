// The search. A group of queries goes through the rows a *stretch* at a time, so that the stretch's
// overlaps stay in the L1 cache, and its common columns in L2 for the whole group.
#include "sparse/seeker.h"

// One bit for each of its runs tells whether it needs a look.
enum { STRETCH = 64 * RUN, VECTORS_A_RUN = RUN / VF_LANES };

// What a group holds at once, unless one query alone has more: entries, neighbours and hits.
enum { MOST_IN_A_GROUP = 256, MOST_HELD = 1 << 17 };

// There may be more columns of bytes than the CPU can follow by itself.
enum { RUNS_AHEAD = 6 };

// So many changed overlaps are quicker to reset one by one than with the whole stretch.
enum { FEW_POSTINGS = 128 };

// The overlaps from the listed columns. Between queries they are all -0.
typedef struct {
  vf overlaps[STRETCH / VF_LANES];
  uint16_t places[FEW_POSTINGS]; // of the postings, if they were few
  size_t postings;
} Stretch;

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
  vi words = words_of(values), zero = vi_set(0), own = vi_set(word_of(fabsf(weight)));
  if (screen == BY_MINIMA) {
    vi aligned = vi_xor(words, vi_set(word_of(weight) & INT32_MIN));
    return vf_add_product(overlaps, vf_set(2), floats_of(vi_min(vi_max(aligned, zero), own)));
  }
  if (screen == BY_UNSHARED) {
    vf if_shared = floats_of(vi_and(own, vi_signs(vi_sub(zero, words))));
    return vf_add_product(vf_add_product(overlaps, vf_set(1), values), vf_set(1), if_shared);
  }
  return vf_add_product(overlaps, vf_set(weight), values);
}

// Adds the postings of the stretch from row `first`. If it `marks`, it returns the runs in which an
// overlap has come to `least`.
INLINE uint64_t add_postings(Screen screen, Seeker *seeker, size_t first, Stretch *stretch,
                             bool marks, float least) {
  float *overlaps = (float *)stretch->overlaps;
  uint64_t marked = 0;
  size_t postings = 0, count = seeker->listed_count;
  ListedColumn *unfinished = seeker->listed;
  for (size_t i = 0; i < count; i++) {
    ListedColumn column = seeker->listed[i];
    for (size_t at; column.next < column.end && (at = (size_t)column.next->row - first) < STRETCH;
         column.next++) {
      float overlap = plus_shared(screen, overlaps[at], column.weight, column.next->value);
      overlaps[at] = overlap;
      if (marks) {
        if (RARELY(overlap >= least))
          marked |= (uint64_t)1 << at / RUN;
        stretch->places[postings++ % FEW_POSTINGS] = (uint16_t)at;
      }
    }
    *unfinished = column;
    unfinished += column.next < column.end;
  }
  seeker->listed_count = (size_t)(unfinished - seeker->listed);
  stretch->postings = marks || !count ? postings : STRETCH;
  return marked;
}

static void reset(Stretch *stretch) {
  if (stretch->postings <= FEW_POSTINGS)
    for (size_t i = 0; i < stretch->postings; i++)
      ((float *)stretch->overlaps)[stretch->places[i]] = -0.0f;
  else
    for (size_t i = 0; i < STRETCH / VF_LANES; i++)
      stretch->overlaps[i] = vf_set(-0.0f);
}

static void prefetch_postings(const Seeker *seeker) {
  for (size_t i = 0; i < seeker->listed_count; i++)
    for (size_t line = 0; line < 3; line++)
      PREFETCH((const void *)((size_t)seeker->listed[i].next + line * CACHE_LINE));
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

#define EACH_VECTOR                                                                                \
  UNROLL                                                                                           \
  for (int i = 0; i < VECTORS_A_RUN; i++)

// The whole overlaps of the run from row `first`.
INLINE void add_common_columns(Screen screen, const Seeker *seeker, size_t first, const vf *listed,
                               vf *overlaps) {
  EACH_VECTOR
  overlaps[i] = listed[i];
  for (size_t each = 0, count = seeker->common_count[0]; each < count; each++) {
    CommonColumn column = seeker->common[0][each];
    EACH_VECTOR
    overlaps[i] = plus_common(screen, overlaps[i], column.weight,
                              vf_load((const float *)column.values + first + i * VF_LANES));
  }
  for (size_t each = 0, count = seeker->common_count[1]; each < count; each++) {
    CommonColumn column = seeker->common[1][each];
    PREFETCH((const void *)((size_t)column.values + first + RUNS_AHEAD * RUN));
    EACH_VECTOR {
      vf values = vf_load_u8((const uint8_t *)column.values + first + i * VF_LANES);
      if (screen == BY_MINIMA || screen == BY_UNSHARED) // a product has the step in its weight
        values = vf_add_product(vf_set(0), values, vf_set(column.step));
      overlaps[i] = plus_common(screen, overlaps[i], column.weight, values);
    }
  }
}

INLINE vf less_sizes(Screen screen, vf overlaps, float slope, const float *sizes) {
  return screen == BY_ANGLES ? overlaps : vf_add_product(overlaps, vf_set(-slope), vf_load(sizes));
}

INLINE void screen_run(Screen screen, Seeker *seeker, Workspace *space, size_t first,
                       const vf *listed) {
  vf overlaps[VECTORS_A_RUN];
  add_common_columns(screen, seeker, first, listed, overlaps);
  Hurdle hurdle = seeker->hurdle;
  vi leads[VECTORS_A_RUN], all_short = vi_set(-1);
  EACH_VECTOR {
    const float *sizes = space->index->sizes + first + i * VF_LANES;
    vf lead = less_sizes(screen, overlaps[i], hurdle.slope, sizes);
    leads[i] = words_of(vf_sub(lead, vf_set(hurdle.threshold)));
    all_short = vi_and(all_short, leads[i]);
  }
  if (RARELY(vi_lt(vi_set(-1), all_short))) {
    int32_t stored[2][RUN];
    EACH_VECTOR {
      vi_store(stored[0] + i * VF_LANES, words_of(overlaps[i]));
      vi_store(stored[1] + i * VF_LANES, leads[i]);
    }
    if (seeker->sought != NO_ROWS)
      take_passing(seeker, space, first, stored[0], stored[1]);
  }
}

// Takes a first bound from the first stretch, which spares the prospects on the way down to it. The
// best rows of the lanes are different rows, so the k-th best of those bounds the k nearest.
INLINE void bound_by_lanes(Screen screen, Seeker *seeker, const Inverted *index,
                           const Stretch *stretch) {
  const Request *request = seeker->collector.request;
  size_t runs = LESSER(index->rows.count, STRETCH) / RUN;
  if (request->goal != NEAREST || request->mask || request->k > 3 * RUN / 4 || runs < 2 ||
      request->skip == SKIP_UP_TO_OWN_ROW || screen == BY_UNSHARED || index->screen == BY_SETS)
    return;
  const Gauge *gauge = &seeker->gauge;
  float slope = (float)(gauge->slope + gauge->slope_error);
  vi best[VECTORS_A_RUN];
  EACH_VECTOR
  best[i] = vi_set(INT32_MIN);
  for (size_t run = 0; run < runs; run++) {
    vf overlaps[VECTORS_A_RUN];
    add_common_columns(screen, seeker, run * RUN, stretch->overlaps + run * VECTORS_A_RUN,
                       overlaps);
    EACH_VECTOR {
      const float *sizes = index->sizes + run * RUN + i * VF_LANES;
      vi words = words_of(less_sizes(screen, overlaps[i], slope, sizes));
      best[i] = vi_max(best[i], vi_xor(words, vi_shift_right(vi_signs(words), 1)));
    }
  }
  int32_t words[RUN + VI_LANES] = {0};
  EACH_VECTOR
  vi_store(words + i * VI_LANES, best[i]);
  size_t wanted = request->k + (request->skip == SKIP_OWN_ROW);
  float lead = float_of(ordered(select_word(words, RUN, RUN - wanted, words)));
  tighten(seeker, index, gauge->base + gauge->base_error - lead);
}

INLINE void screen_stretch_by(Screen screen, Seeker *seeker, Workspace *space, size_t first,
                              Stretch *stretch) {
  const Inverted *index = space->index;
  // What a row needs of the listed columns. If that is anything, most runs need no look.
  double least = least_overlap(seeker, index) - seeker->reach;
  uint64_t runs = UINT64_MAX >> (64 - LESSER(index->rows.count - first + RUN - 1, STRETCH) / RUN);
  if (least > 0 || (seeker->sought == OVERLAPPING_ROWS && !has_common_columns(seeker)))
    runs = add_postings(screen, seeker, first, stretch, true, as_float(least));
  else
    add_postings(screen, seeker, first, stretch, false, 0);
  if (!first && seeker->sought == ALL_ROWS && least <= 0)
    bound_by_lanes(screen, seeker, index, stretch);
  for (; runs; runs &= runs - 1) {
    size_t run = lowest_of_64(runs);
    screen_run(screen, seeker, space, first + run * RUN, stretch->overlaps + run * VECTORS_A_RUN);
  }
  reset(stretch);
}

static void screen_stretch(Seeker *seeker, Workspace *space, size_t first, Stretch *stretch) {
  Screen screen = space->index->screen;
  if (seeker->sought == NO_ROWS)
    return;
  if (screen == BY_ANGLES)
    screen_stretch_by(BY_ANGLES, seeker, space, first, stretch);
  else if (screen == BY_MINIMA)
    screen_stretch_by(BY_MINIMA, seeker, space, first, stretch);
  else if (screen == BY_UNSHARED)
    screen_stretch_by(BY_UNSHARED, seeker, space, first, stretch);
  else
    screen_stretch_by(BY_PRODUCTS, seeker, space, first, stretch);
}

// Returns how many of the seekers were kept on, as together they may find too many hits to hold.
static size_t screen_together(Seeker *seekers, size_t count, Workspace *space, Stretch *stretch) {
  for (size_t first = 0; first < space->index->rows.count; first += STRETCH) {
    size_t held = 0;
    for (size_t i = 0; i < count; i++) {
      prefetch_postings(seekers + (i + 1 < count ? i + 1 : 0));
      screen_stretch(seekers + i, space, first, stretch);
      if ((held += seekers[i].collector.count) > 2 * MOST_HELD && seekers->collector.request->list)
        count = i + 1;
    }
  }
  return count;
}

static Status finish(Seeker *seeker, Workspace *space, Stretch *stretch) {
  if (seeker->sought == NO_ROWS) {
    measure_every_row(seeker, space);
    return collector_finish(&seeker->collector);
  }
  measure_prospects(seeker, space);
  if (seeker->sought == OVERLAPPING_ROWS && least_overlap(seeker, space->index) <= 0) {
    aim(seeker, space, ROWS_APART);
    screen_together(seeker, 1, space, stretch);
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
  size_t places = places_for(entry_count(queries, slot));
  seeker->query.values = carve(memory, places * sizeof(double));
  seeker->query.columns = carve(memory, places * sizeof(int32_t));
  seeker->listed = carve(memory, places * sizeof(ListedColumn));
  for (int kind = 0; kind < 2; kind++)
    seeker->common[kind] = carve(memory, places * sizeof(CommonColumn));
  seeker->prospects = carve(memory, (space->limit + RUN) * sizeof(Prospect));
  seeker->has_offered = false;
  seeker->listed_count = 0;
  read_entries(queries, slot, space->index->metric.directions, &seeker->query);
  Status status = collector_begin(&seeker->collector, NULL, slot);
  if (status == SUCCESS && !aim(seeker, space, ALL_ROWS))
    seeker->sought = NO_ROWS;
  return status;
}

static Status search_group(Seeker *seekers, size_t *count, Workspace *space,
                           const SparseRows *queries, size_t start) {
  char *memory = (char *)(seekers + *count);
  for (size_t i = 0; i < *count; i++) {
    Status status = begin(seekers + i, space, queries, start + i, &memory);
    if (status != SUCCESS)
      return status;
  }
  Stretch stretch;
  stretch.postings = STRETCH;
  reset(&stretch);
  *count = screen_together(seekers, *count, space, &stretch);
  for (size_t i = 0; i < *count; i++) {
    Status status = finish(seekers + i, space, &stretch);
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
  size_t places = (size_t)(queries->offsets[start + size] - queries->offsets[start]) + size * BLOCK;
  Seeker *seekers =
      malloc(size * (sizeof(Seeker) + (limit + RUN) * sizeof(Prospect)) +
             places * (2 * sizeof(double) + sizeof(ListedColumn) + 2 * sizeof(CommonColumn)));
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
