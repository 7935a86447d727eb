// A query walks the tree nearest child first, so its total soon comes close to the whole. The
// heights of a node's points lie between those at the near and the far end of its box. It is taken
// whole, at the middle of the two, if that error fits its share of what the tolerance has left.
// With no tolerance, that share is of one rounding of the total.
//
// Each query is summed alone, in an order that depends on nothing but the query and the tree.
#include "density/heights.h"
#include "tree/walk.h"

#define ROUNDING 0x1p-53
enum { MOST_WAITING = FANOUT * BLOCK };

INLINE double *weights_of_children(const Tree *tree, const Weights *weights, Node node) {
  return weights->of_nodes + (tree->first_on[node.level] + node.number) * FANOUT;
}

static double weigh(const Tree *tree, const double *by_row, const Weights *weights, Node node) {
  double total = 0;
  if (!node.level)
    for (size_t at = first_position(tree, node); at < end_position(tree, node); at++)
      total += weights->of_points[at] = by_row[tree->points.rows[at]];
  for (Lanes rest = node.level ? children_of(tree, node) : 0; rest; rest &= rest - 1)
    total += weights_of_children(tree, weights, node)[lowest_bit(rest)] =
        weigh(tree, by_row, weights, child_of(node, lowest_bit(rest)));
  return total;
}

Status TARGETED(weigh_tree)(const Tree *tree, const double *by_row, Weights *weights) {
  size_t positions = tree->nodes_on[0] * tree->leaf_size;
  size_t children = (tree->first_on[tree->height] + 1) * FANOUT;
  if (!(weights->of_points = calloc(positions + children, sizeof(double))))
    return OUT_OF_MEMORY;
  weights->of_nodes = weights->of_points + positions;
  weights->total = weigh(tree, by_row, weights, (Node){tree->height, 0});
  return SUCCESS;
}

// Heights that decay would underflow in the tails, so they are counted from the least depth so far,
// the *floor*. The total, its error and the absolute tolerance are all in units of the height
// there.
typedef struct {
  const Tree *tree;
  const Weights *weights;
  const Density *density;
  Margin margin;
  double *query;
  double floor, total, error, absolute;
  double unvisited; // weight
  size_t work;

  size_t waiting; // points that are measured, but not yet added
  double sums[MOST_WAITING], waiting_weights[MOST_WAITING];
} Summer;

INLINE double sum_of_lanes(vd values) {
  for (int flip = VD_LANES / 2; flip; flip /= 2)
    values = vd_add(values, vd_swap(values, flip));
  return vd_least(values);
}

static void lower_floor(Summer *summer, double floor) {
  double scale = vd_least(decay(vd_set(summer->floor - floor)));
  summer->total *= scale;
  summer->error *= scale;
  summer->floor = floor;
  double absolute = summer->density->absolute;
  summer->absolute = absolute > 0 ? exp(log(absolute) + floor) : 0;
}

INLINE void add_waiting_as(Summer *summer, Shape shape) {
  const Density density = *summer->density;
  size_t count = summer->waiting;
  vd least = vd_set(INFINITY), total = vd_set(0);
  for (size_t i = 0; i < count; i += VD_LANES) {
    vd depths = depths_of(&density, shape, vd_load(summer->sums + i));
    vd_store(summer->sums + i, depths);
    least = vd_min(least, depths);
  }
  if (decays(shape) && vd_least(least) < summer->floor)
    lower_floor(summer, vd_least(least));
  vd floor = vd_set(summer->floor);
  for (size_t i = 0; i < count; i += VD_LANES) {
    vd heights = heights_at(shape, vd_sub(vd_load(summer->sums + i), floor));
    total = vd_add(total, vd_mul(heights, vd_load(summer->waiting_weights + i)));
  }
  summer->total += sum_of_lanes(total);
}

static void add_waiting(Summer *summer) {
  if (summer->density->shape == GAUSSIAN) // a constant spares the usual shape its branches
    add_waiting_as(summer, GAUSSIAN);
  else
    add_waiting_as(summer, summer->density->shape);
  summer->work += summer->waiting / BLOCK;
  summer->waiting = 0;
}

INLINE void add_leaves(Summer *summer, Form form, Node node, Lanes leaves) {
  const Tree *tree = summer->tree;
  for (; leaves; leaves &= leaves - 1) {
    Node leaf = child_of(node, lowest_bit(leaves));
    size_t end = end_position(tree, leaf);
    for (size_t position = first_position(tree, leaf); position < end; position += BLOCK) {
      if (summer->waiting == MOST_WAITING)
        add_waiting(summer);
      BlockValues sums; // a lane with no point repeats one that there is, at a weight of 0
      measure_block(form, &summer->margin, block_at(tree, form.dims, position), tree->points.dtype,
                    summer->query, 1, &sums);
      memcpy(summer->sums + summer->waiting, &sums, sizeof sums);
      memcpy(summer->waiting_weights + summer->waiting, summer->weights->of_points + position,
             sizeof sums);
      summer->waiting += BLOCK;
    }
  }
  add_waiting(summer);
}

INLINE double weight_in(vd weights, Lanes chosen) {
  return sum_of_lanes(vd_blend(chosen, vd_set(0), weights));
}

// Takes whole those of the children whose error can be afforded, and returns the others.
INLINE Lanes take_whole(Summer *summer, Extent depths, vd weights, Lanes children) {
  Shape shape = summer->density->shape;
  vd floor = vd_set(summer->floor), half = vd_set(0.5);
  vd tallest = heights_at(shape, vd_max(vd_sub(depths.low, floor), vd_set(0)));
  vd shortest = heights_at(shape, vd_max(vd_sub(depths.high, floor), vd_set(0)));
  vd errors = vd_mul(vd_sub(tallest, shortest), half);

  double relative = GREATER(summer->density->relative, ROUNDING);
  double left = summer->absolute + relative * (summer->total - summer->error) - summer->error;
  double unvisited = GREATER(summer->unvisited, weight_in(weights, children)); // it has roundings
  Lanes whole = children & vd_le(floor, depths.low);
  whole &= vd_le(errors, vd_set(GREATER(left, 0) / unvisited));
  if (whole) {
    summer->total += weight_in(vd_mul(weights, vd_add(shortest, errors)), whole);
    summer->error += weight_in(vd_mul(weights, errors), whole);
    summer->unvisited -= weight_in(weights, whole);
  }
  return children ^ whole;
}

static void visit(Summer *summer, Node node) {
  const Tree *tree = summer->tree;
  const Density *density = summer->density;
  Box query = {summer->query, summer->query};
  Extent sums;
  WITH_FORM(&summer->margin, tree->points.dims, form,
            sums = sums_to_children(tree, form, &summer->margin, node, query, LEAST_AND_GREATEST));
  Extent depths = {depths_of(density, density->shape, sums.low),
                   depths_of(density, density->shape, sums.high)};
  vd weights = vd_load(weights_of_children(tree, summer->weights, node));
  vd keys = keys_of(sums.low, lane_numbers(), FANOUT - 1);
  summer->work++;

  Lanes left = children_of(tree, node);
  while (left && (left = take_whole(summer, depths, weights, left))) {
    size_t nearest = bits_of(vd_least(vd_blend(left, vd_set(INFINITY), keys))) % FANOUT;
    if (node.level > 1) {
      visit(summer, child_of(node, nearest));
      left ^= 1u << nearest;
      continue;
    }
    // Once there is a total to judge by, the leaves go together.
    Lanes leaves = summer->total > 0 ? left : 1u << nearest;
    WITH_FORM(&summer->margin, tree->points.dims, form, add_leaves(summer, form, node, leaves));
    summer->unvisited -= weight_in(weights, leaves);
    left ^= leaves;
  }
}

static double logarithm_of_total(Summer *summer) {
  bool decaying = decays(summer->density->shape);
  summer->floor = decaying ? INFINITY : 0;
  summer->absolute = decaying ? 0 : summer->density->absolute;
  summer->total = summer->error = 0;
  summer->unvisited = summer->weights->total;
  visit(summer, (Node){summer->tree->height, 0});
  return summer->floor < INFINITY ? log(summer->total) - summer->floor : NAN;
}

Status TARGETED(sum_heights)(const Tree *tree, const Weights *weights, const Density *density,
                             const Batch *batch, size_t *next, size_t stop) {
  size_t dims = tree->points.dims;
  Summer summer = {.tree = tree, .weights = weights, .density = density};
  summer.margin = margin_for(&density->metric, dims);
  if (!(summer.query = malloc(dims * sizeof(double))))
    return OUT_OF_MEMORY;
  Status status = SUCCESS;
  for (; *next < stop && status == SUCCESS && summer.work < WORK_BUDGET / dims + 1; ++*next) {
    size_t position = position_in(batch, *next);
    read_point(&batch->queries, position, summer.query);
    if (are_finite(summer.query, dims))
      density->logarithms[slot_of(batch, position)] = logarithm_of_total(&summer);
    else
      status = INPUT_CHANGED;
  }
  free(summer.query);
  return status;
}
