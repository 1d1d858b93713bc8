// Formats and hashes a vector of integers at once. The text only ever exists in registers.
#include "core/hash.h"

#include "core/bytes.h"
#include "core/digits.h"
#include "core/farmhash.h"

namespace light::LIGHT_ISA {
namespace {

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
