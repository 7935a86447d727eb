// How a kernel ended. The bindings turn each failure into an exception.
#pragma once

typedef enum { SUCCESS, OUT_OF_MEMORY, DISTANCE_OVERFLOW, INPUT_CHANGED, SUSPECT_DATA } Status;
