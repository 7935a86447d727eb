// Summing up the points under each node, from the leaves to the root.
#include "graph/squad.h"

static int32_t group_of_leaf(const Survey *survey, Node leaf) {
  int32_t group = NO_GROUP;
  size_t end = end_position(survey->tree, leaf);
  for (size_t position = first_position(survey->tree, leaf); position < end; position += BLOCK) {
    int32_t next = common_group(survey->groups + position, survey->shown[position / BLOCK]);
    group = group == NO_GROUP ? next : next == NO_GROUP || next == group ? group : MIXED_GROUPS;
  }
  return group;
}

static int32_t group_of_node(const Survey *survey, Node node) {
  const int32_t *groups = survey->child_groups + child_place(survey->tree, child_of(node, 0));
  Lanes showing = children_of(survey->tree, node) & ~lanes_equal(vi_load(groups), NO_GROUP);
  return common_group(groups, showing);
}

void TARGETED(survey_groups)(const Survey *survey) {
  const Tree *tree = survey->tree;
  for (Node node = {0, 0}; node.level < tree->height; node.level++)
    for (node.number = 0; node.number < tree->nodes_on[node.level]; node.number++)
      survey->child_groups[child_place(tree, node)] =
          node.level ? group_of_node(survey, node) : group_of_leaf(survey, node);
}

static double folded(double so_far, const double *values, Lanes chosen, bool least) {
  BlockValues some = load_block_values(values);
  return least ? fmin(so_far, least_among(some, chosen)) : so_far + total_among(some, chosen);
}

void TARGETED(survey_values)(const Survey *survey, bool least) {
  const Tree *tree = survey->tree;
  for (Node node = {0, 0}; node.level < tree->height; node.level++)
    for (node.number = 0; node.number < tree->nodes_on[node.level]; node.number++) {
      double value = least ? INFINITY : 0;
      if (node.level)
        value = folded(value, survey->child_values + child_place(tree, child_of(node, 0)),
                       children_of(tree, node), least);
      else
        for (size_t at = first_position(tree, node); at < end_position(tree, node); at += BLOCK)
          value = folded(value, survey->values + at, present_at(tree, at), least);
      survey->child_values[child_place(tree, node)] = value;
    }
}
