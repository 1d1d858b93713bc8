// What the reader throws.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace light {

// The numbers are TensorFlow's status codes.
enum class Code {
  kCancelled = 1,
  kInvalidArgument = 3,
  kNotFound = 5,
  kPermissionDenied = 7,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
};

struct Error : std::runtime_error {
  Error(Code code, const std::string& message) : std::runtime_error(message), code(code) {}
  Code code;
};

// An error in one of several rows, thrown by code that does not know where they came from.
struct RowError : Error {
  RowError(size_t row, const std::string& message, Code code = Code::kInvalidArgument)
      : Error(code, message), row(row) {}
  size_t row;
};

}  // namespace light
