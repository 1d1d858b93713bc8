// Raw values to a column's values, whichever file format they came from.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "reader/plan.h"
#include "text/cells.h"
#include "text/hash.h"

namespace light {

// The Fingerprint of an id's text. Only columns of ids come so.
enum class IdHash : uint64_t {};

// The raw value that stands for a null.
template <typename In>
In Missing() {
  if constexpr (std::is_same_v<In, int64_t>) return kMissingId;
  if constexpr (std::is_same_v<In, IdHash>) return IdHash{Fingerprint({})};
  return std::numeric_limits<In>::quiet_NaN();  // of a string_view, the empty one
}

template <typename Out>
Out Padding() {
  if constexpr (std::is_same_v<Out, int64_t>) return kNoBucket;
  return Missing<Out>();
}

namespace convert {

template <typename Float>
void ToWholeNumbers(const Column& column, const Float* in, size_t count, int64_t* out) {
  constexpr Float kExactBelow = int64_t{1} << std::numeric_limits<Float>::digits;
  for (size_t i = 0; i < count; ++i) {
    const bool exact = std::abs(in[i]) < kExactBelow;
    out[i] = exact ? int64_t(in[i]) : kMissingId;
    if (exact ? out[i] == in[i] : std::isnan(in[i])) continue;
    throw RowError(i, fmt::format("\"{}\" holds {}, {}. Read it as a number, or store it as "
                                  "integers or strings.",
                                  column.name, in[i],
                                  exact ? "which is no whole number"
                                        : "a float too large to be an exact whole number"));
  }
}

// The value in cell `index` as a number.
template <typename In>
double ToNumber(const Column& column, In in, size_t index) {
  if constexpr (std::is_same_v<In, std::string_view>) {
    const bool label = column.value == Value::kLabel;
    const std::optional<double> number = label ? text::ToLabel(in) : text::ToNumber(in);
    if (number || column.lenient) return number.value_or(NAN);
    throw RowError(index, fmt::format("\"{}\" holds {:?}, {}.", column.name, in.substr(0, 80),
                                      label ? "but a label is 0 or 1" : "which is no number"));
  } else {
    return in == Missing<In>() ? NAN : double(in);
  }
}

template <typename In>
void ToFloats(const Column& column, const In* in, size_t count, float* out) {
  if (column.value != Value::kLabel || column.lenient) {
    for (size_t i = 0; i < count; ++i) {
      if constexpr (std::is_arithmetic_v<In>) {
        out[i] = in[i] == Missing<In>() ? NAN : float(in[i]);
      } else {
        out[i] = ToNumber(column, in[i], i);
      }
    }
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    const double label = ToNumber(column, in[i], i);
    out[i] = label == 1;
    if ((label == 1) | (label == column.non_click)) continue;
    throw RowError(i, fmt::format("\"{}\" holds {}, but a label is {} or 1.", column.name, label,
                                  column.non_click));
  }
}

// Goes through float32, as the export does when it is given the number.
template <typename In>
void ToLenientIds(const Column& column, const In* in, size_t count, int64_t* out) {
  constexpr float kExactBelow = 1 << std::numeric_limits<float>::digits;
  for (size_t i = 0; i < count; ++i) {
    const float number = ToNumber(column, in[i], i);
    const bool whole = std::abs(number) < kExactBelow && int64_t(number) == number;
    out[i] = whole ? int64_t(number) : kMissingId;
  }
}

// Compares the value, not the bucket, which a real id may share.
template <typename In>
void DropPadding(const Column& column, const In* in, size_t count, int64_t* out) {
  In padding;
  if constexpr (std::is_same_v<In, std::string_view>) {
    padding = column.padding;
  } else {
    const std::string& text = column.padding;
    int64_t number;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) return;
    padding = number;
  }
  for (size_t i = 0; i < count; ++i) out[i] = in[i] == padding ? kNoBucket : out[i];
}

}  // namespace convert

// The index in a RowError from here is that of a value.
template <typename In, typename Out>
void Convert(const Column& column, const In* in, size_t count, Out* out) {
  constexpr bool kFromText = std::is_same_v<In, std::string_view>;
  constexpr bool kToText = std::is_same_v<Out, std::string_view>;
  if constexpr (std::is_same_v<Out, int64_t>) {
    if (column.value == Value::kId) {
      const Buckets buckets(column.buckets);
      if (column.lenient) {
        convert::ToLenientIds(column, in, count, out);
        LIGHT_SIMD(HashIntegers)(out, count, buckets, kNoBucket, out);
      } else if constexpr (kFromText) {
        for (size_t i = 0; i < count; ++i) out[i] = in[i].empty() ? kNoBucket : buckets.Of(in[i]);
      } else if constexpr (std::is_same_v<In, int64_t>) {
        LIGHT_SIMD(HashIntegers)(in, count, buckets, kNoBucket, out);
      } else {
        convert::ToWholeNumbers(column, in, count, out);
        LIGHT_SIMD(HashIntegers)(out, count, buckets, kNoBucket, out);
      }
      if (!column.padding.empty()) convert::DropPadding(column, in, count, out);
      return;
    }
  }
  if constexpr (std::is_same_v<Out, float>) {
    if (!kFromText || column.value != Value::kFloat)
      return convert::ToFloats(column, in, count, out);
  }
  if constexpr (kFromText != kToText) {
    throw RowError(
        0, fmt::format("\"{}\" holds {}, but is read as {}.", column.name,
                       kFromText ? "strings" : "numbers", kToText ? "strings" : "a number"));
  } else if constexpr (std::is_same_v<In, Out>) {
    std::copy_n(in, count, out);
  } else if constexpr (std::is_same_v<Out, int64_t>) {
    convert::ToWholeNumbers(column, in, count, out);
  }
}

template <typename Out>
void Convert(const Column& column, const IdHash* in, size_t count, Out* out) {
  if constexpr (std::is_same_v<Out, int64_t>) {
    const Buckets buckets(column.buckets);
    const uint64_t missing = Fingerprint({}), padding = Fingerprint(column.padding);
    for (size_t i = 0; i < count; ++i) {
      const auto hash = uint64_t(in[i]);
      out[i] = buckets.Of(hash) | -int64_t((hash == missing) | (hash == padding));
    }
  } else {
    throw Error(Code::kInternal, "Hashes were given for a column that holds no ids.");
  }
}

}  // namespace light
