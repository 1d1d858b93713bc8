// The header of a Parquet page, and the run-length encoding of its levels and indices.
//
// Core decodes only the usual pages of intact files. For all else it throws, and pyarrow reads the
// row group again. So a check here may be stricter than pyarrow's, but never laxer.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/error.h"

namespace light::parquet {

inline void Require(bool holds) {
  if (!holds) throw Error(Code::kDataLoss, "This Parquet page is left to pyarrow.");
}

struct PageHeader {
  enum class Type { kData = 0, kDictionary = 2, kDataV2 = 3 };

  // Empty if `bytes` end before the header does.
  static std::optional<PageHeader> Parse(std::string_view bytes);

  Type type;
  int64_t size;                      // of the header
  int32_t stored_size, plain_size;   // of what follows, as it is stored and decompressed
  std::optional<uint32_t> checksum;  // of the stored bytes
  int32_t values;                    // nulls and empty lists count
  bool has_indices;                  // into the dictionary, in place of plain values
  bool rle_repetitions = true, rle_definitions = true;
  // Version 2 keeps its levels in front of the compressed bytes.
  int32_t repetition_size = 0, definition_size = 0;
  bool compressed = true;
};

// Numbers of `width` bits, in runs that either repeat one or pack several.
class Runs {
 public:
  static constexpr size_t kSlack = 8;  // bytes after the runs that can be read

  struct Run {
    size_t count = 0;
    const char* packed = nullptr;  // or null, if it repeats `value`
    uint32_t value = 0;
  };

  Runs() = default;
  Runs(std::string_view bytes, int width) : bytes_(bytes), width_(width) {}

  int width() const { return width_; }
  Run Next();

 private:
  std::string_view bytes_;
  int width_ = 0;
};

// Writes `count` levels of at most `most`, which is 1, 2 or 3, and up to 7 bytes more.
void DecodeLevels(std::string_view bytes, uint8_t most, size_t count, uint8_t* out);

}  // namespace light::parquet
