#include "tables/keyed_table.h"

#include <algorithm>
#include <cmath>

namespace light {
namespace {

constexpr int64_t kTile = 256;  // rows that stay in cache from when they are found to their update

// A full table evicts one row in so many at once, so that each pass over it is paid for.
constexpr int64_t kEvictedShare = 16;
// Uses are halved whenever a table has met so many times as many keys as it may hold. That is long
// enough to tell common keys from rare ones, and lets new keys take the place of those long gone.
constexpr int64_t kMeetingsAHalving = 32;
// Keys that may wait for a row: so many for each row, or the least number if that is more.
constexpr int64_t kWaitingARow = 4, kLeastWaiting = 1 << 20;

}  // namespace

void KeyedTable::Pull(const int64_t* keys, int64_t count, const uint32_t* seed, float* weights,
                      uint32_t* found, char* present) const {
  const int64_t dim = format_.dim;
  rows.FindEach(keys, nullptr, count, dim, [&](int64_t i, uint32_t row) {
    found[i] = row, present[i] = row != kNoRow;
    if (row != kNoRow && !(seed && IsDropped(keys[i], *seed))) {
      return ReadWeights(row, weights + i * dim);
    }
    std::fill_n(weights + i * dim, dim, 0.f);
    if (seed && row == kNoRow && keys[i] >= 0) {
      present[i] =
          config_.min_count == 1 || Meetings(waiting.Find(keys[i])) + 1 >= config_.min_count;
      if (present[i] && !IsDropped(keys[i], *seed)) Start(keys[i], weights + i * dim);
    }
  });
}

void KeyedTable::Push(const int64_t* keys, const uint32_t* found, const int32_t* times,
                      const float* gradients, int64_t count, uint32_t seed,
                      const Optimizer& optimizer) {
  const auto update = LIGHT_SIMD(UpdateKeyedRows);
  const int64_t dim = format_.dim;
  float* tile[kTile];
  rows.FindEach(keys, found, count, rows.width(), [&](int64_t i, uint32_t row) {
    if (keys[i] >= 0) {
      time.met += times[i];
      if (row == kNoRow) row = Admit(keys[i], times[i]);
    }
    if (row != kNoRow) Touch(row, times[i]);
    const int64_t at = i % kTile;
    tile[at] = row == kNoRow || IsDropped(keys[i], seed) ? nullptr : rows.floats(row);
    if (at + 1 == kTile || i + 1 == count)
      update(optimizer, tile, gradients + (i - at) * dim, at + 1, dim);
  });

  const uint64_t period = kMeetingsAHalving * std::min(config_.max_rows, MostWaiting());
  if (time.met >= period) ++time.clock.halvings, time.met = 0;
  EvictIfFull();
  Trim(waiting, MostWaiting(), [&](const RowHeader& header) {
    return header.clock.decays == uint8_t(time.passes) ? Uses(header) : 0;
  });
}

void KeyedTable::ReadWeights(uint32_t row, float* weights) const {
  const uint8_t missed = time.clock.decays - rows.header(row).clock.decays;
  if (missed) return Decay(rows.floats(row), missed, format_.dim, weights);
  const float* own = rows.floats(row);
  int64_t d = 0;
  for (; d + 8 <= format_.dim; d += 8) __builtin_memcpy(weights + d, own + d, 8 * sizeof(float));
  for (; d < format_.dim; ++d) weights[d] = own[d];
}

void KeyedTable::EvictIfFull() {
  Trim(rows, config_.max_rows, [&](const RowHeader& header) { return Uses(header); });
}

void KeyedTable::Trim(KeyedRows& all, int64_t most, const KeyedRows::Worth& worth) const {
  const uint64_t salt = (time.met + time.clock.halvings) * 0xbf58476d1ce4e5b9;
  if (all.size() > most) all.KeepBest(most - most / kEvictedShare, salt, worth);
}

inline void KeyedTable::Start(int64_t key, float* weights) const {
  if (start.low == 0 && start.high == 0) return;
  const auto mix = [](uint64_t x) {
    for (int round = 0; round < 2; ++round) x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9;
    return x;
  };
  const uint64_t own = mix(mix(key) + start.seed);
  for (int64_t d = 0; d < format_.dim; ++d) {
    const float fraction = (mix(own + d * 0x9e3779b97f4a7c15) >> 40) * 0x1p-24f;
    weights[d] = start.low + (start.high - start.low) * fraction;
  }
}

inline bool KeyedTable::IsDropped(int64_t key, uint32_t seed) const {
  return DropoutHash(key, seed) < config_.threshold;
}

// A waiting key's clock has the pass in which it was counted in place of `decays`.
int64_t KeyedTable::Meetings(uint32_t row) const {
  if (row == kNoRow || waiting.header(row).clock.decays != uint8_t(time.passes)) return 0;
  return waiting.header(row).uses;
}

// The key's new row, or kNoRow if it must wait.
uint32_t KeyedTable::Admit(int64_t key, int64_t times) {
  const uint32_t place = waiting.size() ? waiting.Find(key) : kNoRow;
  const int64_t before = Meetings(place);
  if (before + times >= config_.min_count) {
    if (place != kNoRow) waiting.Remove(place);
    const uint32_t row = rows.Add({key, float(before), time.clock});
    Start(key, rows.floats(row));
    return row;
  }
  const RowHeader counted{key, float(before + times), {time.clock.halvings, uint8_t(time.passes)}};
  if (place == kNoRow) {
    waiting.Add(counted);
  } else {
    waiting.BeforeChange(place);
    waiting.header(place) = counted;
  }
  return kNoRow;
}

// Brings a row up to the table's clock, and counts its uses.
inline void KeyedTable::Touch(uint32_t row, int64_t times) {
  rows.BeforeChange(row);
  RowHeader& header = rows.header(row);
  if (const uint8_t missed = time.clock.decays - header.clock.decays) {
    Decay(rows.floats(row), missed, rows.width(), rows.floats(row));
  }
  if (header.clock.caps != time.clock.caps) {
    float* squares = rows.floats(row) + format_.dim;
    for (float* end = squares + format_.dim; squares != end; ++squares) {
      *squares = std::min(*squares, format_.familiar);
    }
  }
  header.uses = Uses(header) + times;
  header.clock = time.clock;
}

// Writes the row's first so many floats as they are after so many decays. `out` may be `row`.
void KeyedTable::Decay(const float* row, uint8_t decays, int64_t floats, float* out) const {
  float sums[4] = {};  // four, which do not wait for each other
  const float* squares = row + format_.dim;
  int64_t d = 0;
  for (; d + 4 <= format_.dim; d += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += squares[d + lane];
  }
  for (; d < format_.dim; ++d) sums[0] += squares[d];
  const float evidence = (sums[0] + sums[1] + sums[2] + sums[3]) / format_.dim;
  float factor = 1;
  while (decays--) factor *= factor * evidence / (factor * evidence + format_.familiar);
  for (int64_t i = 0; i < floats; ++i) out[i] = row[i] * factor;
}

inline float KeyedTable::Uses(const RowHeader& header) const {
  const uint16_t missed = time.clock.halvings - header.clock.halvings;
  return missed ? std::ldexp(header.uses, -missed) : header.uses;
}

int64_t KeyedTable::MostWaiting() const {
  return std::clamp<int64_t>(kWaitingARow * rows.size(), kLeastWaiting, INT32_MAX);
}

}  // namespace light
