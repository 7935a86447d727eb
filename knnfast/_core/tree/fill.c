// Filling a tree whose rows are arranged: the points in blocks, then the boxes from the leaves up.
#include "metric/tile.h"
#include "tree/tree.h"

enum { ROWS_AHEAD = 2 * BLOCK }; // how far the prefetch runs before the copy

// Lanes for absent children hold boxes and rows that no minimum or maximum will pick.
static void clear_node(const Tree *tree, int level, size_t node) {
  double *boxes = boxes_of(tree, tree->points.dims, level, node);
  for (size_t axis = 0; axis < tree->points.dims; axis++) {
    vd_store(boxes + 2 * axis * FANOUT, vd_set(INFINITY));
    vd_store(boxes + (2 * axis + 1) * FANOUT, vd_set(-INFINITY));
  }
  for (int child = 0; child < FANOUT; child++)
    lowest_rows_of(tree, level, node)[child] = INT32_MAX;
}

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

INLINE void enclose_leaf(const Tree *tree, size_t dims, size_t leaf) {
  size_t start = leaf * tree->leaf_size, stop = LESSER(start + tree->leaf_size, tree->points.count);
  double *box = boxes_of(tree, dims, 1, leaf / FANOUT) + leaf % FANOUT;
  for (size_t axis = 0; axis < dims; axis++) {
    vd low = vd_set(INFINITY), high = vd_set(-INFINITY);
    for (size_t position = start; position < stop; position += BLOCK) {
      BlockValues values = load_axis(block_at(tree, dims, position), tree->points.dtype, axis);
      low = vd_min(low, vd_min(values.half[0], values.half[1]));
      high = vd_max(high, vd_max(values.half[0], values.half[1]));
    }
    box[2 * axis * FANOUT] = vd_least(low);
    box[(2 * axis + 1) * FANOUT] = vd_most(high);
  }
  // Splits keep rows in order, so a leaf's first row is its lowest.
  lowest_rows_of(tree, 1, leaf / FANOUT)[leaf % FANOUT] = tree->points.rows[start];
}

INLINE void fill_node(const Tree *tree, const Points *source, size_t dims, size_t node) {
  size_t first_leaf = node * FANOUT, end_leaf = LESSER(first_leaf + FANOUT, tree->nodes_on[0]);
  size_t start = first_leaf * tree->leaf_size;
  size_t stop = LESSER(end_leaf * tree->leaf_size, tree->points.count);
  if (source->dtype == FLOAT64)
    gather_points(tree, source, dims, sizeof(double), start, stop);
  else if (source->dtype == FLOAT32)
    gather_points(tree, source, dims, sizeof(float), start, stop);
  else
    abort();
  if (end_leaf < first_leaf + FANOUT)
    clear_node(tree, 1, node);
  for (size_t leaf = first_leaf; leaf < end_leaf; leaf++)
    enclose_leaf(tree, dims, leaf);
}

void TARGETED(fill_leaves)(const Tree *tree, const Points *source, size_t start, size_t stop) {
  for (size_t node = start; node < stop; node++)
    if (source->dims == 2)
      fill_node(tree, source, 2, node);
    else if (source->dims == 3)
      fill_node(tree, source, 3, node);
    else
      fill_node(tree, source, source->dims, node);
}

static void enclose_node(const Tree *tree, int level, size_t node) {
  size_t dims = tree->points.dims;
  const double *children = boxes_of(tree, dims, level, node);
  double *box = boxes_of(tree, dims, level + 1, node / FANOUT) + node % FANOUT;
  for (size_t low = 0; low < 2 * dims * FANOUT; low += 2 * FANOUT) {
    box[low] = vd_least(vd_load(children + low));
    box[low + FANOUT] = vd_most(vd_load(children + low + FANOUT));
  }
  int32_t lowest = INT32_MAX;
  for (int child = 0; child < FANOUT; child++)
    lowest = LESSER(lowest, lowest_rows_of(tree, level, node)[child]);
  lowest_rows_of(tree, level + 1, node / FANOUT)[node % FANOUT] = lowest;
}

void TARGETED(fill_upper_levels)(const Tree *tree) {
  for (int level = 1; level < tree->height; level++) {
    clear_node(tree, level + 1, tree->nodes_on[level + 1] - 1);
    for (size_t node = 0; node < tree->nodes_on[level]; node++)
      enclose_node(tree, level, node);
  }
}
