#include "graph/components.h"
#include "graph/squad.h"

typedef struct {
  Squad squad;
  const Sweep *sweep;
  Reach reach;
  double walk_bound; // the reach, with slack for the tags of keys
} Sweeper;

// Those of the doubtful lanes of a block that are outside the radius of a point.
OUTLINE Lanes beyond(Sweeper *sweeper, const double *point, size_t position, Lanes doubtful) {
  const Survey *survey = sweeper->squad.survey;
  Lanes lanes = 0;
  sweeper->squad.work += WORK_A_DISTANCE * count_bits(doubtful);
  for (; doubtful; doubtful &= doubtful - 1) {
    int lane = lowest_bit(doubtful);
    double distance = distance_to(&survey->metric, &survey->tree->points, position + lane, point);
    lanes |= (Lanes)(distance > sweeper->sweep->radius) << lane;
  }
  return lanes;
}

// Those of the wanted lanes of a block that are within the radius of a member.
INLINE Lanes hits_of(Sweeper *sweeper, Form form, int member, size_t position, Lanes wanted) {
  BlockValues sums = squad_measure(&sweeper->squad, form, member, position);
  Lanes hits = at_most(sums, sweeper->reach.bound) & wanted;
  Lanes doubtful = hits & ~at_most(sums, sweeper->reach.sure);
  if (RARELY(doubtful))
    hits ^= beyond(sweeper, point_of(&sweeper->squad, form, member), position, doubtful);
  return hits;
}

INLINE Lanes reaching(Sweeper *sweeper, Form form, Node child) {
  return at_most(sums_to_child(&sweeper->squad, form, child, false), sweeper->reach.bound);
}

INLINE void link_inside_block(Sweeper *sweeper, Form form) {
  size_t position = sweeper->squad.position;
  vi parents = vi_count_from((int32_t)position);
  for (Lanes apart = sweeper->squad.members; apart;) {
    int lowest = lowest_bit(apart);
    Lanes before = apart, waiting = 1u << lowest;
    for (apart ^= waiting; waiting && apart;) {
      Lanes hits = hits_of(sweeper, form, lowest_bit(waiting), position, apart);
      waiting = (waiting & (waiting - 1)) | hits;
      apart ^= hits;
    }
    parents = vi_blend(before ^ apart, parents, vi_set((int32_t)position + lowest));
  }
  vi_store(sweeper->sweep->parents + position, parents);
}

// Those of the members that are not yet known to be in a group.
INLINE Lanes apart_from(const Sweeper *sweeper, Lanes members, int32_t group) {
  const int32_t *groups = sweeper->squad.survey->groups + sweeper->squad.position;
  int32_t *parents = sweeper->sweep->parents, lowest = lowest_of(parents, group);
  for (Lanes rest = members; rest;) {
    int32_t own = groups[lowest_bit(rest)];
    Lanes mates = lanes_equal(vi_load(groups), own);
    members &= lowest_of(parents, own) == lowest ? ~mates : ALL_VI_LANES;
    rest &= ~mates;
  }
  return members;
}

// One link is enough for each pair of groups.
INLINE void link_to_block(Sweeper *sweeper, Form form, Lanes members, size_t position) {
  const Survey *survey = sweeper->squad.survey;
  const int32_t *ours = survey->groups + sweeper->squad.position;
  const int32_t *theirs = survey->groups + position;
  while (members) {
    int32_t own = ours[lowest_bit(members)];
    Lanes mates = members & lanes_equal(vi_load(ours), own);
    Lanes wanted = survey->shown[position / BLOCK] & ~lanes_equal(vi_load(theirs), own);
    for (members ^= mates; mates && wanted; mates &= mates - 1)
      for (Lanes hits = hits_of(sweeper, form, lowest_bit(mates), position, wanted); hits;) {
        int32_t other = theirs[lowest_bit(hits)];
        join(sweeper->sweep->parents, own, other);
        hits &= wanted &= ~lanes_equal(vi_load(theirs), other);
      }
  }
}

// Each pair is taken from its earlier block.
INLINE void link_to_later_blocks(Sweeper *sweeper, Form form) {
  Squad *squad = &sweeper->squad;
  const Survey *survey = squad->survey;
  const Tree *tree = survey->tree;
  int level = sweeper->sweep->level;
  int32_t own = squad_group(squad);
  size_t lane = (squad->position / tree->leaf_size >> 3 * (level - 1)) % FANOUT;
  squad_start(squad, form, level, own);
  walk_skip(&squad->walk, first_lanes(lane + (level > 1 || tree->leaf_size == BLOCK)));
  for (Node child; walk_next(&squad->walk, sweeper->walk_bound, &child);) {
    int32_t group = survey->child_groups[child_place(tree, child)];
    Lanes members = squad->members;
    if (own == NO_GROUP) // several groups take longer to look up than to measure
      members &= reaching(sweeper, form, child);
    if (group >= 0)
      members = apart_from(sweeper, members, group);
    if (members && own != NO_GROUP)
      members &= reaching(sweeper, form, child);
    if (!members)
      continue;
    if (child.level) {
      squad_enter(squad, form, child, own);
      continue;
    }
    size_t position = GREATER(first_position(tree, child), squad->position + BLOCK);
    for (size_t end = end_position(tree, child); position < end; position += BLOCK)
      link_to_block(sweeper, form, members, position);
  }
}

INLINE void add_weight(Sweeper *sweeper, double *totals, int member, double weight) {
  totals[member] += weight;
  sweeper->squad.members &= ~((Lanes)(totals[member] >= sweeper->sweep->enough) << member);
}

INLINE void weigh_block(Sweeper *sweeper, Form form, double *totals, Lanes members,
                        size_t position) {
  const Survey *survey = sweeper->squad.survey;
  for (; members; members &= members - 1) {
    int member = lowest_bit(members);
    Lanes hits = hits_of(sweeper, form, member, position, survey->shown[position / BLOCK]);
    add_weight(sweeper, totals, member,
               survey->values ? total_among(load_block_values(survey->values + position), hits)
                              : count_bits(hits));
  }
}

// Weighs a child without a look inside, if all of it is within the radius of all the members.
INLINE bool weighs_whole(Sweeper *sweeper, Form form, double *totals, Lanes members, Node child) {
  const Survey *survey = sweeper->squad.survey;
  size_t first = first_position(survey->tree, child), end = end_position(survey->tree, child);
  if (first <= sweeper->squad.position && sweeper->squad.position < end)
    return false; // their own block is weighed already
  if (members & ~at_most(sums_to_child(&sweeper->squad, form, child, true), sweeper->reach.sure))
    return false;
  double weight = survey->values ? survey->child_values[child_place(survey->tree, child)]
                                 : (double)(end - first);
  for (; members; members &= members - 1)
    add_weight(sweeper, totals, lowest_bit(members), weight);
  return true;
}

INLINE void weigh_around(Sweeper *sweeper, Form form) {
  Squad *squad = &sweeper->squad;
  const Tree *tree = squad->survey->tree;
  Lanes present = squad->members;
  bool takes_nodes = squad->survey->values || sweeper->sweep->enough > 2 * BLOCK;
  double totals[BLOCK] = {0};
  weigh_block(sweeper, form, totals, present, squad->position);
  if (squad->members)
    squad_start(squad, form, tree->height, NO_GROUP);
  for (Node child; squad->members && walk_next(&squad->walk, sweeper->walk_bound, &child);) {
    Lanes members = squad->members & reaching(sweeper, form, child);
    if (!members || (takes_nodes && weighs_whole(sweeper, form, totals, members, child)))
      continue;
    if (child.level) {
      squad_enter(squad, form, child, NO_GROUP);
      continue;
    }
    for (size_t at = first_position(tree, child); at < end_position(tree, child); at += BLOCK)
      if (at != squad->position)
        weigh_block(sweeper, form, totals, members & squad->members, at);
  }
  for (; present; present &= present - 1)
    sweeper->sweep->totals[tree->points.rows[squad->position + lowest_bit(present)]] =
        totals[lowest_bit(present)];
}

INLINE void find_borders(Sweeper *sweeper, Form form) {
  Squad *squad = &sweeper->squad;
  const Survey *survey = squad->survey;
  const Tree *tree = survey->tree;
  int32_t lowest[BLOCK];
  vi_store(lowest, vi_set(INT32_MAX));
  squad_start(squad, form, tree->height, NO_GROUP);
  for (Node child; walk_next(&squad->walk, sweeper->walk_bound, &child);) {
    vi group = vi_set(survey->child_groups[child_place(tree, child)]);
    Lanes members = squad->members & vi_lt(group, vi_load(lowest)) & reaching(sweeper, form, child);
    if (members && child.level)
      squad_enter(squad, form, child, NO_GROUP);
    for (; members && !child.level; members &= members - 1)
      for (size_t at = first_position(tree, child); at < end_position(tree, child); at += BLOCK) {
        int member = lowest_bit(members);
        Lanes hits = hits_of(sweeper, form, member, at, survey->shown[at / BLOCK]);
        vi so_far = vi_set(lowest[member]);
        lowest[member] =
            vi_least(vi_blend(hits, so_far, vi_min(so_far, vi_load(survey->groups + at))));
      }
  }
  for (Lanes found = vi_lt(vi_load(lowest), vi_set(INT32_MAX)); found; found &= found - 1)
    sweeper->sweep->labels[tree->points.rows[squad->position + lowest_bit(found)]] =
        lowest[lowest_bit(found)];
}

INLINE void sweep_until(Sweeper *sweeper, Form form, size_t *next, size_t stop) {
  Squad *squad = &sweeper->squad;
  const Sweep *sweep = sweeper->sweep;
  for (; *next < stop && !squad_is_tired(squad); ++*next) {
    Lanes shown = squad->survey->shown[*next];
    Lanes hidden = present_at(squad->survey->tree, *next * BLOCK) ^ shown;
    squad_form(squad, *next, sweep->errand == BORDER ? hidden : shown);
    if (!squad->members)
      continue;
    if (sweep->errand == WEIGH)
      weigh_around(sweeper, form);
    else if (sweep->errand == BORDER)
      find_borders(sweeper, form);
    else if (sweep->level)
      link_to_later_blocks(sweeper, form);
    else
      link_inside_block(sweeper, form);
  }
}

Status TARGETED(sweep_blocks)(const Survey *survey, const Sweep *sweep, size_t *next, size_t stop) {
  Sweeper sweeper;
  if (!squad_open(&sweeper.squad, survey))
    return OUT_OF_MEMORY;
  Margin *margin = &sweeper.squad.margin;
  *margin = margin_within(&survey->metric, margin, sweep->radius);
  sweeper.sweep = sweep;
  sweeper.reach = reach_of(&survey->metric, margin, sweep->radius);
  sweeper.walk_bound = bound_above(margin, sweeper.reach.bound);
  WITH_FORM(margin, survey->tree->points.dims, form, sweep_until(&sweeper, form, next, stop));
  squad_close(&sweeper.squad);
  return SUCCESS;
}
