// Builds one column of a batch from cells: the lists of raw values that its rows hold.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "reader/plan.h"

namespace light {

// A flat array that becomes a tensor without a copy. Bytes are string_views into blocks.
struct Output {
  enum class Type { kInt64, kFloat, kBytes };
  Type type;
  Buffer buffer;
  size_t count;
};

// Decoders write raw values (int64_t, float, double, string_view or IdHash) to a small staging
// area. It is converted, hashed and laid out a few thousand values at a time, while it is in the
// cache. The index in a RowError from here is that of a cell, counted from Begin.
class Builder {
 public:
  Builder(const Column& column, Pool& pool);

  const Column& column() const { return column_; }
  size_t cells() const { return lengths_.size(); }
  // Of each cell, before the cut to `keep`; kAbsent for none.
  const std::vector<int32_t>& lengths() const { return lengths_; }
  static constexpr int32_t kAbsent = -1;

  void Begin(size_t rows);

  // Room for up to `most` values, which Close or CloseSingles then claims.
  template <typename T>
  T* Open(size_t most) {
    if (flush_ != &Builder::FlushAs<T> || staged_ + most > kStagingValues) {
      Restage(&Builder::FlushAs<T>, most * sizeof(T));
    }
    return staging_.as<T>() + staged_;
  }
  void Close(int32_t count) { lengths_.push_back(count), staged_ += count; }
  // For cells of one value or none: room for the lengths of up to `most`, each 1 until it is set.
  int32_t* OpenSingles(size_t most) {
    lengths_.resize(lengths_.size() + most, 1);
    return &*(lengths_.end() - most);
  }
  void CloseSingles(size_t unused_cells, size_t values) {
    lengths_.resize(lengths_.size() - unused_cells);
    staged_ += values;
  }
  void Absent() { lengths_.push_back(kAbsent); }
  // In a sequence column, ends a row's list of cells.
  void CloseSequence() { sequence_splits_.push_back(cells()); }
  void AbsentSequence();
  // The index of the row that holds a cell.
  size_t OwnerOf(size_t cell) const;

  void Flush() { (this->*flush_)(); }

  // Appends the values; then the cells' splits if ragged; then the rows' splits if a sequence
  // that is not padded.
  void Finish(std::vector<Output>& outputs);

  // While it is set, the nanoseconds spent on hashing are added to it.
  std::optional<int64_t> hash_time;

 private:
  static constexpr size_t kStagingValues = 2048;
  using Flusher = void (Builder::*)();

  void Restage(Flusher flush, size_t bytes);
  template <typename In>
  void FlushAs();
  template <typename In>
  size_t Trim(In* values) const;
  template <typename In, typename Out>
  void Store(In* values);
  template <typename Out>
  void Spread(Out* values, size_t count) const;
  template <typename Out>
  void CutSequences();
  bool LengthsFit() const;
  void CheckLength(size_t cell) const;
  size_t Kept(size_t cell) const;

  const Column& column_;
  Pool& pool_;
  const Output::Type type_;

  Buffer staging_;
  size_t staged_ = 0;
  Flusher flush_;

  std::vector<int32_t> lengths_;
  size_t flushed_ = 0;  // cells
  std::vector<int64_t> sequence_splits_;
  Buffer values_;
  size_t count_ = 0;
};

Output ToOutput(const std::vector<int64_t>& numbers, Pool& pool);

}  // namespace light
