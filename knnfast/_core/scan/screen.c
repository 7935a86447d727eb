// Screening a cell by its codes. codes.h proves which points may be discarded, given a radius.
//
// The radius of the k nearest is not known until they are measured, and measuring each new best
// costs too much. So a query *guesses*: it keeps a shortlist of the points whose codes are near
// enough to the k-th best code so far, and measures them at the end. That gives a true radius. If
// the guess was too tight for it, which is rare, a second pass takes the points in between.
#include "scan/screen.h"

enum { LONG_QUEUE = 512 };

INLINE size_t shortlist_room(const Screener *screener) {
  return (round_up(screener->longest + STRIPE, BLOCK) | BLOCK) + 2 * BLOCK;
}

void take_screener(Screener *screener, Group *group, Arena *arena) {
  const Codes *codes = group->codes;
  *screener = (Screener){.group = group, .codes = codes};
  screener->longest = 24 * group->request->k + 2 * STRIPE;
  size_t count = group->count, word = sizeof(int32_t), room = shortlist_room(screener);
  screener->work = take_tile_work(&codes->tiled, arena);
  screener->sieves = take(arena, count * sizeof(Sieve));
  screener->limits = take(arena, count * word);
  screener->coded = take_coded(codes->whole, count, arena);
  screener->queries = screener->tiled_queries = take_queries(&codes->whole, count, arena);
  screener->gathered = take_queries(&codes->tiled, 0, arena);
  screener->words = take(arena, room * word);
  screener->shortlists = take(arena, count * 2 * room * word);
  if (codes->zones)
    screener->walk = take_zone_walk(codes, count, arena);
  if (codes->prefix) {
    size_t pairs = (LONG_QUEUE + codes->whole.tile->queries * STRIPE) * word;
    screener->prefixes = take_coded(codes->tiled, count, arena);
    screener->tiled_queries = take_queries(&codes->tiled, count, arena);
    screener->queue = (PairWork){.words = codes->whole.words,
                                 .codes = codes->whole.codes,
                                 .biases = codes->whole.biases,
                                 .queries = screener->queries};
    screener->queue.rows = take(arena, pairs);
    screener->queue.askers = take(arena, pairs);
    screener->queue.scores = take(arena, pairs);
    screener->queued_positions = take(arena, pairs);
  }
}

// Guesses the limit that will be proved, from a score that k points reach. Rounding errors mostly
// cancel, and move the true k-th distance by about a code for L2, and by their root for L1.
static void guess_from(Screener *screener, size_t member, int32_t kth_score) {
  Sieve *sieve = &screener->sieves[member];
  Power power = screener->codes->whole.power;
  double radius = norm_of_sum(power, 2.0 * kth_score + sieve->offset + 1 + sieve->clamped);
  double doubt = power == SQUARE ? 1 : 2 * sqrt(sieve->error);
  radius = radius * (1 + 0x1p-16) + sieve->error + LESSER(doubt, sieve->error);
  int32_t guess = limit_within(power, sieve->offset, radius);
  if (guess < sieve->limit)
    set_limit(screener, member, sieve->guess = guess);
}

// Makes a first guess before anything is listed, from the least score in each of 2 k sets.
static void guess_from_stripe(Screener *screener, size_t member, const int32_t *scores,
                              const StripeLanes *visible, StripeLanes *passed) {
  size_t wanted = screener->sieves[member].collector->wanted, blocks = screener->work.blocks;
  size_t vectors = (2 * wanted + VI_LANES - 1) / VI_LANES;
  if (2 * vectors > blocks)
    return;
  for (size_t vector = 0; vector < vectors; vector++) {
    vi least = vi_set(INT32_MAX);
    for (size_t block = vector; block < blocks; block += vectors)
      least =
          vi_blend(visible->block[block], least, vi_min(least, vi_load(scores + block * BLOCK)));
    vi_store(screener->words + vector * VI_LANES, least);
  }
  guess_from(screener, member,
             select_word(screener->words, vectors * VI_LANES, wanted - 1, screener->words));
  vi limit = vi_set(screener->sieves[member].limit);
  for (size_t block = 0; block < blocks; block++)
    passed->block[block] = (uint16_t)vi_lt(vi_load(scores + block * BLOCK), limit);
}

static void guess_from_shortlist(Screener *screener, size_t member) {
  Sieve *sieve = &screener->sieves[member];
  Listed *listed = &sieve->listed;
  size_t wanted = sieve->collector->wanted;
  if (sieve->state != GUESSING || listed->count <= GREATER(wanted, sieve->guessed_at))
    return;
  guess_from(screener, member,
             select_word(listed->scores, listed->count, wanted - 1, screener->words));
  sieve->guessed_at = listed->count =
      keep_below(listed->scores, listed->positions, listed->count, sieve->limit);
}

static void review(Screener *screener, size_t member) {
  Sieve *sieve = &screener->sieves[member];
  guess_from_shortlist(screener, member);
  size_t count = sieve->listed.count;
  if (sieve->state == GUESSING && count < screener->longest)
    sieve->review_at = LESSER(count + GREATER(count, BLOCK), screener->longest);
  else
    measure_shortlist(screener, member);
}

// The tile's result is read by *couples* of blocks, whose lanes fill a word.
enum { COUPLE = 2 * BLOCK, COUPLES = STRIPE / COUPLE };

// Lists the couples in which a visible point passed, so that one loop, with one branch to
// mispredict, can serve all the members.
INLINE size_t list_couples(const TileWork *work, const StripeLanes *visible, int32_t *couples) {
  int32_t *passed = (int32_t *)work->passed;
  size_t count = 0;
  for (size_t i = 0; i < work->count * COUPLES; i += COUPLES) {
    vi lanes = vi_and(vi_load(passed + i), vi_load((const int32_t *)visible));
    Lanes any = vi_lt(lanes, vi_set(0)) | vi_lt(vi_set(0), lanes);
    vi_store(passed + i, lanes);
    vi_store_chosen(couples + count, vi_count_from((int32_t)i), any);
    count += count_bits(any);
  }
  return count;
}

// Lists those of the queued points whose whole codes pass too.
static void empty_queue(Screener *screener) {
  PairWork *queue = &screener->queue;
  if (!queue->count)
    return;
  screener->codes->whole.tile->score_pairs(queue);
  for (size_t i = 0; i < queue->count; i++) {
    size_t member = (size_t)queue->askers[i];
    Sieve *sieve = &screener->sieves[member];
    Listed *listed = &sieve->listed;
    int32_t score = listed->scores[listed->count] = queue->scores[i];
    listed->positions[listed->count] = screener->queued_positions[i];
    listed->count += (score < sieve->limit) & (score >= sieve->covered);
    if (listed->count >= sieve->review_at)
      review(screener, member);
  }
  keep_going(screener->group, queue->count * queue->words);
  queue->count = 0;
}

// Points whose prefixes passed wait until there are enough to fetch their whole codes ahead.
static void queue_passed(Screener *screener, const uint8_t *members, const StripeLanes *visible,
                         Span stripe) {
  PairWork *queue = &screener->queue;
  int32_t couples[(MOST_TILE_QUERIES + 1) * COUPLES];
  const Lanes *passed = (const Lanes *)screener->work.passed;
  size_t count = queue->count;
  for (size_t i = 0, end = list_couples(&screener->work, visible, couples); i < end; i++) {
    size_t couple = (size_t)couples[i], start = stripe.start + couple % COUPLES * COUPLE;
    Lanes lanes = passed[couple];
    do {
      size_t position = start + lowest_bit(lanes);
      screener->queued_positions[count] = (int32_t)position;
      queue->rows[count] = row_in(stripe, position);
      queue->askers[count++] = members[couple / COUPLES];
    } while (lanes &= lanes - 1);
  }
  if ((queue->count = count) >= LONG_QUEUE)
    empty_queue(screener);
}

void update_limits(Screener *screener, Party party) {
  empty_queue(screener);
  for (size_t i = 0; i < party.count; i++)
    guess_from_shortlist(screener, party.members[i]);
}

static void shortlist_passed(Screener *screener, const uint8_t *members, const StripeLanes *visible,
                             size_t start) {
  const TileWork *work = &screener->work;
  int32_t couples[(MOST_TILE_QUERIES + 1) * COUPLES];
  const Lanes *passed = (const Lanes *)work->passed;
  size_t count = list_couples(work, visible, couples);
  // Where few couples have any, nearly all of those have one. A query's near zones have many.
  bool sparse = 3 * count < work->count * COUPLES && !screener->codes->zones;
  for (size_t i = 0; sparse && i < count; i++) {
    size_t couple = (size_t)couples[i];
    Sieve *sieve = &screener->sieves[members[couple / COUPLES]];
    Lanes lanes = passed[couple];
    do {
      size_t at = couple * COUPLE + lowest_bit(lanes), length = sieve->listed.count;
      int32_t score = sieve->listed.scores[length] = work->scores[at];
      sieve->listed.positions[length] = (int32_t)(start + at % STRIPE);
      sieve->listed.count = length + (score >= sieve->covered);
    } while (lanes &= lanes - 1);
  }
  for (size_t i = 0; !sparse && i < count; i++) {
    size_t couple = (size_t)couples[i];
    Sieve *sieve = &screener->sieves[members[couple / COUPLES]];
    size_t length = sieve->listed.count;
    UNROLL
    for (size_t block = 2 * couple; block < 2 * couple + 2; block++) {
      vi scores = vi_load(work->scores + block * BLOCK);
      Lanes lanes = ((const uint16_t *)passed)[block] & vi_le(vi_set(sieve->covered), scores);
      vi positions = vi_count_from((int32_t)(start + block % STRIPE_BLOCKS * BLOCK));
      vi_store_chosen(sieve->listed.scores + length, scores, lanes);
      vi_store_chosen(sieve->listed.positions + length, positions, lanes);
      length += count_bits(lanes);
    }
    sieve->listed.count = length;
  }
}

static void take_passed(Screener *screener, const uint8_t *members, const StripeLanes *visible,
                        size_t start) {
  const TileWork *work = &screener->work;
  const Sieve *sieves = screener->sieves;
  for (size_t i = 0; i < work->count; i++)
    if (RARELY(work->limits[i] == INT32_MAX) && sieves[members[i]].state == GUESSING)
      guess_from_stripe(screener, members[i], work->scores + i * STRIPE, visible, &work->passed[i]);
  shortlist_passed(screener, members, visible, start);
  for (size_t i = 0; i < work->count; i++)
    if (sieves[members[i]].listed.count >= sieves[members[i]].review_at)
      review(screener, members[i]);
}

static StripeLanes visible_lanes(const uint8_t *mask, Span stripe) {
  StripeLanes visible = {{0}};
  for (size_t at = stripe.start; at < stripe.stop; at += BLOCK) {
    size_t count = LESSER(stripe.stop - at, BLOCK);
    Lanes lanes = mask ? 0 : first_lanes(count);
    if (mask && !stripe.order && count == BLOCK)
      lanes = vi_lt(vi_set(0), vi_load_u8(mask + at));
    else if (mask)
      for (size_t lane = 0; lane < count; lane++)
        lanes |= (Lanes) !!mask[row_in(stripe, at + lane)] << lane;
    visible.block[(at - stripe.start) / BLOCK] = (uint16_t)lanes;
  }
  return visible;
}

// Points the tile at some members, which are copied together unless they are so already.
INLINE void aim_at_members(Screener *screener, const uint8_t *members, int32_t *limits) {
  TileWork *work = &screener->work;
  size_t stride = query_stride(work->words), count = work->count;
  bool together = (size_t)(members[count - 1] - members[0]) == count - 1;
  work->queries = together ? screener->tiled_queries + members[0] * stride : screener->gathered;
  work->limits = together ? screener->limits + members[0] : limits;
  for (size_t i = 0; !together && i < count; i++) {
    const int32_t *query = screener->tiled_queries + members[i] * stride;
    limits[i] = screener->limits[members[i]];
    for (size_t word = 0; word < stride; word += VI_LANES)
      vi_store(screener->gathered + i * stride + word, vi_load(query + word));
  }
}

static void screen_stripe(Screener *screener, Party party, Span stripe) {
  const Codes *codes = screener->codes;
  TileWork *work = &screener->work;
  int32_t limits[MOST_TILE_QUERIES];
  StripeLanes visible = visible_lanes(screener->group->request->mask, stripe), none = {{0}};
  if (!memcmp(&visible, &none, sizeof none))
    return;
  aim_at_stripe(work, &codes->tiled, stripe.start, stripe.stop - stripe.start);
  for (size_t first = 0; first < party.count; first += work->count) {
    const uint8_t *members = party.members + first;
    work->count = LESSER(party.count - first, codes->tiled.tile->queries);
    aim_at_members(screener, members, limits);
    codes->tiled.tile->score(work);
    if (codes->prefix)
      queue_passed(screener, members, &visible, stripe);
    else
      take_passed(screener, members, &visible, stripe.start);
  }
  keep_going(screener->group, (party.count + 8) * work->blocks * BLOCK * (work->words + 4) / 2);
}

void screen_span(Screener *screener, Party party, Span span) {
  Group *group = screener->group;
  bool is_all_data = !screener->codes->order;
  uint8_t members[LARGEST_GROUP];
  for (size_t at = span.start; at < span.stop && party.count && !group->interrupted; at += STRIPE) {
    Span stripe = {span.order, at, LESSER(at + STRIPE, span.stop)};
    if (is_all_data)
      screener->seen = stripe.stop - span.start;
    screen_stripe(screener, party, stripe);
    if (stripe.stop == span.stop || (at - span.start) / STRIPE % 4 != 3)
      continue;
    Party left = {members, 0}; // those that have not been declined
    for (size_t i = 0; i < party.count; i++) {
      size_t member = members[left.count] = party.members[i];
      left.count += screener->limits[member] != INT32_MIN;
    }
    party = left;
  }
}

static void pass_through(Screener *screener, Party party) {
  const Codes *codes = screener->codes;
  const Cell *cell = &codes->cells[screener->cell];
  Span span = share_of(screener->group, (Span){codes->order, cell->start, cell->stop});
  screener->seen = codes->source.points.count;
  if (codes->zones)
    walk_zones(screener, party);
  else
    screen_span(screener, party, span);
  update_limits(screener, party);
  measure_shortlists(screener, party, span);
}

static void admit(Screener *screener, const int32_t *queries, size_t count) {
  const Codes *codes = screener->codes;
  Group *group = screener->group;
  Source placed = placed_queries(group);
  size_t room = shortlist_room(screener), stride = query_stride(codes->whole.words);
  Encoding encoding = {.codes = codes,
                       .cell = screener->cell,
                       .source = &placed,
                       .order = queries,
                       .block = group->blocks};
  BlockSums sums;
  for (size_t member = 0; member < count; member++) {
    size_t lane = member % BLOCK;
    if (!lane)
      encode_queries(&encoding, member, count - member, words_at(&screener->coded, member), &sums);
    Collector *collector = &group->collectors[queries[member]];
    int32_t *lists = screener->shortlists + 2 * member * room;
    double offset = query_from_codes(&screener->coded, member, screener->queries + member * stride);
    screener->sieves[member] = (Sieve){
        .listed = {.positions = lists, .scores = lists + room},
        .review_at = group->request->goal == NEAREST ? 2 * collector->wanted + BLOCK : SHORT_LIST,
        .covered = INT32_MIN,
        .guess = INT32_MAX,
        .state = group->request->goal == NEAREST ? GUESSING : LISTING,
        .exact = codes->cells[screener->cell].exact && sums.misses[lane] == 0,
        .query = (size_t)queries[member],
        .collector = collector,
        .offset = offset,
        .tiled_offset = offset,
        .error = sums.errors[lane] + codes->cells[screener->cell].error,
        .clamped = sums.clamped[lane],
    };
  }
}

static void give_prefixes(Screener *screener, size_t count) {
  const Prefix *prefix = screener->codes->prefix;
  const Coded *coded = &screener->coded;
  size_t blocks_end = round_up(count, BLOCK), end = round_up(count, CELL_STEP);
  memset(words_at(coded, blocks_end), 0, (end - blocks_end) * coded->words * sizeof(int32_t));
  set_biases(coded, 0, end);
  double errors[STRIPE];
  project_stripe(prefix, coded, &screener->prefixes, 0, count, screener->work, errors);
  for (size_t member = 0; member < count; member++) {
    int32_t *query = screener->tiled_queries + member * query_stride(screener->prefixes.words);
    screener->sieves[member].tiled_offset = query_from_codes(&screener->prefixes, member, query);
    screener->sieves[member].prefix_error = errors[member] + prefix->error;
  }
}

// Keeps the members whose guess was too tight, for the scores from the guess up to what is proved.
static void keep_wrong_guesses(Screener *screener, Party *party) {
  size_t count = party->count;
  party->count = 0;
  for (size_t member = 0; member < count; member++) {
    Sieve *sieve = &screener->sieves[member];
    int32_t proved = proved_limit(screener, sieve);
    if (proved <= sieve->guess)
      continue;
    sieve->covered = sieve->guess;
    sieve->guess = INT32_MAX;
    set_limit(screener, member, proved);
    party->members[party->count++] = (uint8_t)member;
  }
}

void screen_cell(Screener *screener, size_t cell, const int32_t *queries, size_t count) {
  uint8_t members[LARGEST_GROUP];
  Party party = {members, count};
  screener->cell = cell;
  admit(screener, queries, count);
  if (screener->codes->prefix)
    give_prefixes(screener, count);
  for (size_t member = 0; member < count; member++) {
    members[member] = (uint8_t)member;
    set_limit(screener, member, proved_limit(screener, &screener->sieves[member]));
  }
  pass_through(screener, party);
  keep_wrong_guesses(screener, &party);
  if (party.count && !screener->group->interrupted)
    pass_through(screener, party);
}
