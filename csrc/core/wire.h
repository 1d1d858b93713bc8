// Protocol buffer wire format. These functions may load up to Block::kSlack bytes past their input.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/bytes.h"

namespace light::wire {

// The one-byte tag of a field that has a length.
constexpr char Delimited(int field) { return field << 3 | 2; }

inline constexpr uint64_t kHighBits = 0x8080808080808080;

// The value of a varint of `size` (1 to 10) bytes.
[[gnu::always_inline]] inline uint64_t Varint(const char* p, size_t size) {
  uint64_t x = Load<uint64_t>(p) & ~kHighBits, top = 0;
  if (size <= 8) {
    x &= ~uint64_t{0} >> (64 - 8 * size);
  } else {
    top = uint64_t(p[8] & 0x7f) << 56 | uint64_t(p[9] & (size - 9)) << 63;
  }
  x -= (x & 0xff00ff00ff00ff00) >> 1;
  x = (x & 0x0000ffff0000ffff) | (x & 0xffff0000ffff0000) >> 2;
  return (x & 0xffffffff) | (x >> 32) << 28 | top;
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
bool SkipField(std::string_view& in);

// Decodes a packed list into room for `packed.size()` values. Returns their count, or -1.
int64_t UnpackVarints(std::string_view packed, int64_t* out);

}  // namespace light::wire
