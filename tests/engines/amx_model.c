// Runs the AMX tile on a plain model of the matrix instructions, as Intel's manual defines them,
// beside the plain definition of the scores. It exits with 0 if they agree.
#include <assert.h>
#include <stdint.h>
#include <string.h>

static int32_t registers[8][16][16];
static int configured, products;

static void _tile_loadconfig(const void *memory) {
  const uint8_t *bytes = memory;
  assert(bytes[0] == 1);
  for (int i = 1; i < 64; i++)
    assert(bytes[i] == (i >= 16 && i < 32 && i % 2 == 0 ? 64 : i >= 48 && i < 56 ? 16 : 0));
  configured = 1;
}

static void _tile_release(void) { configured = 0; }

static void _tile_loadd(int to, const void *from, size_t stride) {
  assert(configured);
  for (int row = 0; row < 16; row++)
    memcpy(registers[to][row], (const char *)from + row * stride, 64);
}

static void _tile_stored(int from, void *to, size_t stride) {
  assert(configured);
  for (int row = 0; row < 16; row++)
    memcpy((char *)to + row * stride, registers[from][row], 64);
}

static int32_t add_products(int32_t sum, int32_t signed_bytes, int32_t unsigned_bytes) {
  for (int shift = 0; shift < 32; shift += 8)
    sum = (int32_t)((uint32_t)sum + (uint32_t)((int8_t)(signed_bytes >> shift) *
                                               (uint8_t)(unsigned_bytes >> shift)));
  return sum;
}

static void _tile_dpbsud(int sums, int a, int b) {
  assert(configured);
  products++;
  for (int m = 0; m < 16; m++)
    for (int k = 0; k < 16; k++)
      for (int n = 0; n < 16; n++)
        registers[sums][m][n] =
            add_products(registers[sums][m][n], registers[a][m][k], registers[b][k][n]) + FAULT;
}

#include "bytetile/code_tile.h"
extern const CodeTile tile_vnni; // which only x86 declares

#define __AMX_INT8__ 1
#include "bytetile/code_tile_amx.c"

static void plain_score(const TileWork *work) {
  memset(work->passed, 0, work->count * sizeof *work->passed);
  for (size_t query = 0; query < work->count; query++)
    for (size_t point = 0; point < work->blocks * BLOCK; point++) {
      size_t block = point / BLOCK, lane = point % BLOCK;
      int32_t score = work->biases[point];
      for (size_t word = 0; word < work->words; word++)
        score = add_products(score, work->queries[query * round_up(work->words, 16) + word],
                             work->codes[(block * work->words + word) * BLOCK + lane]);
      work->scores[query * STRIPE + point] = score;
      work->passed[query].block[block] |= (uint16_t)((score < work->limits[query]) << lane);
    }
}

const CodeTile tile_vnni = {"plain", plain_score, 8, 255, 127, NULL};

int main(void) { return !(amx_agrees() && products && !configured); }
