// Exact sums to rows that are not packed into blocks.
#pragma once

#include "metric/gather.h"
#include "metric/tile.h"

// The sums from one query to the first one or two halves of a block of rows.
INLINE BlockValues sums_to_rows(Form form, const Margin *margin, const double *query,
                                const Gathered *rows, int halves) {
  BlockValues sums = {{vd_set(0), vd_set(0)}}, axes[AXES_AT_ONCE];
  for (size_t first = 0; first < form.dims; first += AXES_AT_ONCE) {
    size_t count = LESSER(form.dims - first, AXES_AT_ONCE);
    for (int half = 0; half < halves; half++)
      gather_axes(&rows[half], first, first + count, (double *)&axes->half[half]);
    for (size_t i = 0; i < count; i++) {
      vd value = vd_set(query[first + i]);
      UNROLL
      for (int half = 0; half < halves; half++)
        sums.half[half] = add_terms(form, sums.half[half],
                                    point_term(form, margin, first + i, axes[i].half[half], value));
    }
  }
  return sums;
}
