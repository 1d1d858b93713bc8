// Packed varints. Finding all their ends first frees each from waiting for the one before.
#include "reader/wire.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace light::LIGHT_ISA {
namespace {

// One bit for each of 64 bytes, set where a varint goes on.
uint64_t Continuations(const char* p) {
#if defined(__AVX512F__)
  return _mm512_movepi8_mask(Load<__m512i>(p));
#elif defined(__SSE2__)
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 16) bits |= uint64_t(_mm_movemask_epi8(Load<__m128i>(p + i))) << i;
  return bits;
#else
  uint64_t bits = 0;
  for (int i = 0; i < 64; i += 8) {
    bits |= ((Load<uint64_t>(p + i) & wire::kHighBits) * 0x0002040810204081 >> 56) << i;
  }
  return bits;
#endif
}

uint64_t Ends(const char* chunk, const char* end) {
  const uint64_t inside = end - chunk < 64 ? (uint64_t{1} << (end - chunk)) - 1 : UINT64_MAX;
  return ~Continuations(chunk) & inside;
}

// Takes varints off the front for as long as each fits a word, and returns how many.
size_t UnpackShort(const char*& start, const char* end, int64_t* out) {
  size_t count = 0;
  while (start < end) {
    uint64_t ends = Ends(start, end), near = ends | ends >> 1;
    near |= near >> 2, near |= near >> 4;  // bytes with an end among the next eight
    const int size = ends ? 64 - __builtin_clzll(ends) : 64;
    if (!ends || ~near << (64 - size)) break;
    const int found = __builtin_popcountll(ends);
    uint64_t starts = ends << 1 | 1;
    for (int i = 0; i < found; i += 8) {  // in eights, so that the loop's length is easy to predict
      for (int j = 0; j < 8; ++j, starts &= starts - 1) {
        out[count + i + j] = Load<int64_t>(start + __builtin_ctzll(starts | uint64_t{1} << 63));
      }
    }
    count += found, start += size;
  }
  for (size_t i = 0; i < count; i += kVectorBytes / 8) {
    const auto words = Load<Vector<uint64_t>>(out + i), ends = ~words & wire::kHighBits;
    const auto values = wire::JoinGroups(words & (ends ^ (ends - 1)));
    std::memcpy(out + i, &values, sizeof values);
  }
  return count;
}

}  // namespace

int64_t UnpackVarints(const char* start, size_t size, int64_t* out) {
  const char* const end = start + size;
  size_t count = UnpackShort(start, end, out);
  for (const char* chunk = start; chunk < end; chunk += 64) {
    for (uint64_t ends = Ends(chunk, end); ends; ends &= ends - 1) {
      const char* stop = chunk + __builtin_ctzll(ends) + 1;
      if (stop - start > 10) return -1;
      out[count++] = wire::Varint(start, stop - start);
      start = stop;
    }
  }
  return start == end ? count : -1;
}

}  // namespace light::LIGHT_ISA
