// Searching for the few nearest rows to a *wave* of queries, breadth first.
#pragma once

#include "collect/collector.h"
#include "tree/walk.h"

enum { WAVE = 32 }; // queries at most

typedef struct Wave Wave;

#define wave_open TARGETED(wave_open)
#define wave_close TARGETED(wave_close)
#define search_wave TARGETED(search_wave)

// NULL if waves cannot serve the collector's request, or if memory is short.
Wave *wave_open(const Tree *tree, const Batch *batch, Collector *collector);
void wave_close(Wave *wave);

// Answers `count` queries from `place` on, and adds the blocks that it measured to `work`. Returns
// a bit for each query that it left for a lone search.
uint32_t search_wave(Wave *wave, size_t place, size_t count, size_t *work);
