// Gives each key of a table a slot of its own, which a few stock TensorFlow ops can compute:
//
//   slot = (key ^ pilots[key % pilots.size()]) % rows.size()
//
// The method is PTHash's (Pibiri and Trani, 2021). Keys fall into small buckets. For each bucket,
// the largest first, pilots are tried until one sends all its keys to free slots.
#pragma once

#include <cstdint>
#include <vector>

#include "tables/keyed_rows.h"

namespace light {

// The key of a slot that is free. It differs from that of a missing id, which is -1.
inline constexpr int64_t kNoKey = -2;

struct PerfectHash {
  std::vector<uint16_t> pilots;
  std::vector<uint32_t> rows;  // for each slot, or kNoRow
};

// The result depends only on the set of keys.
PerfectHash BuildPerfectHash(const KeyedRows& table);

// One table's part of an export. Both counts are at least 1.
struct ExportedHash {
  const uint16_t* pilots;
  const int64_t* keys;  // of its slots
  int64_t pilot_count, slot_count, first_slot;
};

// Writes each key's slot, counted from `first_slot`, or -1 if it has none.
void FindSlots(const ExportedHash& hash, const int64_t* keys, int64_t count, int64_t* slots);

}  // namespace light
