#include "reader/parquet_column.h"

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "text/hash.h"

namespace light::parquet {
namespace {

// A few bytes of a damaged page could otherwise ask for gigabytes.
constexpr int32_t kMostPageValues = 1 << 25;
constexpr size_t kMostSlots = 1 << 27;

Array::Type TypeOf(Physical physical) {
  if (physical == Physical::kByteArray) return Array::Type::kIdHash;
  if (physical == Physical::kFloat) return Array::Type::kFloat;
  return physical == Physical::kDouble ? Array::Type::kDouble : Array::Type::kInt64;
}

std::string_view CutFront(std::string_view& bytes, size_t size) {
  Require(size <= bytes.size());
  const std::string_view front(bytes.data(), size);
  bytes.remove_prefix(size);
  return front;
}

// What follows a length of four bytes.
std::string_view CutSized(std::string_view& bytes) {
  return CutFront(bytes, Load<uint32_t>(CutFront(bytes, 4).data()));
}

}  // namespace

ColumnReader::ColumnReader(ColumnShape shape, int64_t values, Pool& pool)
    : shape_(shape),
      slot_level_(shape.is_list + shape.nullable_list),
      value_level_(slot_level_ + shape.nullable),
      values_left_(values),
      pool_(&pool) {}

void ColumnReader::AddPage(const PageHeader& header, std::string_view levels,
                           std::string_view body) {
  Require(values_left_ > 0 && header.values <= kMostPageValues);
  if (header.type == PageHeader::Type::kDictionary) {
    Require(!page_.data() && !dictionary_.data() && size_t(header.values) <= body.size() / 4);
    dictionary_size_ = header.values;
    dictionary_ = pool_->Take(dictionary_size_ * value_size());
    return DecodePlain(body, dictionary_size_, dictionary_.data());
  }
  const size_t size = levels.size() + body.size();
  page_ = {};
  page_ = pool_->Take(size + Runs::kSlack);
  body.copy(page_.data() + levels.copy(page_.data(), levels.size()), body.size());
  rest_ = {page_.data(), size};

  Require(header.values > 0 && header.values <= values_left_);
  Require((header.rle_repetitions || !shape_.is_list) && (header.rle_definitions || !value_level_));
  values_left_ -= header.values;
  at_ = 0, count_ = header.values;
  CutLevels(header, header.repetition_size, shape_.is_list, repetitions_);
  CutLevels(header, header.definition_size, value_level_, definitions_);
  if ((has_indices_ = header.has_indices)) {
    const uint8_t width = rest_.empty() ? 0 : CutFront(rest_, 1)[0];
    Require(dictionary_.data() && width <= 32);
    indices_ = Runs(rest_, width);
    run_ = {}, run_at_ = 0;
  }
}

// With `most` 0, a page stores no levels, and all are 0.
void ColumnReader::CutLevels(const PageHeader& header, int32_t size, uint8_t most,
                             std::vector<uint8_t>& out) {
  const bool is_sized = most && header.type == PageHeader::Type::kData;
  const std::string_view bytes = is_sized ? CutSized(rest_) : CutFront(rest_, size);
  if (most || &out == &definitions_) out.resize(count_ + 7);
  if (most) DecodeLevels(bytes, most, count_, out.data());
}

bool ColumnReader::Fill(int64_t rows) {
  const size_t first = slot_levels_.size();
  bool full;
  if (shape_.is_list) {
    full = FindLists(rows);
  } else {
    const size_t count = std::min<size_t>(rows - first, count_ - at_);
    slot_levels_.insert(slot_levels_.end(), definitions_.data() + at_,
                        definitions_.data() + at_ + count);
    at_ += count, usual_slots_ = rows;
    full = int64_t(slot_levels_.size()) == rows;
  }
  if (slot_levels_.size() > first) DecodeSlots(first);
  return full;
}

// A list starts at each repetition level of 0, and may go on in the next page.
bool ColumnReader::FindLists(int64_t rows) {
  const uint8_t *repetitions = repetitions_.data(), *definitions = definitions_.data();
  while (at_ < count_) {
    if (repetitions[at_]) {
      Require(!list_levels_.empty() && size_t(offsets_.back()) < slot_levels_.size());
    } else {
      if (int64_t(offsets_.size()) == rows) return true;
      offsets_.push_back(slot_levels_.size());
      list_levels_.push_back(definitions[at_] >= shape_.nullable_list);
      if (definitions[at_] < slot_level_) {
        ++at_;
        continue;
      }
    }
    const void* next = std::memchr(repetitions + at_ + 1, 0, count_ - at_ - 1);
    const size_t end = next ? static_cast<const uint8_t*>(next) - repetitions : count_;
    slot_levels_.insert(slot_levels_.end(), definitions + at_, definitions + end);
    at_ = end;
  }
  return values_left_ == 0 && int64_t(offsets_.size()) == rows;
}

void ColumnReader::DecodeSlots(size_t first) {
  const size_t end = slot_levels_.size();
  Require(end <= kMostSlots);
  pool_->Grow(values_, first * value_size(), std::max(end, usual_slots_) * value_size());
  const uint8_t* levels = &slot_levels_[first];
  if (value_size() == 4) return Decode(levels, end - first, values_.as<uint32_t>() + first);
  Decode(levels, end - first, values_.as<uint64_t>() + first);
}

template <typename Word>
void ColumnReader::Decode(const uint8_t* levels, size_t slots, Word* out) {
  const uint8_t present = value_level_;
  uint32_t count = 0;
  uint8_t lowest = present;
  for (size_t i = 0; i < slots; ++i) {
    count += levels[i] == present;
    lowest = std::min(lowest, levels[i]);
  }
  Require(lowest >= slot_level_);
  has_indices_ ? LookUp(count, out) : DecodePlain(rest_, count, out);
  // Moves the values to their slots, from the back. Nulls fall at random, so it has no branch.
  size_t slot = slots;
  for (size_t left = count; left > 0 && left < slot; count = left) {
    const bool is_value = levels[--slot] == present;
    out[slot] = out[left - 1] & -Word{is_value};
    left -= is_value;
  }
  if (count == 0) std::fill_n(out, slot, 0);
}

template <typename Word>
void ColumnReader::LookUp(size_t count, Word* out) {
  const Word* dictionary = dictionary_.as<Word>();
  const size_t width = indices_.width(), size = dictionary_size_;
  const uint64_t mask = (uint64_t{1} << width) - 1;
  for (const Word* end = out + count; out < end;) {
    if (run_at_ == run_.count) run_ = indices_.Next(), run_at_ = 0;
    const size_t taken = std::min<size_t>(run_.count - run_at_, end - out);
    if (const char* packed = run_.packed) {
#pragma GCC unroll 4
      for (size_t i = 0, bit = run_at_ * width; i < taken; ++i, bit += width) {
        const uint64_t index = Load<uint64_t>(packed + bit / 8) >> bit % 8 & mask;
        Require(index < size);
        out[i] = dictionary[index];
      }
    } else {
      Require(run_.value < size);
      std::fill_n(out, taken, dictionary[run_.value]);
    }
    out += taken, run_at_ += taken;
  }
}

void ColumnReader::DecodePlain(std::string_view& bytes, size_t count, void* out) const {
  if (shape_.physical == Physical::kByteArray) {
    std::string_view rest = bytes;
    for (size_t i = 0; i < count; ++i) static_cast<uint64_t*>(out)[i] = Fingerprint(CutSized(rest));
    bytes = rest;
  } else if (shape_.physical == Physical::kInt32) {
    const char* in = CutFront(bytes, 4 * count).data();
    for (size_t i = 0; i < count; ++i) static_cast<int64_t*>(out)[i] = Load<int32_t>(in + 4 * i);
  } else {
    CutFront(bytes, count * value_size()).copy(static_cast<char*>(out), count * value_size());
  }
}

OwnArray ColumnReader::Take() {
  OwnArray values{TypeOf(shape_.physical), int64_t(slot_levels_.size())};
  values.data = values_.data() ? std::move(values_) : pool_->Take(0);
  values.SetValidity(slot_levels_.data(), value_level_, *pool_);
  usual_slots_ = slot_levels_.size();
  slot_levels_.clear();
  if (!shape_.is_list) return values;

  OwnArray lists{Array::Type::kList, int64_t(offsets_.size())};
  offsets_.push_back(values.length);
  lists.offsets = pool_->Take(offsets_.size() * sizeof(int32_t));
  std::copy(offsets_.begin(), offsets_.end(), lists.offsets.as<int32_t>());
  lists.SetValidity(list_levels_.data(), true, *pool_);
  lists.children.push_back(std::move(values));
  offsets_.clear(), list_levels_.clear();
  return lists;
}

}  // namespace light::parquet
