// Decimal digits of a vector of integers, for *.simd.cc files.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "base/simd.h"

namespace light::LIGHT_ISA {

using U64 = Vector<uint64_t>;
using I64 = Vector<int64_t>;
using U32 = Vector<uint32_t>;
using I32 = Vector<int32_t>;
using U16 = Vector<uint16_t>;
using F64 = Vector<double>;

constexpr size_t kLanes = kVectorBytes / 8;
constexpr int64_t k1e8 = 100'000'000;
constexpr uint64_t kZeros = 0x3030303030303030;       // "00000000"
constexpr uint64_t kBitsOf2p52 = 0x4330000000000000;  // as a double, its low bits count ones

// The full product of each lane's low half and `factor`. Compilers miss this instruction.
inline U64 MultiplyLow(U64 x, uint32_t factor) {
#if defined(__AVX512F__)
  return U64(_mm512_maskz_mul_epu32(0xff, __m512i(x), _mm512_set1_epi64(factor)));
#elif defined(__AVX2__)
  return U64(_mm256_mul_epu32(__m256i(x), _mm256_set1_epi64x(factor)));
#else
  return (x & 0xffffffff) * factor;
#endif
}

// Returns x / 10^8 and leaves the remainder in x. The estimate is at most one too large.
inline U64 Divide1e8(U64& x) {
  const F64 coarse = F64((x >> 12) | kBitsOf2p52) - 0x1p52;
  const U64 estimate = U64(coarse * (4096 / 1e8) + 0x1p52) ^ kBitsOf2p52;
  const I32 rest = I32(x - MultiplyLow(estimate, k1e8));  // right in each lane's low half
  const U64 over = U64(rest >> 31) & 0xffffffff;
  x = (U64(rest) + (over & k1e8)) & 0xffffffff;
  return estimate - (over & 1);
}

// A factor that the compiler cannot see, or it would multiply by a long chain of shifts and sums.
inline U16 Factor(uint16_t value) {
  U16 factor = U16{} + value;
#if defined(__x86_64__)
  asm("" : "+v"(factor));
#endif
  return factor;
}

// The high half of each 16-bit product.
inline U16 MultiplyHigh(U16 x, uint16_t factor) {
#if defined(__AVX512F__)
  return U16(_mm512_mulhi_epu16(__m512i(x), _mm512_set1_epi16(factor)));
#elif defined(__AVX2__)
  return U16(_mm256_mulhi_epu16(__m256i(x), _mm256_set1_epi16(factor)));
#else
  return U16((U32(x) & 0xffff) * factor >> 16 | ((U32(x) >> 16) * factor & 0xffff0000));
#endif
}

// The eight decimal digits of x < 10^8, one a byte, the most significant first in memory.
inline U64 Digits(U64 x) {
  const U64 high = MultiplyLow(x, 109951163) >> 40;
  const U16 fours = U16(high | (x - MultiplyLow(high, 10000)) << 32);
  const U16 hundreds = MultiplyHigh(fours, 5243) >> 3;
  const U16 twos = hundreds | U16(U32(fours - hundreds * Factor(100)) << 16);
  return U64((twos << 8) - MultiplyHigh(twos, 6554) * Factor(10 * 256 - 1));
}

// How many bits the leading zeros of Digits() take; 56 if all are zero.
inline U64 LeadingZeroBits(U64 digits) {
  digits |= uint64_t{1} << 56;
#if defined(__AVX512F__)
  return ~U64(_mm512_lzcnt_epi64(__m512i(digits & -digits))) & 56;
#else
  const U64 below = (digits - 1) & ~digits;
  U64 count = (below >> 4) & 0x0808080808080808;
  count += count >> 32;
  count += count >> 16;
  return (count + (count >> 8)) & 0xff;
#endif
}

// Eight bytes that start `bits` (0 to 56) into `word` and go on in `next`.
inline U64 Straddle(U64 word, U64 next, U64 bits) {
  return (word >> bits) | (next << 8 << (56 - bits));
}

}  // namespace light::LIGHT_ISA
