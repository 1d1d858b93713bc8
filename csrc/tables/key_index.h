// The map from a key to the number of its row.
#pragma once

#include <cstdint>

#include "base/pages.h"

namespace light {

inline constexpr uint32_t kNoRow = UINT32_MAX;

// Open addressing with linear probing. A slot holds only 32 bits of its key's hash, so the caller,
// who has the whole key beside the row, confirms each match.
class KeyIndex {
 public:
  KeyIndex() : pages_(sizeof(Slot) << bits_) {}

  void Prefetch(int64_t key) const { __builtin_prefetch(slots() + Home(Tag(key))); }

  // The first row that may be the key's and for which `confirm(row)` holds, or kNoRow.
  template <typename Confirm>
  uint32_t Find(int64_t key, Confirm confirm) const {
    const uint32_t tag = Tag(key);
    for (uint32_t at = Home(tag);; at = Next(at)) {
      const Slot slot = slots()[at];
      if (!slot.row_plus_one) return kNoRow;
      if (slot.tag == tag && confirm(slot.row_plus_one - 1)) return slot.row_plus_one - 1;
    }
  }

  void Add(int64_t key, uint32_t row);     // of a key that is absent
  void Remove(int64_t key, uint32_t row);  // of one that is present
  void Clear();

  int64_t size() const { return size_; }
  int64_t bytes() const { return sizeof(Slot) << bits_; }

 private:
  struct Slot {
    uint32_t tag, row_plus_one;  // all zero if it is empty
  };

  static uint32_t Tag(int64_t key) { return uint64_t(key) * 0x9e3779b97f4a7c15 >> 32; }
  uint32_t Home(uint32_t tag) const { return tag >> (32 - bits_); }
  uint32_t Mask() const { return (uint64_t{1} << bits_) - 1; }
  uint32_t Next(uint32_t at) const { return (at + 1) & Mask(); }
  Slot* slots() const { return reinterpret_cast<Slot*>(pages_.data()); }
  void Place(Slot slot);
  void Grow();

  int bits_ = 9;  // one page
  int64_t size_ = 0;
  Pages pages_;
};

}  // namespace light
