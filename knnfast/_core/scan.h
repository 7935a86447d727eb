// The scan: every point against every query, a group of queries at a time.
#pragma once

#include "request.h"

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
} Share;

// An interrupted scan returns SUCCESS, and leaves its answers unfinished.
KERNEL(Status, scan, (const Source *data, const Request *request, const Share *share));
