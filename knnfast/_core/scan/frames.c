// Fitting a frame to a sample of a cell. Any frame gives right answers; a good one is as narrow as
// it can be while it clamps few values.
#include <stdlib.h>

#include "scan/encode.h"

enum { SAMPLE = 256 };
// Values this many usual widths beyond the usual range are outliers, and are left to the clamp.
#define FENCE 4
// A rotation must narrow the frame by this factor to be worth its time.
#define WORTH_ROTATING 1.5

typedef struct {
  double low, high;
} Range;

typedef struct {
  const Codes *codes;
  size_t cell, dims, count;
  int32_t rows[SAMPLE];
  double *block;
  Extent *lanes;  // [axis]: the range in each lane
  Range *ranges;  // [axis]: of the sample, short of its outliers
  double *usuals; // [axis]: the middle of the range that every lane covers
  Range all;
  double widest, mean_square_width;
  bool whole; // whether the sample has only whole numbers
} Survey;

static void pick_rows(Survey *survey) {
  const Cell *cell = &survey->codes->cells[survey->cell];
  const int32_t *order = survey->codes->order;
  size_t size = cell->stop - cell->start;
  survey->count = LESSER(size, SAMPLE);
  size_t step = size / survey->count;
  // Each row is at a different offset in its stretch, lest the rows repeat with the step.
  for (size_t i = 0; i < survey->count; i++) {
    size_t position = cell->start + i * size / survey->count + ((i * 0x9e37 & 0xffff) * step >> 16);
    survey->rows[i] = order ? order[position] : (int32_t)position;
  }
}

static void measure_lanes(Survey *survey, bool rotated) {
  const vd integer_base = vd_set(0x1.8p52);
  vd fractions = vd_set(0);
  for (size_t axis = 0; axis < survey->dims; axis++)
    survey->lanes[axis] = (Extent){vd_set(INFINITY), vd_set(-INFINITY)};
  for (size_t start = 0; start < survey->count; start += BLOCK) {
    gather_block(&survey->codes->source, survey->rows, start, survey->count - start, survey->block);
    if (rotated)
      rotate_block(survey->codes, survey->cell, survey->block);
    for (size_t i = 0; i < survey->dims * BLOCK; i += VD_LANES) {
      vd values = vd_load(survey->block + i);
      Extent *lanes = &survey->lanes[i / BLOCK];
      *lanes = (Extent){vd_min(lanes->low, values), vd_max(lanes->high, values)};
      vd rounded = vd_sub(vd_add(values, integer_base), integer_base);
      fractions = vd_max(fractions, vd_abs(vd_sub(values, rounded)));
    }
  }
  survey->whole = vd_most(fractions) == 0;
}

INLINE double middle_of(Range range) { return range.low / 2 + range.high / 2; }

static void take_survey(Survey *survey, bool rotated) {
  measure_lanes(survey, rotated);
  double usual_width = 0;
  for (size_t axis = 0; axis < survey->dims; axis++) {
    Range usual = {vd_most(survey->lanes[axis].low), vd_least(survey->lanes[axis].high)};
    usual_width = GREATER(usual_width, usual.high - usual.low);
    survey->usuals[axis] = middle_of(usual);
  }
  double fence = usual_width > 0 ? (FENCE + 0.5) * usual_width : INFINITY;
  survey->widest = survey->mean_square_width = 0;
  survey->all = (Range){INFINITY, -INFINITY};
  for (size_t axis = 0; axis < survey->dims; axis++) {
    double low = vd_least(survey->lanes[axis].low), high = vd_most(survey->lanes[axis].high);
    Range range = {GREATER(low, survey->usuals[axis] - fence),
                   LESSER(high, survey->usuals[axis] + fence)};
    double width = range.high - range.low;
    survey->ranges[axis] = range;
    survey->all =
        (Range){LESSER(survey->all.low, range.low), GREATER(survey->all.high, range.high)};
    survey->widest = GREATER(survey->widest, width);
    survey->mean_square_width += width * width / (double)survey->dims;
  }
}

// Whole numbers that fit lose nothing.
INLINE bool is_lossless(const Survey *survey) {
  return survey->whole && survey->widest <= top_code(&survey->codes->whole);
}

static void set_frame(const Survey *survey, bool rotated) {
  const Codes *codes = survey->codes;
  double top = top_code(&codes->whole), *origin = codes->origins + survey->cell * survey->dims;
  // With few axes rounding matters less, and the sample has seen less of the tails.
  double gain = top / (survey->widest * (survey->dims < 64 ? 1 + 4 / (double)survey->dims : 1));
  bool lossless = !rotated && is_lossless(survey);
  // Small whole numbers are doubled, or the bit that a bias loses would blur their few distances.
  double whole_gain = 4 * survey->widest <= top ? 2 : 1;
  gain = lossless ? whole_gain : LESSER(GREATER(gain, 0x1p-900), 0x1p900);
  Range all = survey->all;
  double width = top / gain;
  bool from_zero = lossless && all.low >= 0 && all.high <= width;
  bool exact = from_zero && codes->cell_count == 1;
  for (size_t axis = 0; axis < survey->dims; axis++) {
    double low = middle_of(survey->ranges[axis]) - width / 2;
    // Axes often share their limits, as pixels do, even if the sample has not seen each reach them.
    if ((all.high - all.low) * (1 + 0x1p-20) >= width)
      low = GREATER(LESSER(low, all.high - width), all.low);
    low = from_zero ? 0 : low;
    // Zero is a common value, and gets a code of its own.
    origin[axis] = fabs(low * gain) < 0x1p52 ? floor(low * gain + 0.5) / gain : low;
  }
  codes->cells[survey->cell].gain = gain;
  codes->cells[survey->cell].rotated = rotated;
  codes->cells[survey->cell].exact = exact; // until a point shows otherwise
}

static void fit_frame(Survey *survey) {
  const Codes *codes = survey->codes;
  pick_rows(survey);
  take_survey(survey, false);
  memcpy(codes->centres + survey->cell * survey->dims, survey->usuals,
         survey->dims * sizeof(double));
  set_frame(survey, false);
  // A rotation can at best make every axis as wide as the mean.
  double worthwhile = survey->widest / WORTH_ROTATING;
  if (codes->whole.power != SQUARE || is_lossless(survey) || survey->dims < 16 ||
      !(sqrt(survey->mean_square_width) < worthwhile / 1.25))
    return;
  take_survey(survey, true);
  if (survey->widest < worthwhile)
    set_frame(survey, true);
}

bool TARGETED(fit_frames)(const Codes *codes, size_t start, size_t stop) {
  size_t dims = codes->source.points.dims;
  Survey survey = {.codes = codes, .dims = dims};
  Arena arena = {0};
  FILL_ARENA(arena, {
    survey.block = take(&arena, dims * BLOCK * sizeof(double));
    survey.lanes = take(&arena, dims * sizeof(Extent));
    survey.ranges = take(&arena, dims * sizeof(Range));
    survey.usuals = take(&arena, dims * sizeof(double));
  });
  if (!arena.memory)
    return false;
  for (survey.cell = start; survey.cell < stop; survey.cell++)
    fit_frame(&survey);
  free(arena.memory);
  return true;
}
