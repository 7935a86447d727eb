// Tables for instruction sets that have a shuffle but no compress.
#pragma once

// Entry `set` lists the numbers of the bits that are in `set`, a nibble each, lowest first.
#define LISTED_2(set, bit, rest) LISTED(set, bit, LISTED(set, (bit) + 1, rest))
#define LISTED(set, bit, rest) ((rest) << 4 * ((set) >> (bit) & 1) | ((set) >> (bit) & 1) * (bit))
#define LIST(set) LISTED_2(set, 0, LISTED_2(set, 2, LISTED_2(set, 4, LISTED_2(set, 6, 0u))))
#define LISTS_4(set) LIST(set), LIST(set + 1), LIST(set + 2), LIST(set + 3)
#define LISTS_16(set) LISTS_4(set), LISTS_4(set + 4), LISTS_4(set + 8), LISTS_4(set + 12)
#define LISTS_64(set) LISTS_16(set), LISTS_16(set + 16), LISTS_16(set + 32), LISTS_16(set + 48)
static const uint32_t CHOSEN_FIRST[256] = {LISTS_64(0), LISTS_64(64), LISTS_64(128), LISTS_64(192)};

// The 32-bit lanes that make up a set of 64-bit lanes.
static const uint8_t EACH_LANE_TWICE[16] = {0x00, 0x03, 0x0c, 0x0f, 0x30, 0x33, 0x3c, 0x3f,
                                            0xc0, 0xc3, 0xcc, 0xcf, 0xf0, 0xf3, 0xfc, 0xff};
