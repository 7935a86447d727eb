// Screening a cell by its codes. codes.h proves which points may be discarded, given a radius.
//
// The radius of the k nearest is not known until they are measured, and measuring each new best
// costs too much. So a query *guesses*: it keeps a shortlist of the points whose codes are near
// enough to the k-th best code so far, and measures them at the end. That gives a true radius. If
// the guess was too tight for it, which is rare, a second pass takes the points in between.
#include "scan/screen.h"

INLINE size_t shortlist_room(const Screener *screener) {
  return (round_up(screener->longest + STRIPE, BLOCK) | BLOCK) + 2 * BLOCK;
}

void take_screener(Screener *screener, Group *group, const Codes *codes, size_t most,
                   Arena *arena) {
  *screener = (Screener){.group = group, .codes = codes, .work = take_tile_work(codes, arena)};
  screener->longest = 24 * group->request->k + 2 * STRIPE;
  size_t dims = codes->source.points.dims, word = sizeof(int32_t), room = shortlist_room(screener);
  screener->sieves = take(arena, most * sizeof(Sieve));
  screener->limits = take(arena, most * word);
  screener->queries = take(arena, (most + MOST_TILE_QUERIES) * query_stride(codes->words) * word);
  screener->words = take(arena, GREATER(codes->words * BLOCK, room) * word);
  screener->shortlists = take(arena, most * 2 * room * word);
  screener->crowded.collectors = take(arena, most * sizeof(Collector *));
  screener->crowded.queries = screener->crowded_queries = take(arena, most * dims * sizeof(double));
  screener->crowded.wants = screener->crowded_wants = take(arena, most * sizeof(StripeLanes));
}

// Guesses the limit that will be proved, from a score that k points reach. Rounding errors mostly
// cancel, and move the true k-th distance by about a code for L2, and by their root for L1.
static void guess_from(Screener *screener, size_t member, int32_t kth_score) {
  Sieve *sieve = &screener->sieves[member];
  Power power = screener->codes->power;
  double radius = norm_of_sum(power, 2.0 * kth_score + sieve->offset + 1 + sieve->clamped);
  double doubt = power == SQUARE ? 1 : 2 * sqrt(sieve->error);
  radius = radius * (1 + 0x1p-16) + sieve->error + LESSER(doubt, sieve->error);
  int32_t guess = limit_within(screener, sieve, radius);
  if (guess < screener->limits[member])
    screener->limits[member] = sieve->guess = guess;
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
  vi limit = vi_set(screener->limits[member]);
  for (size_t block = 0; block < blocks; block++)
    passed->block[block] = (uint16_t)vi_lt(vi_load(scores + block * BLOCK), limit);
}

static void guess_from_shortlist(Screener *screener, size_t member) {
  Listed *listed = &screener->sieves[member].listed;
  size_t wanted = screener->sieves[member].collector->wanted;
  if (screener->sieves[member].state != GUESSING || listed->count <= wanted)
    return;
  int32_t kth_score = select_word(listed->scores, listed->count, wanted - 1, screener->words);
  guess_from(screener, member, kth_score);
  listed->count =
      keep_below(listed->scores, listed->positions, listed->count, screener->limits[member]);
}

// Takes a stripe's points off a shortlist, to be measured with the whole stripe.
static void join_crowd(Screener *screener, size_t member, size_t in_tile, Span stripe) {
  Sieve *sieve = &screener->sieves[member];
  const TileWork *work = &screener->work;
  size_t dims = screener->codes->source.points.dims, place = screener->crowded.count++;
  screener->crowded.collectors[place] = sieve->collector;
  memcpy(screener->crowded_queries + place * dims, sieve->collector->query, dims * sizeof(double));
  for (size_t block = 0; block < work->blocks; block++) {
    vi scores = vi_load(work->scores + in_tile * STRIPE + block * BLOCK);
    Lanes listed =
        vi_le(vi_set(sieve->covered), scores) & vi_lt(scores, vi_set(screener->limits[member]));
    screener->crowded_wants[place].block[block] =
        (uint16_t)(work->passed[in_tile].block[block] & listed);
  }
  sieve->listed.count =
      count_at_most(sieve->listed.positions, sieve->listed.count, (int32_t)stripe.start - 1);
}

// Where the screen passes much of a stripe, the direct scan is the quicker way to measure it.
static void review(Screener *screener, size_t member, size_t in_tile, Span stripe) {
  Sieve *sieve = &screener->sieves[member];
  size_t wanted = sieve->collector->wanted, size = stripe.stop - stripe.start;
  bool guessing = sieve->state == GUESSING;
  guess_from_shortlist(screener, member);
  const Group *group = screener->group;
  bool estimates_are_cheap = group->in_floats && group->request->goal == NEAREST &&
                             group->data->points.dims >= DIMS_WORTH_ESTIMATES;
  size_t many = estimates_are_cheap ? size - size / 8 : guessing ? 2 * size / 3 : size / 4;
  many += guessing ? wanted : 0;
  if (sieve->listed.count > many &&
      (size_t)sieve->listed.positions[sieve->listed.count - many - 1] >= stripe.start) {
    join_crowd(screener, member, in_tile, stripe);
  } else if (guessing && sieve->listed.count < screener->longest) {
    size_t more = GREATER(sieve->listed.count, BLOCK);
    sieve->review_at = LESSER(sieve->listed.count + more, screener->longest);
    return;
  }
  measure_shortlist(screener, member);
}

// Adds the points that passed the tile to the shortlists. It first lists the pairs of blocks that
// have any, so that one loop, with one branch to mispredict, serves all the members.
static void shortlist_passed(Screener *screener, size_t first, const StripeLanes *visible,
                             size_t start) {
  enum { PAIR = 2 * BLOCK, PAIRS = STRIPE / PAIR };
  const TileWork *work = &screener->work;
  int32_t *passed = (int32_t *)work->passed, pairs[(MOST_TILE_QUERIES + 1) * PAIRS];
  size_t count = 0;
  for (size_t i = 0; i < work->count * PAIRS; i += PAIRS) {
    vi lanes = vi_and(vi_load(passed + i), vi_load((const int32_t *)visible));
    Lanes any = vi_lt(lanes, vi_set(0)) | vi_lt(vi_set(0), lanes);
    vi_store(passed + i, lanes);
    vi_store_chosen(pairs + count, vi_count_from((int32_t)i), any);
    count += count_bits(any);
  }
  // Where few pairs have any, nearly all of those have one.
  bool sparse = 3 * count < work->count * PAIRS;
  for (size_t i = 0; sparse && i < count; i++) {
    size_t pair = (size_t)pairs[i];
    Sieve *sieve = &screener->sieves[first + pair / PAIRS];
    Lanes lanes = (Lanes)passed[pair];
    do {
      size_t at = pair * PAIR + lowest_bit(lanes), length = sieve->listed.count;
      int32_t score = sieve->listed.scores[length] = work->scores[at];
      sieve->listed.positions[length] = (int32_t)(start + at % STRIPE);
      sieve->listed.count = length + (score >= sieve->covered);
    } while (lanes &= lanes - 1);
  }
  for (size_t i = 0; !sparse && i < count; i++) {
    size_t pair = (size_t)pairs[i];
    Sieve *sieve = &screener->sieves[first + pair / PAIRS];
    size_t length = sieve->listed.count;
    UNROLL
    for (size_t block = 2 * pair; block < 2 * pair + 2; block++) {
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

static StripeLanes visible_lanes(const uint8_t *mask, Span stripe) {
  StripeLanes visible = {{0}};
  size_t size = stripe.stop - stripe.start;
  if (!mask) {
    memset(visible.block, 0xff, size / BLOCK * sizeof *visible.block);
    if (size % BLOCK)
      visible.block[size / BLOCK] = (uint16_t)first_lanes(size % BLOCK);
    return visible;
  }
  for (size_t at = 0; at < size; at += BLOCK) {
    Lanes lanes = 0;
    for (size_t lane = 0, position = stripe.start + at; lane < LESSER(size - at, BLOCK); lane++)
      lanes |= (Lanes) !!mask[row_in(stripe, position + lane)] << lane;
    visible.block[at / BLOCK] = (uint16_t)lanes;
  }
  return visible;
}

static void measure_crowded(Screener *screener, Span stripe) {
  int32_t last_row = row_in(stripe, stripe.stop - 1);
  measure_stripe(screener->group, &screener->crowded, stripe);
  for (size_t member = 0, place = 0; place < screener->crowded.count; member++) {
    Sieve *sieve = &screener->sieves[member];
    if (sieve->collector == screener->crowded.collectors[place]) {
      tighten(sieve->collector);
      // Later rows of the cell are higher, and so lose to k copies of the query.
      bool done = sieve->collector->careful && sieve->collector->kth_distance == 0 &&
                  sieve->collector->kth_row <= last_row;
      screener->limits[member] =
          done ? INT32_MIN : LESSER(sieve->guess, proved_limit(screener, sieve));
      place++;
    }
  }
  screener->crowded.count = 0;
}

static void screen_stripe(Screener *screener, Span stripe) {
  const Codes *codes = screener->codes;
  TileWork *work = &screener->work;
  StripeLanes visible = visible_lanes(screener->group->request->mask, stripe);
  aim_at_stripe(work, codes, stripe.start, stripe.stop - stripe.start);
  for (size_t first = 0; first < screener->count; first += work->count) {
    work->count = LESSER(screener->count - first, codes->tile->queries);
    work->queries = screener->queries + first * query_stride(codes->words);
    work->limits = screener->limits + first;
    codes->tile->score(work);
    for (size_t i = 0; i < work->count; i++)
      if (RARELY(work->limits[i] == INT32_MAX) && screener->sieves[first + i].state == GUESSING)
        guess_from_stripe(screener, first + i, work->scores + i * STRIPE, &visible,
                          &work->passed[i]);
    shortlist_passed(screener, first, &visible, stripe.start);
    for (size_t member = first; member < first + work->count; member++)
      if (screener->sieves[member].listed.count >= screener->sieves[member].review_at)
        review(screener, member, member - first, stripe);
  }
  if (screener->crowded.count)
    measure_crowded(screener, stripe);
  keep_going(screener->group, (screener->count + 8) * STRIPE * (codes->words + 4) / 2);
}

static void pass_through(Screener *screener) {
  const Cell *cell = &screener->codes->cells[screener->cell];
  Span span = share_of(screener->group, (Span){screener->codes->order, cell->start, cell->stop});
  for (size_t at = span.start; at < span.stop && !screener->group->interrupted; at += STRIPE)
    screen_stripe(screener, (Span){span.order, at, LESSER(at + STRIPE, span.stop)});
  for (size_t member = 0; member < screener->count; member++)
    guess_from_shortlist(screener, member);
  if (span.start < span.stop)
    measure_shortlists(screener, span);
}

static void admit(Screener *screener, const int32_t *members) {
  const Codes *codes = screener->codes;
  Group *group = screener->group;
  Source placed = placed_queries(group);
  size_t room = shortlist_room(screener);
  Encoding encoding = {.codes = codes,
                       .cell = screener->cell,
                       .source = &placed,
                       .order = members,
                       .block = group->blocks};
  BlockSums sums;
  for (size_t member = 0; member < screener->count; member++) {
    size_t lane = member % BLOCK;
    if (!lane)
      encode_queries(&encoding, member, screener->count - member, screener->words, &sums);
    Collector *collector = &group->collectors[members[member]];
    int32_t *query = screener->queries + member * query_stride(codes->words);
    int32_t *lists = screener->shortlists + 2 * member * room;
    screener->sieves[member] = (Sieve){
        .listed = {.positions = lists, .scores = lists + room},
        .review_at = group->request->goal == NEAREST ? 2 * collector->wanted + BLOCK : SHORT_LIST,
        .covered = INT32_MIN,
        .guess = INT32_MAX,
        .state = group->request->goal == NEAREST ? GUESSING : LISTING,
        .collector = collector,
        .offset = query_from_codes(codes, screener->words + lane, query),
        .error = sums.errors[lane] + codes->cells[screener->cell].error,
        .clamped = sums.clamped[lane],
    };
    screener->limits[member] = proved_limit(screener, &screener->sieves[member]);
  }
}

// Keeps the members whose guess was too tight, for the scores from the guess up to what is proved.
static void keep_wrong_guesses(Screener *screener) {
  size_t stride = query_stride(screener->codes->words), kept = 0;
  for (size_t member = 0; member < screener->count; member++) {
    Sieve sieve = screener->sieves[member];
    int32_t proved = proved_limit(screener, &sieve);
    if (proved <= sieve.guess)
      continue;
    sieve.covered = sieve.guess;
    sieve.guess = INT32_MAX;
    memmove(screener->queries + kept * stride, screener->queries + member * stride,
            stride * sizeof(int32_t));
    screener->limits[kept] = proved;
    screener->sieves[kept++] = sieve;
  }
  screener->count = kept;
}

void screen_cell(Screener *screener, size_t cell, const int32_t *members, size_t count) {
  screener->cell = cell;
  screener->count = count;
  admit(screener, members);
  pass_through(screener);
  keep_wrong_guesses(screener);
  if (screener->count && !screener->group->interrupted)
    pass_through(screener);
}
