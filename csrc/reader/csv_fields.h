// Finds the fields in lines of CSV, a vector of bytes at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/simd.h"

namespace light {

struct FoundFields {
  static constexpr size_t kSlack = 8;  // further ends that may be written

  size_t fields = 0, lines = 0;
  bool has_quotes = false, has_returns = false;
  // Each quote is the first or last byte of a field, no backslash stands before one, no field
  // holds a line end, and a line feed follows each carriage return.
  bool is_tidy = true;
};

LIGHT_SIMD_DECLARE(size_t CountLines(std::string_view text))

// Writes where each field ends: the offset of the delimiter or line feed after it.
LIGHT_SIMD_DECLARE(FoundFields FindFields(std::string_view lines, char delimiter, uint32_t* ends))

}  // namespace light
