// Rows of floats that are found by key. They never move, so growing copies none.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/pages.h"
#include "tables/key_index.h"

namespace light {

// How often things have happened to a whole table, modulo each field's range. A row notes the
// clock when it is touched, and catches up on the difference at the next touch.
struct Clock {
  uint16_t halvings;  // of all rows' `uses`
  uint8_t decays, caps;
};

// Checkpoints store a row as these bytes, followed by its floats.
struct RowHeader {
  int64_t key;  // negative in a row that is free
  float uses;
  Clock clock;
};

class KeyedRows {
 public:
  using Worth = std::function<float(const RowHeader&)>;

  explicit KeyedRows(int64_t width);

  uint32_t Find(int64_t key) const;  // kNoRow if it has none

  // Calls `visit(i, the row of keys[i] or kNoRow)` in order, once the row's header and first so
  // many floats have been fetched from memory. `visit` may add a row for its key.
  // `guesses`, if given, are rows to try before the index.
  template <typename Visit>
  void FindEach(const int64_t* keys, const uint32_t* guesses, int64_t count, int64_t fetched,
                Visit visit) const {
    constexpr int64_t kAhead = 16;  // keys between one stage and the next
    uint32_t likely[kAhead];
    const auto is_guessed = [&](int64_t i) { return guesses && guesses[i] < end_; };
    for (int64_t i = -2 * kAhead; i < count; ++i) {
      uint32_t& row = likely[i & (kAhead - 1)];
      if (i >= 0)
        visit(i,
              row == kNoRow || (header(row).key == keys[i] && keys[i] >= 0) ? row : Find(keys[i]));
      if (i + 2 * kAhead < count && !is_guessed(i + 2 * kAhead))
        index_.Prefetch(keys[i + 2 * kAhead]);
      if (i + kAhead < 0 || i + kAhead >= count) continue;
      row = is_guessed(i + kAhead) ? guesses[i + kAhead]
                                   : index_.Find(keys[i + kAhead], [](uint32_t) { return true; });
      if (row == kNoRow) continue;
      const char *first = Record(row), *last = first + sizeof(RowHeader) + 4 * fetched - 1;
      for (; first < last; first += 64) __builtin_prefetch(first);
      __builtin_prefetch(last);
    }
  }

  uint32_t Add(const RowHeader& header);  // of a key that has no row; its floats are zero
  void Remove(uint32_t row);
  void Clear();

  // Removes all but the `kept` rows of most worth. `salt` draws the lots among equals, so the
  // result depends on neither the rows' numbers nor the order in which they came.
  void KeepBest(int64_t kept, uint64_t salt, const Worth& worth);

  RowHeader& header(uint32_t row) const { return *reinterpret_cast<RowHeader*>(Record(row)); }
  float* floats(uint32_t row) const { return reinterpret_cast<float*>(&header(row) + 1); }
  uint32_t end() const { return end_; }  // of the rows' numbers, among which some may be free
  int64_t size() const { return index_.size(); }
  int64_t width() const { return width_; }
  int64_t record_bytes() const { return sizeof(RowHeader) + width_ * sizeof(float); }
  int64_t bytes() const { return end_ * record_bytes() + index_.bytes(); }

  // A snapshot gives each row once, as it was when the snapshot began, while rows go on changing.
  // A row that is about to change before its turn is copied aside.
  void BeginSnapshot();
  void EndSnapshot();
  void BeforeChange(uint32_t row) {
    if (row < unread_.size() && unread_[row]) Take(row, copied_aside_);
  }
  int64_t bytes_aside() const { return copied_aside_.size(); }
  void TakeRowsAside(std::string& records);
  bool TakeNextRows(int64_t bytes, std::string& records);  // false once there are no more

  void Load(const char* records, int64_t count);  // throws Error

 private:
  char* Record(uint32_t row) const {
    return chunks_[row >> shift_].data() + (row & mask_) * stride_;
  }
  void Take(uint32_t row, std::string& records);

  int64_t width_, stride_;
  uint32_t shift_, mask_, end_ = 0;
  std::vector<Pages> chunks_;  // of 2^shift_ rows each
  std::vector<uint32_t> free_;
  KeyIndex index_;

  std::vector<bool> unread_;
  uint32_t cursor_ = 0;
  std::string copied_aside_;
};

}  // namespace light
