// Values to text, equal to tf.strings.as_string, which follows printf.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/simd.h"

namespace light {

struct Style {
  char notation = 'f';  // printf's 'f', 'e' or 'g'
  char flag = 0;        // none, or one of printf's " +-0#"
  int precision = -1;   // negative: the default
  int width = 0;
};

// Laid out like a small tensorflow::tstring, so that a string tensor is written in place.
struct ShortText {
  static constexpr int kCapacity = 22;

  std::string_view view() const { return {chars, size_t{size_times_4} / 4}; }

  uint8_t size_times_4;
  char chars[kCapacity + 1];
};

// Formats any value in any style, one at a time. A result is valid until the next call.
class Formatter {
 public:
  explicit Formatter(const Style& style);

  std::string_view operator()(int64_t value);
  std::string_view operator()(uint64_t value);
  std::string_view operator()(double value);
  std::string_view operator()(std::complex<double> value);
  std::string_view operator()(std::string_view value);
  std::string_view operator()(bool value) { return value ? "true" : "false"; }

  // Formats the common cases a vector at a time, and leaves the other texts empty.
  // Returns whether it left none.
  bool TryAll(const int64_t* values, size_t count, ShortText* out) const;
  bool TryAll(const uint64_t* values, size_t count, ShortText* out) const;
  bool TryAll(const double* values, size_t count, ShortText* out) const;

 private:
  // Each of these writes at `out` and returns the end of what it wrote.
  char* Sign(bool negative, char* out) const;
  char* Real(double value, char* out) const;
  char* Fixed(double magnitude, char* out) const;
  char* Significant(double magnitude, char* out) const;
  // Widens [begin, end). Zeros go at `digits`, if that is given.
  char* Pad(char* begin, char* digits, char* end) const;

  bool SuitsVectors() const;
  char* Reserve(size_t numbers);

  Style style_;        // with the default precision filled in
  size_t text_limit_;  // how much of a string is kept
  std::vector<char> buffer_;
};

// The vector code behind TryAll, for styles with no flag but '0' and a definite precision.
LIGHT_SIMD_DECLARE(void FormatIntegers(const uint64_t* values, size_t count, bool is_signed,
                                       const Style& style, ShortText* out))
LIGHT_SIMD_DECLARE(bool FormatReals(const double* values, size_t count, const Style& style,
                                    ShortText* out))
inline constexpr int kMaxVectorPrecision = 12;

// A table with the indices -128 to 128.
const double* PowersOf10();

}  // namespace light
