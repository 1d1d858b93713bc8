#include "reader/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "base/counters.h"
#include "base/error.h"
#include "reader/convert.h"

namespace light {
namespace {

Output::Type TypeOf(Value value) {
  if (value == Value::kBytes) return Output::Type::kBytes;
  return value == Value::kInt64 || value == Value::kId ? Output::Type::kInt64
                                                       : Output::Type::kFloat;
}

size_t SizeOf(Output::Type type) {
  return type == Output::Type::kBytes   ? sizeof(std::string_view)
         : type == Output::Type::kInt64 ? 8
                                        : 4;
}

template <typename Out>
Out FromBytes(const std::string& bytes) {
  if constexpr (std::is_arithmetic_v<Out>) {
    return Load<Out>(bytes.data());
  } else {
    return bytes;
  }
}

}  // namespace

Builder::Builder(const Column& column, Pool& pool)
    : column_(column),
      pool_(pool),
      type_(TypeOf(column.value)),
      staging_(pool.Take(kStagingValues * sizeof(std::string_view))),
      flush_(&Builder::FlushAs<int64_t>) {}

void Builder::Begin(size_t rows) {
  // A ragged batch is about as large as the one before.
  const size_t expected = column_.layout == Layout::kRagged ? count_ : rows * column_.width;
  values_ = pool_.Take(expected * SizeOf(type_));
  lengths_.clear();
  sequence_splits_.assign(1, 0);
  staged_ = flushed_ = count_ = 0;
}

void Builder::AbsentSequence() {
  if (!column_.sequence_required) return CloseSequence();
  throw RowError(cells(),
                 fmt::format("\"{}\" is missing, and allow_missing is off.", column_.name));
}

size_t Builder::OwnerOf(size_t cell) const {
  if (!column_.sequence) return cell;
  return std::upper_bound(sequence_splits_.begin(), sequence_splits_.end(), cell) -
         sequence_splits_.begin() - 1;
}

void Builder::Restage(Flusher flush, size_t bytes) {
  Flush();
  flush_ = flush;
  pool_.Grow(staging_, 0, bytes);
}

template <typename In>
void Builder::FlushAs() {
  if (flushed_ == cells()) return;
  In* values = staging_.as<In>();
  if (type_ == Output::Type::kInt64) Store<In, int64_t>(values);
  if (type_ == Output::Type::kFloat) Store<In, float>(values);
  if (type_ == Output::Type::kBytes) Store<In, std::string_view>(values);
  flushed_ = cells();
  staged_ = 0;
}

template void Builder::FlushAs<int64_t>();
template void Builder::FlushAs<IdHash>();
template void Builder::FlushAs<float>();
template void Builder::FlushAs<double>();
template void Builder::FlushAs<std::string_view>();

size_t Builder::Kept(size_t cell) const {
  const int64_t length = std::max(lengths_[cell], 0);
  return column_.keep ? std::min(length, column_.keep) : length;
}

// Moves the values that count to the front, and returns how many they are.
template <typename In>
size_t Builder::Trim(In* values) const {
  if (!column_.keep) return staged_;
  const In* end = values;
  size_t count = 0;
  for (size_t cell = flushed_; cell < cells(); ++cell) {
    const size_t kept = Kept(cell);
    end += std::max(lengths_[cell], 0);
    if (end - kept != values + count) std::copy(end - kept, end, values + count);
    count += kept;
  }
  return count;
}

template <typename In, typename Out>
void Builder::Store(In* values) {
  const int32_t width = column_.width;
  const bool dense = column_.layout != Layout::kRagged;
  if (!column_.keep && (dense || width > 1) && !LengthsFit()) {
    for (size_t cell = flushed_; cell < cells(); ++cell) CheckLength(cell);
  }

  const size_t count = Trim(values), laid_out = dense ? (cells() - flushed_) * width : count;
  pool_.Grow(values_, count_ * sizeof(Out), (count_ + laid_out) * sizeof(Out));
  Out* out = values_.as<Out>() + count_;
  try {
    std::optional<Stopwatch> wall;
    if (hash_time && column_.value == Value::kId) wall = Stopwatch::Wall();
    if (count) Convert(column_, values, count, out);
    if (wall) *hash_time += wall->Lap();
  } catch (RowError& error) {  // its index is that of a value, and must become that of a cell
    size_t cell = flushed_;
    for (size_t seen = Kept(cell); seen <= error.row; seen += Kept(cell)) ++cell;
    error.row = cell;
    throw;
  }
  if (count < laid_out) Spread(out, count);
  count_ += laid_out;
}

// Pads each cell to `width` values. It goes from the back, so that nothing is overwritten.
template <typename Out>
void Builder::Spread(Out* values, size_t count) const {
  const size_t width = column_.width;
  const bool padded = column_.layout == Layout::kPadded;
  if (width == 1) {  // values go missing at random, so this does without a branch
    const Out filler = padded ? Padding<Out>() : FromBytes<Out>(column_.fill[0]);
    const int32_t* lengths = &lengths_[flushed_];
    for (size_t cell = cells() - flushed_; cell-- > 0;) {
      const bool present = lengths[cell] > 0;
      count -= present;
      const Out* choices[] = {&filler, values + count};
      values[cell] = *choices[present];
    }
    return;
  }
  for (size_t cell = cells(); cell-- > flushed_;) {
    Out* target = values + (cell - flushed_) * width;
    const size_t kept = Kept(cell);
    count -= kept;
    std::memmove(target, values + count, kept * sizeof(Out));
    if (padded) {
      std::fill(target + kept, target + width, Padding<Out>());
    } else if (kept < width) {
      std::transform(column_.fill.begin(), column_.fill.end(), target, FromBytes<Out>);
    }
  }
}

// True only if CheckLength would pass each new cell.
bool Builder::LengthsFit() const {
  const int32_t width = column_.width;
  const bool optional = column_.layout != Layout::kFixed || int32_t(column_.fill.size()) == width;
  const int32_t other = optional ? kAbsent : width;
  int32_t odd = 0;
  for (size_t cell = flushed_; cell < cells(); ++cell) {
    odd |= (lengths_[cell] != width) & (lengths_[cell] != other);
  }
  return !odd;
}

void Builder::CheckLength(size_t cell) const {
  const int64_t length = lengths_[cell], width = column_.width;
  const auto fail = [&](std::string_view cause) {
    throw RowError(cell, fmt::format("\"{}\" {}.", column_.name, cause));
  };
  if (column_.layout == Layout::kPadded) {
    if (length <= width) return;
    fail(fmt::format("holds {} values, but is read as one. To read a list, give it a length",
                     length));
  } else if (column_.layout == Layout::kRagged) {
    if (Kept(cell) % width == 0) return;
    fail(fmt::format("holds {} values, which is no multiple of its shape's {}", length, width));
  } else if (length == kAbsent) {
    if (int64_t(column_.fill.size()) == width) return;
    fail(column_.value == Value::kLabel ? "is missing, but every row needs a label"
                                        : "is missing, and has no default_value");
  } else if (length != width) {
    fail(fmt::format("holds {} values, but its shape needs {}", length, width));
  }
}

template <typename Out>
void Builder::CutSequences() {
  const int64_t keep = column_.sequence_keep, rows = sequence_splits_.size() - 1;
  Buffer kept = pool_.Take((column_.sequence_padded ? rows * keep : count_) * sizeof(Out));
  const Out* values = values_.as<Out>();
  Out* next = kept.as<Out>();
  for (int64_t row = 0, begin = 0; row < rows; ++row) {
    const int64_t end = sequence_splits_[row + 1], count = std::min(end - begin, keep);
    next = std::copy(values + end - count, values + end, next);
    if (column_.sequence_padded) next = std::fill_n(next, keep - count, Padding<Out>());
    sequence_splits_[row + 1] = next - kept.as<Out>();
    begin = end;
  }
  count_ = sequence_splits_.back();
  values_ = std::move(kept);
}

void Builder::Finish(std::vector<Output>& outputs) {
  Flush();
  if (column_.sequence_keep) {
    type_ == Output::Type::kFloat ? CutSequences<float>() : CutSequences<int64_t>();
  }
  outputs.push_back({type_, std::move(values_), count_});
  if (column_.layout == Layout::kRagged) {
    Buffer buffer = pool_.Take((cells() + 1) * sizeof(int64_t));
    int64_t* splits = buffer.as<int64_t>();
    splits[0] = 0;
    for (size_t cell = 0; cell < cells(); ++cell) splits[cell + 1] = splits[cell] + Kept(cell);
    outputs.push_back({Output::Type::kInt64, std::move(buffer), cells() + 1});
  }
  if (column_.sequence && !column_.sequence_padded) {
    outputs.push_back(ToOutput(sequence_splits_, pool_));
  }
}

Output ToOutput(const std::vector<int64_t>& numbers, Pool& pool) {
  Buffer buffer = pool.Take(numbers.size() * sizeof(int64_t));
  std::copy(numbers.begin(), numbers.end(), buffer.as<int64_t>());
  return {Output::Type::kInt64, std::move(buffer), numbers.size()};
}

}  // namespace light
