#include "tables/bags.h"

namespace light {
namespace {

// Returns the end of the entries, or null if an id is out of range.
template <typename Id>
Entry* AddGathered(const Bags bags, const Id* ids, int64_t begin, int64_t end, Entry* out) {
  const Gathering how = *bags.gathering;
  const int64_t wrap = how.wraps ? bags.buckets : 0;
  bool beyond = false;
  const int step = how.paired_vectors ? 2 : 1;
  const auto add = [&](int64_t i, float* vector) {
    const uint64_t row = ids[i * step] + (ids[i * step] < 0 ? wrap : 0);
    const float share = how.weights ? how.weights[i] : 1;
    *out = {vector, uint32_t(row), share};
    out += (share != 0) | how.keeps_zeros;
    beyond |= row >= uint64_t(bags.buckets);
  };
  if (bags.length == 1) {
    for (int64_t i = begin; i < end; ++i) {
      const uint64_t vector = how.paired_vectors ? ids[2 * i + 1] : i;
      if (how.paired_vectors && vector >= uint64_t(how.paired_vectors)) return nullptr;
      add(i, bags.vectors + vector * bags.vector_step);
    }
    return beyond ? nullptr : out;
  }
  for (int64_t example = begin, i = begin * bags.length; example < end; ++example) {
    float* vector = bags.vectors + example * bags.vector_step;
    for (const int64_t last = i + bags.length; i < last; vector += how.dim) {
      for (const int64_t next = i + how.group; i < next; ++i) add(i, vector);
    }
  }
  return beyond ? nullptr : out;
}

}  // namespace

bool Entries::Add(const Bags& column, int64_t begin, int64_t end) {
  const Bags bags = column;  // a copy, which stores to the entries cannot alias
  const std::size_t most = size_ + bags.Start(end) - bags.Start(begin);
  if (entries_.size() <= most) entries_.resize(most + 1);
  Entry* out = data() + size_;
  if (bags.gathering) {
    const int32_t* narrow = bags.gathering->narrow_ids;
    out = narrow ? AddGathered(column, narrow, begin, end, out)
                 : AddGathered(column, bags.ids, begin, end, out);
    if (out) size_ = out - data();
    return out;
  }
  bool beyond = false;
  // Missing and dropped ids come at random, so an entry is always written and only then kept.
  const auto add = [&](int64_t id, int64_t example, float share) {
    const uint32_t row = id + bags.offset;
    *out = {bags.vectors + example * bags.vector_step, row, share};
    out += (id >= 0) & (DropoutHash(row, bags.seed) >= bags.threshold);
    beyond |= id >= bags.buckets;
  };
  if (!bags.splits && bags.length == 1) {
    for (int64_t example = begin; example < end; ++example) add(bags.ids[example], example, 1);
  } else {
    for (int64_t example = begin; example < end; ++example) {
      const int64_t first = bags.Start(example), last = bags.Start(example + 1);
      int64_t present = 0;
      for (int64_t i = first; i < last; ++i) present += bags.ids[i] >= 0;
      const float share = 1.f / present;
      for (int64_t i = first; i < last; ++i) add(bags.ids[i], example, share);
    }
  }
  if (!beyond) size_ = out - data();
  return !beyond;
}

void Entries::KeepShard(uint32_t shard, uint32_t shards) {
  Entry* out = data();
  for (const Entry *entry = data(), *end = entry + size_; entry != end; ++entry) {
    const uint32_t owner = uint64_t{entry->row * 0x85ebca6bu} * shards >> 32;
    *out = *entry;
    out += owner == shard;
  }
  size_ = out - data();
}

}  // namespace light
