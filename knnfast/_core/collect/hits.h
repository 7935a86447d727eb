// Hits on their way to a table. A query's place there is not known until the counts of all the
// queries before it are, so a search keeps its hits in chunks, which are written out later.
#pragma once

#include "platform/compiler.h"
#include "platform/status.h"

// How the hits of a query are sorted. ROWS_ALONE is by row, with no distances.
#define EVERY_ORDER(X) X(BY_DISTANCE) X(BY_ROW) X(ROWS_ALONE)
typedef enum { EVERY_ORDER(AS_ENUMERATOR) } Order;
#define ORDER_NAMES EVERY_ORDER(AS_WORD)

typedef struct {
  intptr_t *cursors; // by slot: where its next hit goes
  size_t capacity;
  intptr_t *indices;
  double *distances; // NULL for ROWS_ALONE
  bool as_pairs;     // whether each index is written as (slot, row)
} HitTable;

// Writes some hits at the slot's cursor. Returns false if they pass the end of the table, as they
// may if another thread has changed the queries since they were counted.
INLINE bool write_to_table(const HitTable *table, size_t slot, const int32_t *rows,
                           const double *distances, size_t count) {
  size_t start = (size_t)table->cursors[slot];
  if (RARELY(count > table->capacity - start))
    return false;
  table->cursors[slot] += (intptr_t)count;
  intptr_t *indices = table->indices + (start << table->as_pairs);
  if (table->as_pairs)
    for (size_t i = 0; i < count; i++) {
      indices[2 * i] = (intptr_t)slot;
      indices[2 * i + 1] = rows[i];
    }
  else
    for (size_t i = 0; i < count; i++)
      indices[i] = rows[i];
  if (distances)
    memcpy(table->distances + start, distances, count * sizeof *distances);
  return true;
}

// The plainest chunk: for each query with hits, a header, any distances, and the rows.
typedef struct {
  Order order;
  char *bytes;
  size_t size, capacity;
  size_t most_allowed; // hits of one query. A search gives up past this, and sets `overfull`
  bool overfull;
} HitList;

typedef struct {
  size_t slot, count;
} ListHeader;

INLINE size_t distance_bytes(const HitList *list, size_t count) {
  return list->order == ROWS_ALONE ? 0 : count * sizeof(double);
}

INLINE size_t listed_bytes(const HitList *list, size_t count) {
  return sizeof(ListHeader) + distance_bytes(list, count) + round_up(count, 2) * sizeof(int32_t);
}

INLINE Status append_to_list(HitList *list, size_t slot, const int32_t *rows,
                             const double *distances, size_t count) {
  size_t size = list->size + listed_bytes(list, count);
  if (size > list->capacity) {
    char *bytes = realloc(list->bytes, size + list->size);
    if (!bytes)
      return OUT_OF_MEMORY;
    list->bytes = bytes;
    list->capacity = size + list->size;
  }
  ListHeader *header = (ListHeader *)(list->bytes + list->size);
  *header = (ListHeader){slot, count};
  memcpy(header + 1, distances, distance_bytes(list, count));
  memcpy((char *)(header + 1) + distance_bytes(list, count), rows, count * sizeof *rows);
  list->size = size;
  return SUCCESS;
}

INLINE Status write_list(const HitList *list, const HitTable *table) {
  for (size_t offset = 0; offset < list->size;) {
    const ListHeader *header = (const ListHeader *)(list->bytes + offset);
    const double *distances = list->order == ROWS_ALONE ? NULL : (const double *)(header + 1);
    const char *rows = (const char *)(header + 1) + distance_bytes(list, header->count);
    if (!write_to_table(table, header->slot, (const int32_t *)rows, distances, header->count))
      return INPUT_CHANGED;
    offset += listed_bytes(list, header->count);
  }
  return SUCCESS;
}
