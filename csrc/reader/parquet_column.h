// Decodes the pages of one Parquet column chunk into Arrow arrays. Strings become their hashes, so
// that an entry of the dictionary is hashed once, and no string is copied.
#pragma once

#include <string_view>
#include <vector>

#include "reader/arrow_export.h"
#include "reader/parquet_page.h"

namespace light::parquet {

enum class Physical { kInt32, kInt64, kFloat, kDouble, kByteArray };

// A column of single values, or of lists of them.
struct ColumnShape {
  Physical physical;
  bool nullable;  // a value may be null
  bool is_list, nullable_list;
};

class ColumnReader {
 public:
  // `values` counts those of the whole chunk, as its pages do.
  ColumnReader(ColumnShape shape, int64_t values, Pool& pool);

  // Decodes until it holds so many rows, and returns false if it needs another page for that.
  bool Fill(int64_t rows);
  // `body` is decompressed. Only a page of version 2 has `levels` apart from it.
  void AddPage(const PageHeader& header, std::string_view levels, std::string_view body);
  // The rows that it holds.
  OwnArray Take();

  bool at_end() const { return values_left_ == 0 && at_ == count_; }

 private:
  void CutLevels(const PageHeader& header, int32_t size, uint8_t most, std::vector<uint8_t>& out);
  bool FindLists(int64_t rows);
  void DecodeSlots(size_t first);
  template <typename Word>
  void Decode(const uint8_t* levels, size_t slots, Word* out);
  template <typename Word>
  void LookUp(size_t count, Word* out);
  void DecodePlain(std::string_view& bytes, size_t count, void* out) const;
  size_t value_size() const { return shape_.physical == Physical::kFloat ? 4 : 8; }

  ColumnShape shape_;
  uint8_t slot_level_, value_level_;  // the least definition levels of a list's item, and a value
  int64_t values_left_;               // in pages still to come
  Pool* pool_;

  Buffer dictionary_;
  size_t dictionary_size_ = 0;

  // The current page.
  Buffer page_;
  std::string_view rest_;
  std::vector<uint8_t> repetitions_, definitions_;
  size_t at_ = 0, count_ = 0;  // among its levels
  bool has_indices_ = false;
  Runs indices_;
  Runs::Run run_;
  size_t run_at_ = 0;

  // The rows so far. A slot is a value or a null.
  Buffer values_;
  size_t usual_slots_ = 0;
  std::vector<uint8_t> slot_levels_, list_levels_;
  std::vector<int32_t> offsets_;
};

}  // namespace light::parquet
