// Formats and hashes a vector of integers at once. The text only ever exists in registers.
#include "core/hash.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "core/bytes.h"
#include "core/farmhash.h"

namespace light::LIGHT_ISA {
namespace {

using U64 = Vector<uint64_t>;
using I64 = Vector<int64_t>;
using U32 = Vector<uint32_t>;
using I32 = Vector<int32_t>;
using U16 = Vector<uint16_t>;
using F64 = Vector<double>;

constexpr size_t kLanes = kVectorBytes / 8;
constexpr int64_t k1e8 = 100'000'000;
constexpr uint64_t kZeros = 0x3030303030303030;  // "00000000"

// The full product of each lane's low half and `factor`. Compilers miss this instruction.
U64 MultiplyLow(U64 x, uint32_t factor) {
#if defined(__AVX512F__)
  return U64(_mm512_maskz_mul_epu32(0xff, __m512i(x), _mm512_set1_epi64(factor)));
#elif defined(__AVX2__)
  return U64(_mm256_mul_epu32(__m256i(x), _mm256_set1_epi64x(factor)));
#else
  return (x & 0xffffffff) * factor;
#endif
}

// Returns x / 10^8 and leaves the remainder in x. The estimate is at most one too large.
U64 Divide1e8(U64& x) {
  constexpr uint64_t kBitsOf2p52 = 0x4330000000000000;  // as a double, its low bits count ones
  const F64 coarse = F64((x >> 12) | kBitsOf2p52) - 0x1p52;
  const U64 estimate = U64(coarse * (4096 / 1e8) + 0x1p52) ^ kBitsOf2p52;
  const I32 rest = I32(x - MultiplyLow(estimate, k1e8));  // right in each lane's low half
  const U64 over = U64(rest >> 31) & 0xffffffff;
  x = (U64(rest) + (over & k1e8)) & 0xffffffff;
  return estimate - (over & 1);
}

// The eight decimal digits of x < 10^8, one a byte, the most significant first in memory.
U64 Digits(U64 x) {
  const U64 high = MultiplyLow(x, 109951163) >> 40;
  const U32 fours = U32(high | (x - MultiplyLow(high, 10000)) << 32);
  const U32 hundreds = (fours * 10486) >> 20;
  const U16 twos = U16(hundreds | (fours - U32(U16(hundreds) * 100)) << 16);
  const U16 tens = (twos * 103) >> 10;
  return U64(tens | (twos - tens * 10) << 8);
}

// How many bits the leading zeros of Digits() take; 56 if all are zero.
U64 LeadingZeroBits(U64 digits) {
  digits |= uint64_t{1} << 56;
  const U64 below = (digits - 1) & ~digits;
#if defined(__AVX512F__)
  return (64 - U64(_mm512_lzcnt_epi64(__m512i(below)))) & 56;
#else
  U64 count = (below >> 4) & 0x0808080808080808;
  count += count >> 32;
  count += count >> 16;
  return (count + (count >> 8)) & 0xff;
#endif
}

// Eight bytes that start `bits` (0 to 56) into `word` and go on in `next`.
U64 Straddle(U64 word, U64 next, U64 bits) { return (word >> bits) | (next << 8 << (56 - bits)); }

// kWords is how many eight-character words the longest text, with its sign, may need.
template <int kWords>
[[gnu::always_inline]] inline U64 FingerprintDecimal(I64 ids) {
  using namespace farmhash;
  // The text, right-aligned and zero-filled, is the three words high, middle and low.
  const I64 negative = kWords == 1 ? I64{} : ids < 0;
  U64 low = negative ? -U64(ids) : U64(ids), middle{}, high{};
  if (kWords > 1) middle = Divide1e8(low);
  if (kWords > 2) high = Digits(Divide1e8(middle));
  if (kWords > 1) middle = Digits(middle);
  low = Digits(low);

  const I64 in_high = high != 0, in_middle = middle != 0;
  U64 start = LeadingZeroBits(in_high ? high : in_middle ? middle : low);
  start += in_high ? U64{} : in_middle ? U64{} + 64 : U64{} + 128;
  start -= U64(negative) & 8;
  const U64 length = 24 - (start >> 3), offset = start & 63;
  const I64 from_high = kWords > 2 ? I64(start) < 64 : I64{};
  const I64 from_low = kWords > 1 ? I64(start) >= 128 : ~I64{};
  const U64 sign = (U64(negative) & ('0' ^ '-')) << offset;
  high ^= kZeros ^ (U64(from_high) & sign);
  middle ^= kZeros ^ (U64(~from_high & ~from_low) & sign);
  low ^= kZeros ^ (U64(from_low) & sign);

  const U64 mul = Multiplier(length), tail = Straddle(middle, low, offset);
  const U64 first = from_low ? low >> offset : tail;
  Pair<U64> pair = Reduce4To7(length, first & 0xffffffff, low >> 32);
  const auto take = [&pair](I64 where, Pair<U64> other) {
    pair = {where ? other.u : pair.u, where ? other.v : pair.v};
  };
  take(I64(length) >= 8, Reduce8To16(mul, first, low));
  if (kWords > 2) {
    take(from_high, Reduce17To32(mul, Straddle(high, middle, offset) * k1, tail, middle, low));
  }
  const U64 center = (first >> ((length & 2) << 2)) & 0xff;
  const U64 tiny = Hash1To3(length, first & 0xff, center, low >> 56);
  return I64(length) < 4 ? tiny : Finish(pair, mul);
}

template <int kWords>
void FingerprintAll(const int64_t* ids, size_t count, uint64_t* out) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const U64 hashes = FingerprintDecimal<kWords>(Load<I64>(ids + i));
    std::memcpy(out + i, &hashes, sizeof hashes);
  }
  if (i == count) return;
  I64 rest{};
  std::memcpy(&rest, ids + i, (count - i) * 8);
  const U64 hashes = FingerprintDecimal<kWords>(rest);
  std::memcpy(out + i, &hashes, sizeof hashes);
}

}  // namespace

void HashIntegers(const int64_t* ids, size_t count, Buckets buckets, int64_t missing,
                  int64_t* out) {
  constexpr size_t kChunk = 128;
  alignas(64) uint64_t hashes[kChunk];
  for (size_t done = 0; done < count; done += kChunk, ids += kChunk, out += kChunk) {
    const size_t n = count - done < kChunk ? count - done : kChunk;
    uint64_t largest = 0;  // a negative id counts as huge
    for (size_t i = 0; i < n; ++i) {
      const uint64_t id = ids[i] == kMissingId ? 0 : ids[i];
      largest = id > largest ? id : largest;
    }
    if (largest < k1e8) {
      FingerprintAll<1>(ids, n, hashes);
    } else if (largest < k1e8 * k1e8) {
      FingerprintAll<2>(ids, n, hashes);
    } else {
      FingerprintAll<3>(ids, n, hashes);
    }
    for (size_t i = 0; i < n; ++i) {
      const int64_t bucket = buckets.Of(hashes[i]);
      out[i] = ids[i] == kMissingId ? missing : bucket;
    }
  }
}

}  // namespace light::LIGHT_ISA
