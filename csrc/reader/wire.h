// Protocol buffer wire format. These functions may load up to Block::kSlack bytes past their input.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "base/simd.h"

namespace light::wire {

// The one-byte tag of a field that has a length.
constexpr char Delimited(int field) { return field << 3 | 2; }

inline constexpr uint64_t kHighBits = 0x8080808080808080;

// Joins the low seven bits of each byte. `Word` is uint64_t or a vector of them.
template <typename Word>
[[gnu::always_inline]] inline Word JoinGroups(Word x) {
  x = (x & 0x007f007f007f007f) | (x & 0x7f007f007f007f00) >> 1;
  x = (x & 0x0000ffff0000ffff) | (x & 0xffff0000ffff0000) >> 2;
  return (x & 0xffffffff) | (x >> 32) << 28;
}

// The value of a varint of `size` (1 to 10) bytes.
[[gnu::always_inline]] inline uint64_t Varint(const char* p, size_t size) {
  const auto word = Load<uint64_t>(p);
  if (size <= 8) return JoinGroups(word & UINT64_MAX >> (64 - 8 * size));
  return JoinGroups(word) | uint64_t(p[8] & 0x7f) << 56 | uint64_t(p[9] & (size - 9)) << 63;
}

// The size of the varint at p; 11 if it is too long to be one.
[[gnu::always_inline]] inline size_t VarintSize(const char* p) {
  if (const uint64_t ends = ~Load<uint64_t>(p) & kHighBits) return __builtin_ctzll(ends) / 8 + 1;
  return !(p[8] & 0x80) ? 9 : !(p[9] & 0x80) ? 10 : 11;
}

// Each Read takes one thing off the front of `in`, and returns false if it is not there.

inline bool ReadVarint(std::string_view& in, uint64_t& value) {
  const size_t size = VarintSize(in.data());
  if (size > 10 || size > in.size()) return false;
  value = Varint(in.data(), size);
  in.remove_prefix(size);
  return true;
}

inline bool ReadTag(std::string_view& in, char tag) {
  if (in.empty() || in[0] != tag) return false;
  in.remove_prefix(1);
  return true;
}

// A length, then that many bytes.
[[gnu::always_inline]] inline bool ReadBytes(std::string_view& in, std::string_view& bytes) {
  uint64_t size = uint8_t(in.data()[0]);
  if (size < 0x80 && !in.empty()) {
    in.remove_prefix(1);
  } else if (!ReadVarint(in, size)) {
    return false;
  }
  if (size > in.size()) return false;
  bytes = {in.data(), size};
  in.remove_prefix(size);
  return true;
}

[[gnu::always_inline]] inline bool ReadField(std::string_view& in, int field,
                                             std::string_view& bytes) {
  return ReadTag(in, Delimited(field)) && ReadBytes(in, bytes);
}

// Any one field, tag and all.
inline bool SkipField(std::string_view& in) {
  uint64_t tag, number;
  std::string_view bytes;
  if (!ReadVarint(in, tag)) return false;
  if (tag % 8 == 0) return ReadVarint(in, number);
  if (tag % 8 == 2) return ReadBytes(in, bytes);
  const size_t size = tag % 8 == 1 ? 8 : tag % 8 == 5 ? 4 : SIZE_MAX;
  if (size > in.size()) return false;
  in.remove_prefix(size);
  return true;
}

}  // namespace light::wire

namespace light {

// Decodes a packed list and returns its length, or -1. `out` needs room for size + 8 values.
LIGHT_SIMD_DECLARE(int64_t UnpackVarints(const char* packed, size_t size, int64_t* out))

}  // namespace light
