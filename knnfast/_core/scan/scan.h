// The scan: every point against every query, a group of queries at a time.
#pragma once

#include "collect/request.h"

// Points are taken a stripe at a time: one vector holds a bit for each of them.
enum { STRIPE = 512, STRIPE_BLOCKS = STRIPE / BLOCK };

typedef struct {
  uint16_t block[STRIPE_BLOCKS];
} StripeLanes;

// The most queries that go through the data together.
enum { LARGEST_GROUP = 256 };

// A long call asks now and then whether it should stop, so that Ctrl-C is prompt.
typedef struct {
  bool (*interrupted)(void *context);
  void *context;
} Watch;

// One thread's share of a search: queries [start, stop), against one of several parts of the data.
typedef struct {
  Source queries;
  size_t start, stop;
  size_t part, parts;
  Watch watch;
  // Whether the data of a direct L2 or L1 scan may not be finite. Without a mask, every value is
  // part of a sum, so the scan is its check: it gives up with SUSPECT_DATA at a sum that is not
  // finite.
  bool unchecked;
} Share;
