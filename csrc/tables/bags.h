// Columns of ids, as lookups and updates take them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace light {

// How a column counts its ids if it stands for TensorFlow's own gather. Each `group` ids give one
// vector, their weighted sum, and an example's vectors lie side by side.
struct Gathering {
  int64_t dim, group;
  const int32_t* narrow_ids;  // in place of `ids`, or null
  const float* weights;       // one for each id, or null for ones
  bool wraps;                 // a negative id counts from the end; otherwise it is out of range
  int64_t paired_vectors;     // if not 0, `ids` are pairs of an id and one of so many vectors
  bool keeps_zeros;           // whether an id of weight 0 is an entry
};

// A bag of ids for each example, and where each bag's vector lies: its mean in a lookup, the
// gradient of that in an update. Negative ids are left out.
struct Bags {
  int64_t examples;
  const int64_t* ids;
  const int64_t* splits;  // [examples + 1], or null if each bag has `length` ids
  int64_t length;
  int64_t buckets, offset;  // id i is table row offset + i
  uint32_t threshold;       // rows whose 16-bit hash is lower are dropped
  uint32_t seed;
  float* vectors;
  int64_t vector_step;
  std::optional<Gathering> gathering;

  int64_t Start(int64_t example) const { return splits ? splits[example] : example * length; }
  int64_t size() const { return Start(examples); }
};

// One id that counts.
struct Entry {
  float* vector;
  uint32_t row;
  float share;  // of its bag's mean
};

inline constexpr int64_t kMostRows = UINT32_MAX;

// Id dropout compares this with a threshold. light/ops/bags.py holds the same rule.
inline uint32_t DropoutHash(uint32_t row, uint32_t seed) {
  constexpr uint32_t kFactor = 0x5bd1e995;
  const uint32_t mixed = row * kFactor + seed;
  return (mixed ^ mixed >> 15) * kFactor >> 16;
}

// A list that is refilled often and never shrinks.
class Entries {
 public:
  // Adds the entries of examples [begin, end). False if an id is past the last bucket.
  bool Add(const Bags& bags, int64_t begin, int64_t end);
  void Clear() { size_ = 0; }

  // Keeps the entries whose row belongs to one of several shards.
  void KeepShard(uint32_t shard, uint32_t shards);

  Entry* data() { return entries_.data(); }
  int64_t size() const { return size_; }

 private:
  std::vector<Entry> entries_;
  int64_t size_ = 0;
};

}  // namespace light
