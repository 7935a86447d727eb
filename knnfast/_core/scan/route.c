// The stage of 8-bit codes: which cells each query visits.
#include "scan/screen.h"

// Writes the distance from each query to each cell's centre, as [cell][query], and the nearest
// cell. A distance too large to trust is written as less.
INLINE void locate_queries(Power power, Group *group, const Codes *codes, double *to_centres,
                           int32_t *homes) {
  size_t dims = group->data->points.dims, stride = round_up(group->count, BLOCK);
  Source placed = placed_queries(group);
  for (size_t first = 0; first < group->count; first += BLOCK) {
    gather_block(&placed, NULL, first, group->count - first, group->blocks);
    vd least[2] = {vd_set(INFINITY), vd_set(INFINITY)};
    vi home = vi_set(0);
    for (size_t cell = 0; cell < codes->cell_count; cell++) {
      BlockValues sums;
      measure_block((Form){power, dims, false}, NULL, group->blocks, FLOAT64,
                    codes->centres + cell * dims, 1, &sums);
      Lanes nearer = 0;
      UNROLL
      for (int half = 0; half < 2; half++) {
        vd sum = vd_min(sums.half[half], vd_set(LARGEST_TRUSTED_SUM));
        nearer |= vd_le(sum, least[half]) << half * VD_LANES;
        least[half] = vd_min(least[half], sum);
        vd_store(to_centres + cell * stride + first + half * VD_LANES,
                 power == SQUARE ? vd_sqrt(sum) : sum);
      }
      home = vi_blend(nearer, home, vi_set((int32_t)cell));
    }
    vi_store(homes + first, home);
  }
}

// Screens a cell for its members, and notes the radius that each is left with.
static void visit(Screener *screener, size_t cell, const int32_t *members, size_t count,
                  double *radii) {
  if (count)
    screen_cell(screener, cell, members, count);
  for (size_t i = 0; i < count; i++) {
    double bound = screener->group->collectors[members[i]].bound;
    bool is_done = bound < 0 || screener->group->declined[members[i]];
    radii[members[i]] = is_done ? -INFINITY : norm_of_sum(screener->codes->whole.power, bound);
  }
}

// Each query starts in its *home*, the nearest cell. It then skips every cell whose centre is
// farther than its radius and the cell's reach together, since by the triangle inequality all its
// points are.
static void screen_cells(Screener *screener, double *to_centres) {
  Group *group = screener->group;
  const Codes *codes = screener->codes;
  size_t cells = codes->cell_count, stride = round_up(group->count, BLOCK);
  int32_t members[LARGEST_GROUP + 1], homes[LARGEST_GROUP] = {0};
  double radii[LARGEST_GROUP];
  if (cells > 1 && codes->whole.power == SQUARE)
    locate_queries(SQUARE, group, codes, to_centres, homes);
  else if (cells > 1)
    locate_queries(ABSOLUTE, group, codes, to_centres, homes);

  for (size_t cell = 0; cell < cells && !group->interrupted; cell++) {
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++) {
      members[count] = (int32_t)i;
      count += (size_t)homes[i] == cell;
    }
    visit(screener, cell, members, count, radii);
  }
  for (size_t cell = 0; cells > 1 && cell < cells && !group->interrupted; cell++) {
    double reach = bound_above(&group->collectors->margin, codes->cells[cell].reach);
    reach = norm_of_sum(codes->whole.power, reach);
    size_t count = 0;
    for (size_t i = 0; i < group->count; i++) {
      bool near = to_centres[cell * stride + i] <= (radii[i] + reach) * RADIUS_SLACK;
      members[count] = (int32_t)i;
      count += near & ((size_t)homes[i] != cell);
    }
    visit(screener, cell, members, count, radii);
  }
}

bool screen_by_codes(Group *group) {
  Screener screener;
  double *to_centres;
  Arena arena = {0};
  FILL_ARENA(arena, {
    size_t distances = group->codes->cell_count * round_up(group->count, BLOCK);
    to_centres = take(&arena, distances * sizeof(double));
    take_screener(&screener, group, &arena);
  });
  if (!arena.memory)
    return false;
  screen_cells(&screener, to_centres);
  free(arena.memory);
  return true;
}
