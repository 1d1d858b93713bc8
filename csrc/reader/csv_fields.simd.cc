#include "reader/csv_fields.h"

#include <cstring>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

namespace light::LIGHT_ISA {
namespace {

// A bit for each of 64 bytes: whether it is `wanted`.
[[gnu::always_inline]] inline uint64_t Matches(const char* bytes, char wanted) {
  uint64_t bits = 0;
#if defined(__AVX2__)
  for (int i = 0; i < 64; i += 32) {
    const __m256i part = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes + i));
    bits |=
        uint64_t(uint32_t(_mm256_movemask_epi8(_mm256_cmpeq_epi8(part, _mm256_set1_epi8(wanted)))))
        << i;
  }
#elif defined(__SSE2__)
  for (int i = 0; i < 64; i += 16) {
    const __m128i part = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + i));
    bits |= uint64_t(_mm_movemask_epi8(_mm_cmpeq_epi8(part, _mm_set1_epi8(wanted)))) << i;
  }
#else
  for (int i = 0; i < 64; ++i) bits |= uint64_t{bytes[i] == wanted} << i;
#endif
  return bits;
}

// Calls `visit` with each 64 bytes, their offset, and a bit for each that is part of the text.
template <typename Visit>
[[gnu::always_inline]] inline void ForEach64(std::string_view text, Visit visit) {
  char last[64] = {};
  for (size_t at = 0; at < text.size(); at += 64) {
    const size_t left = text.size() - at;
    if (left < 64) std::memcpy(last, text.data() + at, left);
    visit(left < 64 ? last : text.data() + at, at, left < 64 ? (uint64_t{1} << left) - 1 : ~0ull);
  }
}

// Moves bits on by one byte, from each 64 into the next.
struct Following {
  uint64_t operator()(uint64_t bits) {
    const uint64_t moved = bits << 1 | carry;
    carry = bits >> 63;
    return moved;
  }
  uint64_t carry = 0;
};

}  // namespace

size_t CountLines(std::string_view text) {
  size_t count = 0;
  ForEach64(text, [&](const char* bytes, size_t, uint64_t) {
    count += __builtin_popcountll(Matches(bytes, '\n'));
  });
  return count;
}

FoundFields FindFields(std::string_view lines, char delimiter, uint32_t* ends) {
  FoundFields found;
  uint64_t all_quotes = 0, all_returns = 0, faults = 0, open = 0;
  Following after_end{1}, after_return, after_closing, after_backslash;
  ForEach64(lines, [&](const char* bytes, size_t at, uint64_t in_text) {
    const uint64_t feeds = Matches(bytes, '\n'), returns = Matches(bytes, '\r');
    const uint64_t quotes = Matches(bytes, '"');
    uint64_t stops = (Matches(bytes, delimiter) & in_text) | feeds;
    if (quotes | open | after_closing.carry) {
      uint64_t quoted = quotes;  // from each opening quote to just before its closing one
      for (int shift = 1; shift < 64; shift *= 2) quoted ^= quoted << shift;
      quoted ^= open;
      open = -(quoted >> 63);
      stops &= ~quoted;
      faults |= quoted & feeds;
      faults |= quotes & quoted & ~(stops << 1 | after_end.carry);
      faults |= after_closing(quotes & ~quoted) & ~(stops | returns);
      faults |= after_backslash(Matches(bytes, '\\') & quoted) & quotes;
    }
    after_end(stops);
    faults |= after_return(returns) & ~feeds;
    all_quotes |= quotes, all_returns |= returns;
    found.lines += __builtin_popcountll(feeds);

    // Eight at a time, needed or not: a loop that ends with the bits would be mispredicted.
    uint32_t* out = ends + found.fields;
    found.fields += __builtin_popcountll(stops);
    do {
      for (size_t i = 0; i < FoundFields::kSlack; ++i, stops &= stops - 1) {
        *out++ = at + __builtin_ctzll(stops | uint64_t{1} << 63);
      }
    } while (stops);
  });
  found.has_quotes = all_quotes, found.has_returns = all_returns, found.is_tidy = !faults;
  return found;
}

}  // namespace light::LIGHT_ISA
