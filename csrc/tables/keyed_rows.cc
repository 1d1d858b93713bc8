#include "tables/keyed_rows.h"

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "base/error.h"

namespace light {
namespace {

constexpr int64_t kChunkBytes = 32 << 20;  // at most
constexpr int64_t kHugeFrom = 4 << 20;     // bytes; a smaller table would leave huge pages empty
constexpr int64_t kAhead = 24;             // keys whose slots are on their way from memory

}  // namespace

KeyedRows::KeyedRows(int64_t width)
    : width_(width),
      stride_((record_bytes() + 7) & -8),
      shift_(63 - __builtin_clzll(kChunkBytes / stride_)),
      mask_((1u << shift_) - 1) {}

uint32_t KeyedRows::Find(int64_t key) const {
  return index_.Find(key, [&](uint32_t row) { return header(row).key == key; });
}

uint32_t KeyedRows::Add(const RowHeader& added) {
  if (free_.empty()) {
    if (end_ >> shift_ == chunks_.size()) chunks_.emplace_back(stride_ << shift_);
    const bool turns_large = end_ == kHugeFrom / record_bytes();
    if (turns_large || (end_ && !(end_ & mask_))) chunks_[end_ >> shift_].PreferHuge();
    free_.push_back(end_++);
  }
  const uint32_t row = free_.back();
  free_.pop_back();
  header(row) = added;
  std::fill_n(floats(row), width_, 0.f);
  index_.Add(added.key, row);
  return row;
}

void KeyedRows::Remove(uint32_t row) {
  BeforeChange(row);
  index_.Remove(header(row).key, row);
  header(row).key = -1;
  free_.push_back(row);
}

void KeyedRows::Clear() {
  index_.Clear();
  free_.clear();
  end_ = 0;
}

void KeyedRows::KeepBest(int64_t kept, uint64_t salt, const Worth& worth) {
  struct Ranked {
    float worth;
    uint32_t row;
  };
  std::vector<Ranked> ranked;
  ranked.reserve(size());
  for (uint32_t row = 0; row < end_; ++row) {
    if (header(row).key >= 0) ranked.push_back({worth(header(row)), row});
  }
  const auto lot = [&](uint32_t row) { return (header(row).key ^ salt) * 0x9e3779b97f4a7c15; };
  const auto last = ranked.end() - kept;
  std::nth_element(ranked.begin(), last, ranked.end(), [&](Ranked a, Ranked b) {
    return a.worth != b.worth ? a.worth < b.worth : lot(a.row) < lot(b.row);
  });
  for (auto least = ranked.begin(); least != last; ++least) Remove(least->row);
}

void KeyedRows::BeginSnapshot() {
  unread_.assign(end_, true);
  for (const uint32_t row : free_) unread_[row] = false;
  cursor_ = 0;
}

void KeyedRows::EndSnapshot() {
  std::vector<bool>().swap(unread_);
  std::string().swap(copied_aside_);
}

void KeyedRows::TakeRowsAside(std::string& records) {
  records += copied_aside_;
  copied_aside_.clear();
}

bool KeyedRows::TakeNextRows(int64_t bytes, std::string& records) {
  for (; cursor_ < unread_.size() && int64_t(records.size()) < bytes; ++cursor_) {
    if (unread_[cursor_]) Take(cursor_, records);
  }
  return cursor_ < unread_.size();
}

void KeyedRows::Take(uint32_t row, std::string& records) {
  records.append(Record(row), record_bytes());
  unread_[row] = false;
}

void KeyedRows::Load(const char* records, int64_t count) {
  const int64_t step = record_bytes();
  for (int64_t i = 0; i < count; ++i, records += step) {
    if (i + kAhead < count) index_.Prefetch(light::Load<int64_t>(records + kAhead * step));
    const auto stored = light::Load<RowHeader>(records);
    if (stored.key < 0 || Find(stored.key) != kNoRow) {
      throw Error(Code::kDataLoss, "A table's key is negative, or has two rows.");
    }
    std::memcpy(floats(Add(stored)), records + sizeof stored, step - sizeof stored);
  }
}

}  // namespace light
