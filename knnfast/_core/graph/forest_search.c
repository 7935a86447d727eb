// The search of a tree for the least edges that lead from needy points to other groups.
#include "graph/forest.h"
#include "graph/squad.h"
#include "platform/atomic.h"

typedef struct {
  Squad squad;
  const Forest *forest;
  // By member: the length beyond which its group wants no edge, and the same as a sum.
  double limits[BLOCK], bounds[BLOCK];
  double bound; // the largest of the members'
  // By member: its least edge so far, if it is in `found`. It is as long as the limit.
  Lanes found;
  int32_t ends[BLOCK];
} Seeker;

static void set_limit(Seeker *seeker, Lanes members, double limit) {
  const Squad *squad = &seeker->squad;
  double sum = sum_at_distance(&squad->survey->metric, &squad->margin, limit);
  double bound = bound_above(&squad->margin, sum);
  for (int half = 0; half < 2; half++) {
    Lanes chosen = members >> half * VD_LANES & ALL_VD_LANES;
    double *limits = seeker->limits + half * VD_LANES, *bounds = seeker->bounds + half * VD_LANES;
    vd_store(limits, vd_blend(chosen, vd_load(limits), vd_set(limit)));
    vd_store(bounds, vd_blend(chosen, vd_load(bounds), vd_set(bound)));
  }
}

// Members whose floors are past their limits have nothing to find.
static void review_members(Seeker *seeker) {
  Squad *squad = &seeker->squad;
  BlockValues floors = load_block_values(seeker->forest->floor_lengths + squad->position);
  squad->members &= lanes_at_most(floors, load_block_values(seeker->limits));
  seeker->bound = most_among(load_block_values(seeker->bounds), squad->members);
}

static double limit_of(const Forest *forest, int32_t group) {
  return double_of((uint64_t)LOAD_SHARED(int64_t, forest->limits + group));
}

OUTLINE void consider(Seeker *seeker, int member, size_t position, BlockValues sums, Lanes hits) {
  const Forest *forest = seeker->forest;
  Squad *squad = &seeker->squad;
  const Points *data = &squad->survey->tree->points;
  size_t own = squad->position + member, count = count_bits(hits);
  double distances[BLOCK + VD_LANES], limit = seeker->limits[member];
  int32_t ends[BLOCK];
  squad->work += WORK_A_DISTANCE * count;
  store_chosen_values(distances, sums, hits);
  vi_store_chosen(ends, vi_count_from((int32_t)position), hits);
  sums_to_distances(&squad->survey->metric, &squad->margin, data,
                    squad->points + member * data->dims, distances, ends, count);
  for (size_t i = 0; i < count; i++) {
    double length = length_of(forest, own, (size_t)ends[i], distances[i]);
    if (length > limit || (length == limit && seeker->found >> member & 1 &&
                           data->rows[ends[i]] > data->rows[seeker->ends[member]]))
      continue;
    limit = length;
    seeker->ends[member] = ends[i];
    seeker->found |= 1u << member;
  }
  if (limit == seeker->limits[member])
    return;
  int32_t group = forest->groups[own];
  Lanes mates = lanes_equal(vi_load(forest->groups + squad->position), group);
  seeker->found &= ~mates | 1u << member;
  set_limit(seeker, mates, limit);
  review_members(seeker);
  // Another thread's lower limit may be lost here, which only makes later searches wider.
  if (limit < limit_of(forest, group))
    STORE_SHARED(int64_t, forest->limits + group, (int64_t)bits_of(limit));
}

INLINE void seek_in_block(Seeker *seeker, Form form, Lanes members, size_t position) {
  Squad *squad = &seeker->squad;
  const Forest *forest = seeker->forest;
  vi groups = vi_load(forest->groups + position);
  for (; members; members &= members - 1) {
    int member = lowest_bit(members);
    BlockValues sums = squad_measure(squad, form, member, position);
    Lanes hits = at_most(sums, seeker->bounds[member]) & forest->shown[position / BLOCK] &
                 ~lanes_equal(groups, forest->groups[squad->position + member]);
    if (forest->cores)
      hits &= at_most(load_block_values(forest->cores + position), seeker->limits[member]);
    if (hits)
      consider(seeker, member, position, sums, hits);
  }
}

INLINE void seek(Seeker *seeker, Form form) {
  Squad *squad = &seeker->squad;
  const Survey *survey = squad->survey;
  const Tree *tree = survey->tree;
  int32_t own = squad_group(squad);
  vi groups = vi_load(survey->groups + squad->position);
  squad_start(squad, form, tree->height, own);
  for (Node child; walk_next(&squad->walk, seeker->bound, &child);) {
    size_t place = child_place(tree, child);
    Lanes members =
        squad->members & ~lanes_equal(groups, survey->child_groups[place]) &
        lanes_at_most(sums_to_child(squad, form, child, false), load_block_values(seeker->bounds));
    if (survey->values)
      members &=
          lanes_at_most(all_lanes(survey->child_values[place]), load_block_values(seeker->limits));
    if (!members)
      continue;
    if (child.level)
      squad_enter(squad, form, child, own);
    else
      for (size_t at = first_position(tree, child); at < end_position(tree, child); at += BLOCK)
        seek_in_block(seeker, form, members, at);
  }
}

// A member that stayed to the end has no edge below its limit.
static void record(const Seeker *seeker) {
  const Forest *forest = seeker->forest;
  for (Lanes rest = seeker->squad.members; rest; rest &= rest - 1) {
    int member = lowest_bit(rest);
    size_t position = seeker->squad.position + member;
    forest->floor_lengths[position] = seeker->limits[member];
    forest->floor_rows[position] = -1;
    if (!(seeker->found >> member & 1))
      continue;
    size_t head = LESSER(forest->heads[position], forest->width - 1);
    forest->heads[position] = (uint8_t)head;
    forest->seed_lengths[position * forest->width + head] = seeker->limits[member];
    forest->seed_ends[position * forest->width + head] = seeker->ends[member];
    forest->floor_rows[position] = forest->rows[seeker->ends[member]];
  }
  forest->renewed[seeker->squad.position / BLOCK] = (uint16_t)seeker->found;
}

static Lanes needy_in(const Forest *forest, size_t position, Lanes present) {
  int32_t group = common_group(forest->groups + position, present);
  if (group == forest->largest)
    return 0;
  double limits[BLOCK];
  for (int lane = 0; group < 0 && lane < BLOCK; lane++)
    limits[lane] = limit_of(forest, forest->groups[position + lane]);
  Lanes needy = present & lanes_at_most(load_block_values(forest->floor_lengths + position),
                                        group < 0 ? load_block_values(limits)
                                                  : all_lanes(limit_of(forest, group)));
  for (Lanes rest = needy; rest; rest &= rest - 1)
    needy ^= (Lanes)!is_needy(forest, position + lowest_bit(rest)) << lowest_bit(rest);
  return needy;
}

static void search_block(Seeker *seeker, const Margin *usual) {
  Squad *squad = &seeker->squad;
  const Forest *forest = seeker->forest;
  const int32_t *groups = forest->groups + squad->position;
  int first = lowest_bit(squad->members);
  double limit = limit_of(forest, groups[first]);
  double scale = limit < INFINITY ? limit : forest->floor_lengths[squad->position + first];
  squad->margin = margin_within(&squad->survey->metric, usual, scale);
  for (Lanes rest = squad->members, mates; rest; rest &= ~mates) {
    mates = lanes_equal(vi_load(groups), groups[lowest_bit(rest)]);
    set_limit(seeker, mates, limit_of(forest, groups[lowest_bit(rest)]));
  }
  seeker->found = 0;
  review_members(seeker);
  if (squad->members)
    WITH_FORM(&squad->margin, squad->survey->tree->points.dims, form, seek(seeker, form));
  record(seeker);
}

Status TARGETED(search_for_needy)(const Forest *forest, const Survey *survey, size_t *next,
                                  size_t stop) {
  Seeker seeker = {.forest = forest};
  Squad *squad = &seeker.squad;
  if (!squad_open(squad, survey))
    return OUT_OF_MEMORY;
  const Margin usual = squad->margin;
  for (; *next < stop && !squad_is_tired(squad); ++*next) {
    size_t position = *next * BLOCK;
    squad_form(squad, *next, needy_in(forest, position, present_at(survey->tree, position)));
    if (squad->members)
      search_block(&seeker, &usual);
  }
  squad_close(squad);
  return SUCCESS;
}
