// Taking a party through the zones that it cannot skip, by the bound of zones.h. It goes in three
// rounds, so that its limits are nearly final before it decides on most zones.
#include "scan/screen.h"
#include "scan/zones.h"

enum { STEPS_A_CODE = 4 }; // gaps are whole numbers of steps
typedef enum { HOME, NEARBY, REST } Round;

INLINE size_t padded_zones(const Zones *zones) { return round_up(zones->count, CELL_STEP); }

INLINE int32_t *gaps_of(const Screener *screener, size_t member) {
  return screener->walk.gaps + member * padded_zones(screener->codes->zones);
}

ZoneWalk take_zone_walk(const Codes *codes, size_t members, Arena *arena) {
  size_t zones = padded_zones(codes->zones);
  ZoneWalk walk;
  walk.gaps = take(arena, (members * zones + VI_LANES) * sizeof *walk.gaps);
  walk.visitors = take(arena, zones * members);
  walk.counts = take(arena, zones * sizeof *walk.counts);
  walk.home_query = take_queries(&codes->tiled, 1, arena);
  walk.scratch = take(arena, (zones + VI_LANES) * sizeof *walk.scratch);
  walk.scales = take(arena, zones * sizeof *walk.scales);
  return walk;
}

// Writes the scores of the centres for some queries, as [query][padded zone].
static void score_centres(Screener *screener, const int32_t *queries, size_t count, int32_t *to) {
  const Zones *zones = screener->codes->zones;
  const CodeTile *tile = zones->centres.tile;
  size_t padded = padded_zones(zones);
  TileWork work = screener->work;
  work.limits = screener->limits; // any will do
  for (size_t at = 0; at < padded; at += STRIPE) {
    size_t size = LESSER(padded - at, STRIPE);
    aim_at_stripe(&work, &zones->centres, at, size);
    for (size_t first = 0; first < count; first += work.count) {
      work.count = LESSER(count - first, tile->queries);
      work.queries = queries + first * query_stride(work.words);
      tile->score(&work);
      for (size_t i = 0; i < work.count; i++)
        memcpy(to + (first + i) * padded + at, work.scores + i * STRIPE, size * sizeof *to);
    }
  }
}

// The first of the least, which is never in the padding.
static size_t nearest_centre(const int32_t *scores, size_t padded) {
  vi least = vi_set(INT32_MAX);
  for (size_t at = 0; at < padded; at += VI_LANES)
    least = vi_min(least, vi_load(scores + at));
  least = vi_set(vi_least(least));
  for (size_t at = 0;; at += VI_LANES) {
    Lanes lanes = vi_le(vi_load(scores + at), least);
    if (lanes)
      return at + lowest_bit(lanes);
  }
}

// Sets the scales to STEPS_A_CODE / D, or less.
static void move_home(Screener *screener, size_t home) {
  const Zones *zones = screener->codes->zones;
  const ZoneWalk *walk = &screener->walk;
  int32_t offset = query_from_codes(&zones->centres, home, walk->home_query);
  score_centres(screener, walk->home_query, 1, walk->scratch);
  for (size_t zone = 0, end = padded_zones(zones); zone < end; zone++) {
    int32_t sum = (int32_t)(2 * (uint32_t)walk->scratch[zone] + (uint32_t)offset + 1);
    walk->scales[zone] = STEPS_A_CODE / sqrtf((float)GREATER(sum, 1));
  }
}

// Turns the scores of the centres into gaps. -g(Q) is at least the difference of the scores, less 1
// for the bits that the biases lost. No gap is beyond 2^18 steps, so float32 adds less than one.
static void find_gaps(Screener *screener, Party party) {
  const Zones *zones = screener->codes->zones;
  size_t count = zones->count, padded = padded_zones(zones), last_home = count;
  size_t stride = query_stride(zones->centres.words);
  for (size_t first = 0, end = 1; first < party.count; first = end++) {
    while (end < party.count && party.members[end] == party.members[end - 1] + 1)
      end++;
    size_t member = party.members[first];
    score_centres(screener, screener->tiled_queries + member * stride, end - first,
                  gaps_of(screener, member));
  }
  for (size_t i = 0; i < party.count; i++) {
    int32_t *restrict gaps = gaps_of(screener, party.members[i]);
    size_t home = nearest_centre(gaps, padded);
    if (home != last_home)
      move_home(screener, last_home = home);
    const int32_t *walls = zones->walls + home * count, at_home = gaps[home];
    const float *scales = screener->walk.scales;
    for (size_t zone = 0; zone < count; zone++)
      gaps[zone] = (int32_t)((float)(walls[zone] + (gaps[zone] - at_home - 1)) * scales[zone]);
    for (size_t zone = count; zone < padded; zone++)
      gaps[zone] = INT32_MAX;
    gaps[home] = INT32_MIN;
  }
}

// No code passes the tile in a zone whose gap is this or more.
static int32_t gap_to_skip(const Screener *screener, size_t member) {
  if (screener->limits[member] == INT32_MIN)
    return INT32_MIN;
  double radius = radius_of_limit(screener->sieves[member].tiled_offset, screener->limits[member]);
  return (int32_t)LESSER(radius * STEPS_A_CODE + 2, INT32_MAX);
}

// A member visits in a round the zones that are left and whose gaps are below this.
static int32_t end_of_round(Screener *screener, size_t member, Round round) {
  const Codes *codes = screener->codes;
  if (round == HOME)
    return INT32_MIN + 1;
  int32_t end = gap_to_skip(screener, member);
  if (round == REST || screener->group->request->goal != NEAREST)
    return end;
  if (end < INT32_MAX)
    return end / 8;
  // Enough zones to hold the neighbours several times over.
  size_t count = codes->zones->count, wanted = screener->sieves[member].collector->wanted;
  size_t rank = LESSER(4 + 4 * wanted * count / codes->source.points.count, count - 1);
  return select_word(gaps_of(screener, member), count, rank, screener->walk.scratch);
}

static void enlist(Screener *screener, size_t member, int32_t from, int32_t end) {
  const ZoneWalk *walk = &screener->walk;
  const int32_t *gaps = gaps_of(screener, member);
  size_t count = 0, room = screener->group->count;
  for (size_t at = 0, padded = padded_zones(screener->codes->zones); at < padded; at += VI_LANES) {
    vi some = vi_load(gaps + at);
    Lanes lanes = vi_lt(some, vi_set(end)) & ~vi_lt(some, vi_set(from));
    vi_store_chosen(walk->scratch + count, vi_count_from((int32_t)at), lanes);
    count += count_bits(lanes);
  }
  for (size_t i = 0; i < count; i++) {
    size_t zone = (size_t)walk->scratch[i];
    walk->visitors[zone * room + walk->counts[zone]++] = (uint8_t)member;
  }
}

void walk_zones(Screener *screener, Party party) {
  Group *group = screener->group;
  const Zones *zones = screener->codes->zones;
  const ZoneWalk *walk = &screener->walk;
  int32_t reached[LARGEST_GROUP];
  find_gaps(screener, party);
  for (Round round = HOME; round <= REST; round++) {
    update_limits(screener, party);
    memset(walk->counts, 0, zones->count * sizeof *walk->counts);
    for (size_t i = 0; i < party.count; i++) {
      int32_t from = round == HOME ? INT32_MIN : reached[i];
      int32_t end = end_of_round(screener, party.members[i], round);
      if (end > from)
        enlist(screener, party.members[i], from, end);
      reached[i] = GREATER(from, end);
    }
    for (size_t zone = 0; zone < zones->count; zone++) {
      if (!walk->counts[zone])
        continue;
      Party visitors = {walk->visitors + zone * group->count, walk->counts[zone]};
      Span span = {screener->codes->order, zones->starts[zone], zones->stops[zone]};
      screen_span(screener, visitors, share_of(group, span));
    }
  }
}
