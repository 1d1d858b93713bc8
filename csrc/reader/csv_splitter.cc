#include "reader/csv_splitter.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "reader/csv_fields.h"
#include "text/cells.h"
#include "text/hash.h"

namespace light {
namespace {

using std::string_view;

// Lines that stay in the processor's cache while one column after another is taken from them.
constexpr size_t kTileBytes = 16 << 10, kLeastTileRows = 64;
constexpr size_t kShortCell = 16;  // bytes that are copied at once

Array::Type TypeOf(CellForm form) {
  if (form == CellForm::kText) return Array::Type::kBytes;
  if (form == CellForm::kNumber) return Array::Type::kDouble;
  return form == CellForm::kInteger ? Array::Type::kInt64 : Array::Type::kIdHash;
}

bool AreDigits(string_view text) {
  bool all = !text.empty();
  for (const char c : text) all &= uint8_t(c - '0') < 10;
  return all;
}

bool IsWhole(string_view text) { return AreDigits(text.substr(text[0] == '-')); }

// Each takes a cell that is not null, and returns false if it does not have the form.
bool ToNumber(string_view cell, double& out, uint8_t& valid) {
  const std::optional<double> number = text::ToNumber(cell);
  valid = !std::isnan(out = number.value_or(0));
  return number.has_value();
}

bool ToInteger(string_view cell, int64_t& out, uint8_t&) {
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), out);
  return error == std::errc() && end == cell.end();
}

template <CellForm kForm>
bool ToId(string_view cell, uint64_t& out, uint8_t&) {
  if (kForm == CellForm::kId || kForm == CellForm::kWholeId) cell = text::WithoutZeroFraction(cell);
  out = Fingerprint(cell);
  if (kForm == CellForm::kWholeId) return IsWhole(cell);
  return kForm != CellForm::kDigitsId || AreDigits(cell);
}

}  // namespace

class CsvSplitter::Tile {
 public:
  // `ends[-1]` is -1, where a field before the first would end.
  Tile(const char* text, const uint32_t* ends, size_t width, const FoundFields& found)
      : text_(text),
        ends_(ends),
        width_(width),
        rows_(found.lines),
        is_bare_(!found.has_quotes && !found.has_returns) {}

  // Empty if it is null.
  [[gnu::always_inline]] string_view Cell(size_t row, size_t field) const {
    const uint32_t* stop = ends_ + row * width_ + field;
    const char *begin = text_ + uint32_t(stop[-1] + 1), *end = text_ + *stop;
    if (!is_bare_) {
      end -= end > begin && end[-1] == '\r';
      const bool quoted = *begin == '"';
      begin += quoted, end -= quoted;
    }
    const bool is_hive_null = end - begin == 2 && Load<uint16_t>(begin) == Load<uint16_t>("\\N");
    return {begin, is_hive_null ? 0 : size_t(end - begin)};
  }

  // Appends a column's cells to `array`, and returns false if one does not have the form.
  bool Append(Request request, OwnArray& array, uint8_t* valid, const char* limit,
              Pool& pool) const {
    using Form = CellForm;
    const size_t field = request.field;
    switch (request.form) {
      case Form::kNumber:
        return Convert<double, ToNumber>(field, array, valid);
      case Form::kInteger:
        return Convert<int64_t, ToInteger>(field, array, valid);
      case Form::kVerbatimId:
        return Convert<uint64_t, ToId<Form::kVerbatimId>>(field, array, valid);
      case Form::kId:
        return Convert<uint64_t, ToId<Form::kId>>(field, array, valid);
      case Form::kWholeId:
        return Convert<uint64_t, ToId<Form::kWholeId>>(field, array, valid);
      case Form::kDigitsId:
        return Convert<uint64_t, ToId<Form::kDigitsId>>(field, array, valid);
      default:
        return Copy(field, array, valid, limit, pool), true;
    }
  }

 private:
  template <typename T, bool (*kConvert)(string_view, T&, uint8_t&)>
  bool Convert(size_t field, OwnArray& array, uint8_t* __restrict valid) const {
    const Tile tile = *this;
    T* __restrict out = array.data.as<T>() + array.length;
    for (size_t row = 0; row < tile.rows_; ++row) {
      const string_view cell = tile.Cell(row, field);
      out[row] = 0, valid[row] = !cell.empty();
      if (!cell.empty() && !kConvert(cell, out[row], valid[row])) return false;
    }
    array.length += rows_;
    return true;
  }

  void Copy(size_t field, OwnArray& array, uint8_t* __restrict valid, const char* limit,
            Pool& pool) const {
    const Tile tile = *this;
    int32_t* __restrict offsets = array.offsets.as<int32_t>() + array.length;
    for (size_t row = 0; row < tile.rows_; ++row) {
      const size_t size = tile.Cell(row, field).size();
      offsets[row + 1] = offsets[row] + size, valid[row] = size > 0;
    }
    pool.Grow(array.data, offsets[0], offsets[rows_] + kShortCell);
    char* __restrict out = array.data.data();
    for (size_t row = 0; row < tile.rows_; ++row) {
      const string_view cell = tile.Cell(row, field);
      if (cell.size() <= kShortCell && size_t(limit - cell.data()) >= kShortCell) {
        std::memcpy(out + offsets[row], cell.data(), kShortCell);
      } else {
        std::memcpy(out + offsets[row], cell.data(), cell.size());
      }
    }
    array.length += rows_;
  }

  const char* text_;
  const uint32_t* ends_;
  size_t width_, rows_;
  bool is_bare_;  // of quotes and carriage returns
};

CsvSplitter::CsvSplitter(char delimiter, size_t width, std::vector<std::string> names)
    : delimiter_(delimiter), width_(width) {
  names.emplace_back();
  for (const std::string& name : names) names_.push_back(Fingerprint(name));
  std::sort(names_.begin(), names_.end());
}

// The hash of a null is among those of the names.
bool CsvSplitter::IsData(const Tile& tile, size_t row) const {
  for (size_t field = 0; field < width_; ++field) {
    const string_view cell = tile.Cell(row, field);
    if (!cell.empty() && !std::binary_search(names_.begin(), names_.end(), Fingerprint(cell))) {
      return true;
    }
  }
  return false;
}

std::optional<CsvSplitter::Result> CsvSplitter::Split(string_view block,
                                                      const std::vector<Request>& requests,
                                                      Pool& pool) const {
  const size_t rows = LIGHT_SIMD(CountLines)(block);
  if (!rows || rows * width_ > block.size() || block.size() > INT32_MAX || block.back() != '\n' ||
      block.substr(0, 3) == "\ufeff" || string_view("\"\r\n\\").find(delimiter_) != block.npos) {
    return std::nullopt;
  }
  Result result{int64_t(rows)};
  for (const Request& request : requests) {
    if (request.field >= width_) return std::nullopt;
    OwnArray& array = result.columns.emplace_back(OwnArray{TypeOf(request.form)});
    const bool is_text = request.form == CellForm::kText;
    array.data = pool.Take(is_text ? 0 : rows * 8);
    if (!is_text) continue;
    array.offsets = pool.Take((rows + 1) * sizeof(int32_t));
    *array.offsets.as<int32_t>() = 0;
  }

  const Buffer valid = pool.Take(rows * requests.size());
  Buffer stops;
  const size_t tile_bytes = std::max(kTileBytes, block.size() / rows * kLeastTileRows);
  for (size_t begin = 0, done = 0; begin < block.size();) {
    const size_t end = block.find('\n', std::min(begin + tile_bytes, block.size() - 1)) + 1;
    const string_view lines = block.substr(begin, end - begin);
    pool.Grow(stops, 0, (1 + lines.size() + FoundFields::kSlack) * sizeof(uint32_t));
    uint32_t* ends = stops.as<uint32_t>() + 1;
    ends[-1] = -1;
    const FoundFields found = LIGHT_SIMD(FindFields)(lines, delimiter_, ends);
    if (!found.is_tidy || found.fields != found.lines * width_) return std::nullopt;
    const Tile tile(lines.data(), ends, width_, found);
    for (size_t row = 0; row < found.lines; ++row) {
      if (lines[ends[(row + 1) * width_ - 1]] != '\n' || !IsData(tile, row)) return std::nullopt;
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      OwnArray& array = result.columns[i];
      if (size_t(array.length) < done) continue;  // a misfit
      if (!tile.Append(requests[i], array, valid.as<uint8_t>() + i * rows + done, block.end(),
                       pool)) {
        result.misfits.push_back(i);
      }
    }
    begin = end, done += found.lines;
  }
  if (!result.misfits.empty()) result.columns.clear();
  for (size_t i = 0; i < result.columns.size(); ++i) {
    result.columns[i].SetValidity(valid.as<uint8_t>() + i * rows, true, pool);
  }
  return result;
}

}  // namespace light
