// Finds the distinct values among those of one batch.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace light {

// Numbers values from 0, in the order in which they first appear.
template <typename Value>
class Numbering {
 public:
  explicit Numbering(int64_t most) : values_(new Value[most + 2]) {
    while ((int64_t{1} << (32 - shift_)) < 4 * most && shift_ > 0) --shift_;
    slots_.resize(int64_t{1} << (32 - shift_));
  }

  // Calls `take(i, the number of value(i))` for each i below `size`.
  template <typename Get, typename Take>
  void Number(int64_t size, Get value, Take take) {
    Value* const values = values_.get();
    uint32_t *const slots = slots_.data(), count = count_;
    const uint32_t mask = slots_.size() - 1, shift = shift_;
    for (int64_t i = 0; i < size; ++i) {
      const Value wanted = value(i);
      values[0] =
          wanted;  // so an empty slot ends the search as a match does, with no second branch
      uint32_t slot = uint32_t(wanted) * 0x9e3779b1u >> shift;
      while (values[slots[slot]] != wanted) slot = (slot + 1) & mask;
      const uint32_t fresh = slots[slot] == 0;
      values[count + 1] = wanted;
      count += fresh;
      slots[slot] |= count & -fresh;
      take(i, slots[slot] - 1);
    }
    count_ = count;
  }

  int64_t count() const { return count_; }
  const Value* values() const { return values_.get() + 1; }

 private:
  std::vector<uint32_t> slots_;  // indices into values_, or 0
  std::unique_ptr<Value[]> values_;
  uint32_t count_ = 0, shift_ = 28;
};

}  // namespace light
