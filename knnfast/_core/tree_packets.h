// Searching for eight neighbouring queries at once, one to a lane. It serves small k.
#pragma once

#include "collector.h"
#include "walk.h"

enum { PACKET = VD_LANES };

// Blocks times axes that a call measures before it returns: some tens of milliseconds at most.
#define WORK_BUDGET ((size_t)1 << 22)

typedef struct Packet Packet;

// Where the queries of a batch are, and where their answers go.
INLINE size_t position_in(const Batch *batch, size_t place) {
  return batch->order ? (size_t)batch->order[place] : place;
}

INLINE size_t slot_of(const Batch *batch, size_t position) {
  return batch->first_slot + (size_t)row_at(&batch->queries, position);
}

#define packet_open TARGETED(packet_open)
#define packet_close TARGETED(packet_close)
#define search_packet TARGETED(search_packet)

// NULL if packets cannot serve the collector's request, or if memory is short.
Packet *packet_open(const Tree *tree, Collector *collector, const Batch *batch);
void packet_close(Packet *packet);

// Answers the eight queries from `place` on, and adds the blocks it measured to `work`. Returns the
// lanes that it left for a lone search.
Lanes search_packet(Packet *packet, size_t place, size_t *work);
