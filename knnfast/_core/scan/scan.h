// The scan: queries go through the data a group at a time, in a chain of stages. Each stage is
// slower and finer than the one before, and takes the queries which that one declined.
//
//   screen.c    8-bit codes, sped up by zones.h and prefix.h where the data allows
//   products.c  products with a scale for each point: of bytes, and then of 16 bits
//   direct.c    the one distance, for every pair
#pragma once

#include "collect/request.h"
#include "scan/codes.h"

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
  const int32_t *slots; // NULL, or the query at each place in an order that suits the data
  size_t part, parts, threads;
  Watch watch;
  // Whether the data of a direct L2 or L1 scan may not be finite. Without a mask, every value is
  // part of a sum, so the scan is its check: it gives up with SUSPECT_DATA at a sum that is not
  // finite.
  bool unchecked;
} Share;

// `codes` may be NULL, and otherwise suits the request's metric. An interrupted scan
// returns SUCCESS, and leaves its answers unfinished.
KERNEL(Status, scan,
       (const Source *data, const Codes *codes, const Request *request, const Share *share));
