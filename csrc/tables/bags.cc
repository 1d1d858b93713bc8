#include "tables/bags.h"

namespace light {

bool Entries::Add(const Bags& column, int64_t begin, int64_t end) {
  const Bags bags = column;  // a copy, which stores to the entries cannot alias
  const std::size_t most = size_ + bags.Start(end) - bags.Start(begin);
  if (entries_.size() < most) entries_.resize(most);
  Entry* out = data() + size_;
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
