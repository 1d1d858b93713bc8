// Splits tidy blocks of CSV into Arrow arrays. Any other block is left to pyarrow.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reader/arrow_export.h"

namespace light {

// What the cells of a column become. An empty cell, or \N, is null in each.
enum class CellForm {
  kText,
  kNumber,      // a double, by text::ToNumber; null for a missing value
  kInteger,     // of up to 18 digits and a sign
  kVerbatimId,  // the hash of the text
  kId,          // the hash of text::WithoutZeroFraction
  kWholeId,     // the same, and that must be digits and a sign
  kDigitsId,    // the hash of the text, which must be digits
};

class CsvSplitter {
 public:
  struct Request {
    size_t field;
    CellForm form;
  };
  struct Result {
    int64_t rows;
    std::vector<OwnArray> columns;
    std::vector<size_t> misfits;  // the requests with a cell that does not have their form
  };

  // A row that holds nothing but `names` may be a header.
  CsvSplitter(char delimiter, size_t width, std::vector<std::string> names);

  // Takes whole lines. Gives nothing unless each is a row of `width` fields with tidy quotes, and
  // neither empty nor perhaps a header.
  std::optional<Result> Split(std::string_view block, const std::vector<Request>& requests,
                              Pool& pool) const;

 private:
  class Tile;
  bool IsData(const Tile& tile, size_t row) const;

  const char delimiter_;
  const size_t width_;
  std::vector<uint64_t> names_;  // their hashes, sorted
};

}  // namespace light
