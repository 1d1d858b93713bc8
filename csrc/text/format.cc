#include "text/format.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>

namespace light {
namespace {

constexpr int kQuickPlaces = 15;       // fit a double's integers
constexpr int kExactDigits = 767;      // no double has more
constexpr size_t kLongestWhole = 330;  // the largest double, with sign, point and room to spare

template <typename T>
char* Integer(T value, char* out) {
  return fmt::format_to(out, FMT_COMPILE("{}"), value);
}

// Like stock TensorFlow, takes subnormals for zero on threads that are set to flush them.
double Flushed(double x) { return x == 0 ? 0 : x; }

char* Exponent(int exponent, char* out) {
  const unsigned size = std::abs(exponent);
  *out++ = 'e';
  *out++ = exponent < 0 ? '-' : '+';
  *out = '0';
  return Integer(size, out + (size < 10));
}

bool LeaveAll(size_t count, ShortText* out) {
  for (size_t i = 0; i < count; ++i) out[i].size_times_4 = 0;
  return false;
}

}  // namespace

const double* PowersOf10() {
  static const auto table = [] {
    std::array<double, 257> powers;
    for (int i = 0; i < 257; ++i) powers[i] = std::pow(10.0, i - 128);
    return powers;
  }();
  return &table[128];
}

Formatter::Formatter(const Style& style)
    : style_(style), text_limit_(style.precision < 0 ? SIZE_MAX : style.precision) {
  style_.width = std::max(style.width, 0);
  if (style.precision < 0) style_.precision = 6;
  if (style.notation != 'g') return;
  style_.precision = std::clamp(style_.precision, 1, style.flag == '#' ? INT32_MAX : kExactDigits);
}

std::string_view Formatter::operator()(int64_t value) {
  char* begin = Reserve(1);
  char* digits = Sign(value < 0, begin);
  char* end = Integer(value < 0 ? -uint64_t(value) : uint64_t(value), digits);
  return {begin, size_t(Pad(begin, digits, end) - begin)};
}

std::string_view Formatter::operator()(uint64_t value) {
  char* begin = Reserve(1);
  return {begin, size_t(Pad(begin, begin, Integer(value, begin)) - begin)};
}

std::string_view Formatter::operator()(double value) {
  char* begin = Reserve(1);
  return {begin, size_t(Real(value, begin) - begin)};
}

std::string_view Formatter::operator()(std::complex<double> value) {
  char* begin = Reserve(2);
  char* out = begin;
  *out++ = '(';
  out = Real(value.real(), out);
  *out++ = ',';
  out = Real(value.imag(), out);
  *out++ = ')';
  return {begin, size_t(out - begin)};
}

std::string_view Formatter::operator()(std::string_view value) {
  value = value.substr(0, text_limit_);
  if (value.size() >= size_t(style_.width)) return value;
  char* begin = Reserve(1);
  return {begin, size_t(Pad(begin, nullptr, std::copy(value.begin(), value.end(), begin)) - begin)};
}

bool Formatter::TryAll(const int64_t* values, size_t count, ShortText* out) const {
  if (!SuitsVectors()) return LeaveAll(count, out);
  const auto* bits = reinterpret_cast<const uint64_t*>(values);
  LIGHT_SIMD(FormatIntegers)(bits, count, true, style_, out);
  return true;
}

bool Formatter::TryAll(const uint64_t* values, size_t count, ShortText* out) const {
  if (!SuitsVectors()) return LeaveAll(count, out);
  LIGHT_SIMD(FormatIntegers)(values, count, false, style_, out);
  return true;
}

bool Formatter::TryAll(const double* values, size_t count, ShortText* out) const {
  if (!SuitsVectors() || style_.precision > kMaxVectorPrecision) return LeaveAll(count, out);
  return LIGHT_SIMD(FormatReals)(values, count, style_, out);
}

bool Formatter::SuitsVectors() const {
  if (ChosenIsa() == Isa::kPortable) return false;  // two lanes are slower than none
  return style_.width <= ShortText::kCapacity && (!style_.flag || style_.flag == '0');
}

char* Formatter::Reserve(size_t numbers) {
  const size_t size = numbers * (kLongestWhole + style_.width + style_.precision);
  if (buffer_.size() < size) buffer_.resize(size);
  return buffer_.data();
}

char* Formatter::Sign(bool negative, char* out) const {
  *out = negative ? '-' : style_.flag;
  return out + (negative | (style_.flag == '+') | (style_.flag == ' '));
}

char* Formatter::Real(double value, char* out) const {
  char* digits = Sign(std::signbit(value), out);
  const double magnitude = Flushed(std::abs(value));
  if (!std::isfinite(value)) {
    return Pad(out, nullptr, std::copy_n(std::isnan(value) ? "nan" : "inf", 3, digits));
  }
  char* end = style_.notation == 'f' ? Fixed(magnitude, digits) : Significant(magnitude, digits);
  return Pad(out, digits, end);
}

char* Formatter::Fixed(double magnitude, char* out) const {
  const int places = style_.precision;
  const auto trim = [&](char* end) { return end - (places == 0 && style_.flag != '#'); };
  if (magnitude < 0x1p63 && places <= kQuickPlaces) {
    const int64_t whole = magnitude;
    const double one = PowersOf10()[places], scaled = (magnitude - whole) * one;
    const double fraction = scaled + 0x1p52 - 0x1p52;
    if (std::abs(scaled - fraction) < 0.5) {  // a half may be the work of rounding
      const bool carried = fraction == one;
      char* point = Integer(whole + carried, out);
      char* end = Integer(int64_t(carried ? one : one + fraction), point);  // keeps its zeros
      *point = '.';
      return trim(end);
    }
  }
  // fmt miscounts the zeros that follow a double's last digit, so they are added here.
  const int exact = magnitude == 0 ? 0 : std::clamp(52 - std::ilogb(magnitude), 0, 1074);
  out = fmt::format_to(out, FMT_COMPILE("{:#.{}f}"), magnitude, std::min(places, exact));
  return trim(std::fill_n(out, std::max(places - exact, 0), '0'));
}

char* Formatter::Significant(double magnitude, char* out) const {
  const bool general = style_.notation == 'g';
  const size_t count = size_t(style_.precision) + !general;
  *fmt::format_to(out, FMT_COMPILE("{:#.{}e}"), magnitude, count - 1) = 0;
  const int exponent = std::atoi(out + count + 2);
  char* end = out + count + 1;
  const bool plain = general && exponent >= -4 && exponent < int64_t(count);
  if (plain && exponent >= 0) {  // 1.2345 to 123.45
    for (int i = 1; i <= exponent; ++i) std::swap(out[i], out[i + 1]);
  } else if (plain) {  // 1.2345 to 0.012345
    out[1] = out[0];
    std::memmove(out + 1 - exponent, out + 1, count);
    std::copy_n("0.000", 1 - exponent, out);
    end -= exponent;
  }
  if (style_.flag != '#') {
    while (general && end[-1] == '0') --end;
    end -= end[-1] == '.';
  }
  return plain ? end : Exponent(exponent, end);
}

char* Formatter::Pad(char* begin, char* digits, char* end) const {
  const ptrdiff_t missing = style_.width - (end - begin);
  if (missing <= 0) return end;
  const bool zeros = style_.flag == '0' && digits;
  char* gap = zeros ? digits : style_.flag == '-' ? end : begin;
  std::memmove(gap + missing, gap, end - gap);
  std::memset(gap, zeros ? '0' : ' ', missing);
  return end + missing;
}

}  // namespace light
