// Fitting a hierarchy to uneven splits. They are made again from their marks, and on the way back
// up, the children that two parts leave are put in a node once there are too many for one.
#include "tree/split.h"

typedef struct {
  const Splitter *splitter;
  Hierarchy *fitted;
  size_t room;
} Fitter;

// Children that have no parent yet.
typedef struct {
  Link links[FANOUT];
  int count, height;
} Brood;

static void make_parent(const Fitter *fitter, Brood *brood) {
  size_t node = fitter->fitted->count++;
  for (int lane = 0; lane < FANOUT && node < fitter->room; lane++)
    fitter->fitted->links[node * FANOUT + lane] =
        lane < brood->count ? brood->links[lane] : LEAF_LINK;
  *brood = (Brood){{node}, 1, brood->height + 1};
}

// `marked` to `end` are the marked positions in the region.
static Brood fit_region(const Fitter *fitter, Region region, const intptr_t *marked,
                        const intptr_t *end) {
  const Splitter *splitter = fitter->splitter;
  bool is_run = marked < end && splitter->marks[region.start].run == region.depth + 1;
  if (is_run || region.first_leaf == region.last_leaf)
    return (Brood){{link_to_leaf(region.start, region.count)}, 1, 0};

  const intptr_t *middle = marked;
  while (middle < end && splitter->marks[*middle].split != region.depth + 1)
    middle++;
  Cut cut = {.even = middle == end};
  size_t position = cut.even ? middle_leaf(region) * splitter->leaf_size : (size_t)*middle;
  cut.low_count = position - region.start;
  for (middle = marked; middle < end && (size_t)*middle < position;)
    middle++;
  Region parts[2];
  parts_of(splitter, region, cut, parts);

  Brood first = fit_region(fitter, parts[0], marked, middle);
  Brood second = fit_region(fitter, parts[1], middle, end);
  while (first.count + second.count > FANOUT)
    make_parent(fitter, first.count >= second.count ? &first : &second);
  memcpy(first.links + first.count, second.links, (size_t)second.count * sizeof(Link));
  first.count += second.count;
  first.height = GREATER(first.height, second.height);
  return first;
}

bool TARGETED(fit_to_splits)(const Splitter *splitter, const intptr_t *marked, size_t count,
                             Hierarchy *fitted) {
  Fitter fitter = {splitter, fitted, fitted->count};
  fitted->count = 0;
  Brood brood = fit_region(&fitter, whole_region(splitter), marked, marked + count);
  make_parent(&fitter, &brood);
  fitted->height = brood.height;
  return fitted->count <= fitter.room;
}
