#include "tables/perfect_hash.h"

#include <algorithm>
#include <numeric>

#include "text/hash.h"

namespace light {
namespace {

// Fuller slots or buckets would save an export little, and take much longer to find pilots for.
constexpr double kFullShare = 0.96, kKeysABucket = 1.5;

// The keys and their rows, by bucket.
struct Sorted {
  std::vector<uint32_t> starts, rows;
  std::vector<int64_t> keys;
  std::vector<uint32_t> largest_first;  // the buckets that have keys
};

Sorted SortByBucket(const KeyedRows& table, const Buckets buckets) {
  Sorted sorted{std::vector<uint32_t>(buckets.count() + 1), std::vector<uint32_t>(table.size()),
                std::vector<int64_t>(table.size())};
  std::vector<uint32_t>& starts = sorted.starts;
  for (uint32_t row = 0; row < table.end(); ++row) {
    if (const int64_t key = table.header(row).key; key >= 0) ++starts[buckets.Of(key)];
  }
  const uint32_t largest = *std::max_element(starts.begin(), starts.end());
  std::vector<uint32_t> larger(largest + 2);  // for each size, how many buckets come before
  for (const uint32_t size : starts) ++larger[largest + 1 - size];
  std::partial_sum(larger.begin(), larger.end(), larger.begin());
  sorted.largest_first.resize(starts.size());
  for (uint32_t bucket = 0; bucket < starts.size(); ++bucket) {
    sorted.largest_first[larger[largest - starts[bucket]]++] = bucket;
  }
  sorted.largest_first.resize(largest ? larger[largest - 1] : 0);

  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (uint32_t row = 0; row < table.end(); ++row) {
    if (const int64_t key = table.header(row).key; key >= 0) {
      const uint32_t at = --starts[buckets.Of(key)];
      sorted.keys[at] = key, sorted.rows[at] = row;
    }
  }
  return sorted;
}

// False if some bucket has no pilot.
bool FindPilots(const Sorted& sorted, const Buckets slots, PerfectHash& hash) {
  hash.rows.assign(slots.count(), kNoRow);
  std::vector<bool> taken(slots.count());  // unlike `rows`, it stays in cache
  std::vector<uint32_t> chosen;
  for (const uint32_t bucket : sorted.largest_first) {
    const uint32_t begin = sorted.starts[bucket], size = sorted.starts[bucket + 1] - begin;
    uint16_t pilot = 0;
    for (chosen.clear(); chosen.size() < size;) {
      const uint32_t slot = slots.Of(uint64_t(sorted.keys[begin + chosen.size()] ^ pilot));
      if (!taken[slot] && std::find(chosen.begin(), chosen.end(), slot) == chosen.end()) {
        chosen.push_back(slot);
        continue;
      }
      chosen.clear();
      pilot += 40503;  // odd, so all values come, and each is far from the last
      if (!pilot) return false;
    }
    hash.pilots[bucket] = pilot;
    for (uint32_t i = 0; i < size; ++i) {
      taken[chosen[i]] = true;
      hash.rows[chosen[i]] = sorted.rows[begin + i];
    }
  }
  return true;
}

}  // namespace

// Both divisors are odd, so that all bits of a key count.
PerfectHash BuildPerfectHash(const KeyedRows& table) {
  PerfectHash hash{std::vector<uint16_t>(int64_t(table.size() / kKeysABucket) | 1)};
  const Sorted sorted = SortByBucket(table, Buckets(hash.pilots.size()));
  int64_t slots = int64_t(table.size() / kFullShare) | 1;
  while (!FindPilots(sorted, Buckets(slots), hash)) slots = (slots + slots / 64 + 2) | 1;
  return hash;
}

// Each pass over a tile fetches what the next one needs.
void FindSlots(const ExportedHash& hash, const int64_t* keys, int64_t count, int64_t* slots) {
  constexpr int64_t kTile = 128;
  const Buckets pilot_of(hash.pilot_count), slot_of(hash.slot_count);
  for (int64_t begin = 0; begin < count; begin += kTile) {
    const int64_t end = std::min(begin + kTile, count);
    for (int64_t i = begin; i < end; ++i) {
      slots[i] = pilot_of.Of(uint64_t(keys[i]));
      __builtin_prefetch(hash.pilots + slots[i]);
    }
    for (int64_t i = begin; i < end; ++i) {
      slots[i] = slot_of.Of(uint64_t(keys[i] ^ hash.pilots[slots[i]]));
      __builtin_prefetch(hash.keys + slots[i]);
    }
    for (int64_t i = begin; i < end; ++i) {
      slots[i] = (hash.first_slot + slots[i]) | -int64_t(hash.keys[slots[i]] != keys[i]);
    }
  }
}

}  // namespace light
