// Filling a tree whose rows are arranged: the points in blocks, then the boxes from the leaves up.
#include "collect/collector.h"
#include "tree/walk.h"

enum { ROWS_AHEAD = 2 * BLOCK }; // how far the prefetch runs before the copy

// Values of a constant `size` are copied as bytes, so one loop serves both dtypes.
INLINE void gather_points(const Tree *tree, const Points *source, size_t dims, size_t size,
                          size_t start, size_t stop) {
  const int32_t *rows = tree->points.rows;
  const char *from = source->values;
  char *to = (char *)tree->points.values;
  size_t last = tree->points.count - 1;
  for (size_t block = start; block < stop; block += BLOCK) {
    int32_t last_rows[BLOCK];
    const int32_t *these = rows + block, *later = these + ROWS_AHEAD;
    if (RARELY(block + ROWS_AHEAD + BLOCK > last)) {
      for (size_t lane = 0; lane < BLOCK; lane++)
        last_rows[lane] = rows[LESSER(block + lane, last)];
      these = later = last_rows;
    }
    for (size_t lane = 0; lane < BLOCK; lane++) {
      prefetch_bytes(from + (size_t)later[lane] * dims * size, dims * size);
      const char *point = from + (size_t)these[lane] * dims * size;
      for (size_t axis = 0; axis < dims; axis++)
        memcpy(to + (block * dims + axis * BLOCK + lane) * size, point + axis * size, size);
    }
  }
}

// Sets a child's box and lowest row from some lanes of a block, or adds those to them.
INLINE void enclose_points(const Tree *tree, size_t dims, size_t position, Lanes lanes, bool adding,
                           double *box, int32_t *lowest_row) {
  const vd above = vd_set(INFINITY), below = vd_set(-INFINITY);
  for (size_t axis = 0; axis < dims; axis++, box += 2 * FANOUT) {
    BlockValues values = load_axis(block_at(tree, dims, position), tree->points.dtype, axis);
    Lanes early = lanes & ALL_VD_LANES, late = lanes >> VD_LANES;
    double low = vd_least(
        vd_min(vd_blend(early, above, values.half[0]), vd_blend(late, above, values.half[1])));
    double high = vd_most(
        vd_max(vd_blend(early, below, values.half[0]), vd_blend(late, below, values.half[1])));
    box[0] = adding ? LESSER(box[0], low) : low;
    box[FANOUT] = adding ? GREATER(box[FANOUT], high) : high;
  }
  int32_t row = vi_least(vi_blend(lanes, vi_set(INT32_MAX), vi_load(tree->points.rows + position)));
  *lowest_row = adding ? LESSER(*lowest_row, row) : row;
}

// A leaf with no points gets a box and a row that no minimum or maximum will pick.
INLINE void enclose_leaf(const Tree *tree, size_t dims, Link leaf, const uint8_t *mask, double *box,
                         int32_t *lowest_row) {
  size_t first = target_of(leaf), count = count_in(leaf);
  if (is_whole_block(leaf) && !mask) {
    enclose_points(tree, dims, first, ALL_VI_LANES, false, box, lowest_row);
    return;
  }
  *lowest_row = INT32_MAX;
  for (size_t low = 0; low < 2 * dims * FANOUT; low += 2 * FANOUT) {
    box[low] = INFINITY;
    box[low + FANOUT] = -INFINITY;
  }
  const Request request = {.mask = mask};
  EACH_BLOCK(first, first + (count > tree->leaf_size ? 1 : count), position, lanes) {
    Lanes shown = unmasked(&request, vi_load(tree->points.rows + position), (Lanes)lanes);
    enclose_points(tree, dims, position, shown, true, box, lowest_row);
  }
}

INLINE void enclose_node(const Hierarchy *hierarchy, size_t dims, size_t node, double *box,
                         int32_t *lowest_row) {
  const double *children = boxes_in(hierarchy, dims, node);
  for (size_t low = 0; low < 2 * dims * FANOUT; low += 2 * FANOUT) {
    box[low] = vd_least(vd_load(children + low));
    box[low + FANOUT] = vd_most(vd_load(children + low + FANOUT));
  }
  *lowest_row = INT32_MAX;
  for (int child = 0; child < FANOUT; child++)
    *lowest_row = LESSER(*lowest_row, hierarchy->lowest_rows[node * FANOUT + child]);
}

// Drops the hidden rows that a leaf starts with. Returns false if it has no hidden row at all.
INLINE bool trim(const Tree *tree, const uint8_t *mask, Link *leaf) {
  size_t first = target_of(*leaf), end = first + count_in(*leaf), shown = 0;
  for (size_t position = first; position < end; position++)
    shown += mask[tree->points.rows[position]] != 0;
  if (shown == end - first)
    return false;
  while (shown && !mask[tree->points.rows[first]])
    first++;
  *leaf = shown ? link_to_leaf(first, end - first) : LEAF_LINK;
  return true;
}

INLINE void enclose_children(const Tree *tree, const Hierarchy *hierarchy, size_t dims,
                             const uint8_t *mask, size_t node) {
  for (size_t lane = 0; lane < FANOUT; lane++) {
    Link *link = hierarchy->links + node * FANOUT + lane;
    double *box = boxes_in(hierarchy, dims, node) + lane;
    int32_t *lowest_row = hierarchy->lowest_rows + node * FANOUT + lane;
    if (!is_leaf(*link)) {
      enclose_node(hierarchy, dims, target_of(*link), box, lowest_row);
      *link = *lowest_row == INT32_MAX ? LEAF_LINK : *link;
    } else if (!mask || trim(tree, mask, link)) {
      enclose_leaf(tree, dims, *link, mask, box, lowest_row);
    }
  }
}

void TARGETED(enclose_nodes)(const Tree *tree, const Hierarchy *hierarchy, const uint8_t *mask,
                             size_t start, size_t stop) {
  for (size_t node = start; node < stop; node++)
    enclose_children(tree, hierarchy, tree->points.dims, mask, node);
}

// The usual node, of eight whole blocks, whose boxes are quicker to find together.
INLINE void enclose_blocks(const Tree *tree, size_t dims, size_t node) {
  size_t start = node * FANOUT * BLOCK;
  double *boxes = boxes_of(tree, dims, 1, node);
  for (size_t axis = 0; axis < dims; axis++) {
    vd lows[FANOUT], highs[FANOUT];
    UNROLL
    for (size_t lane = 0; lane < FANOUT; lane++) {
      BlockValues values =
          load_axis(block_at(tree, dims, start + lane * BLOCK), tree->points.dtype, axis);
      lows[lane] = vd_min(values.half[0], values.half[1]);
      highs[lane] = vd_max(values.half[0], values.half[1]);
    }
    vd_store(boxes + 2 * axis * FANOUT, extremes_of_each(lows, false));
    vd_store(boxes + (2 * axis + 1) * FANOUT, extremes_of_each(highs, true));
  }
  for (size_t lane = 0; lane < FANOUT; lane++)
    lowest_rows_of(tree, 1, node)[lane] =
        vi_least(vi_load(tree->points.rows + start + lane * BLOCK));
}

INLINE void fill_node(const Tree *tree, const Points *source, const int32_t *numbers, size_t dims,
                      size_t node) {
  size_t size = tree->leaf_size, start = node * FANOUT * size;
  size_t stop = LESSER(start + FANOUT * size, tree->points.count);
  if (source->dtype == FLOAT64)
    gather_points(tree, source, dims, sizeof(double), start, stop);
  else if (source->dtype == FLOAT32)
    gather_points(tree, source, dims, sizeof(float), start, stop);
  else
    abort();
  int32_t *rows = (int32_t *)tree->points.rows;
  for (size_t position = start; numbers && position < stop; position++)
    rows[position] = numbers[rows[position]];
  for (size_t lane = 0, first = start; lane < FANOUT; lane++, first += size)
    tree->links[node * FANOUT + lane] =
        first < stop ? link_to_leaf(first, LESSER(size, stop - first)) : LEAF_LINK;
  const Hierarchy levels = levels_of(tree);
  if (size == BLOCK && stop - start == FANOUT * BLOCK)
    enclose_blocks(tree, dims, node);
  else
    TARGETED(enclose_nodes)(tree, &levels, NULL, node, node + 1);
}

void TARGETED(fill_leaves)(const Tree *tree, const Points *source, const int32_t *numbers,
                           size_t start, size_t stop) {
  for (size_t node = start; node < stop; node++)
    if (source->dims == 2)
      fill_node(tree, source, numbers, 2, node);
    else if (source->dims == 3)
      fill_node(tree, source, numbers, 3, node);
    else
      fill_node(tree, source, numbers, source->dims, node);
}

void TARGETED(fill_upper_levels)(const Tree *tree) {
  for (int level = 2; level <= tree->height; level++)
    for (size_t child = 0; child < tree->nodes_on[level] * FANOUT; child++)
      tree->links[tree->first_on[level] * FANOUT + child] =
          child < tree->nodes_on[level - 1] ? tree->first_on[level - 1] + child : LEAF_LINK;
  const Hierarchy levels = levels_of(tree);
  TARGETED(enclose_nodes)(tree, &levels, NULL, tree->nodes_on[1], levels.count);
}
