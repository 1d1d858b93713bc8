// Formats and hashes integers a vector at a time. The work is split into short passes over a chunk
// that stays in L1: in one long pass, each vector would wait for its own multiplications.
#include "text/hash.h"

#include <charconv>

#include "base/bytes.h"
#include "text/digits.h"
#include "text/farmhash.h"

namespace light::LIGHT_ISA {
namespace {

using namespace farmhash;

constexpr size_t kChunk = 256, kVectors = kChunk / kLanes;

// An id's text, right-aligned and zero-filled, is three words of eight characters.
// kWords is how many of them the chunk's longest text, with its sign, may need.
struct Chunk {
  I64 ids[kVectors];
  U64 high[kVectors], middle[kVectors], low[kVectors];
  U64 start[kVectors];  // of the text, in bits
  U64 mul[kVectors], u[kVectors], v[kVectors];
};

template <int kWords>
void Format(Chunk& chunk, size_t vectors) {
  for (size_t i = 0; i < vectors; ++i) {
    const I64 ids = chunk.ids[i];
    chunk.low[i] = kWords > 2 ? (ids < 0 ? -U64(ids) : U64(ids)) : U64(ids);
    if (kWords > 1) chunk.middle[i] = Divide1e8(chunk.low[i]);
  }
  for (size_t i = 0; kWords > 2 && i < vectors; ++i) chunk.high[i] = Divide1e8(chunk.middle[i]);
  U64* const words[] = {chunk.low, chunk.middle, chunk.high};
  for (int word = 0; word < kWords; ++word) {
    for (size_t i = 0; i < vectors; ++i) words[word][i] = Digits(words[word][i]);
  }
}

template <int kWords>
void FindStarts(Chunk& chunk, size_t vectors) {
  for (size_t i = 0; i < vectors; ++i) {
    const U64 high = kWords > 2 ? chunk.high[i] : U64{};
    const U64 middle = kWords > 1 ? chunk.middle[i] : U64{};
    const U64 sign = kWords > 2 ? U64(chunk.ids[i] < 0) & 8 : U64{};
    const I64 in_high = high != 0, in_middle = middle != 0;
    const U64 word = (in_high ? U64{} : in_middle ? U64{} + 64 : U64{} + 128) - sign;
    chunk.start[i] = word + LeadingZeroBits(in_high ? high : in_middle ? middle : chunk.low[i]);
  }
}

// Right for texts of four characters or more.
template <int kWords>
void Reduce(Chunk& chunk, size_t vectors) {
  for (size_t i = 0; i < vectors; ++i) {
    U64 high = kWords > 2 ? chunk.high[i] : U64{}, middle = kWords > 1 ? chunk.middle[i] : U64{};
    U64 low = chunk.low[i];
    const U64 negative = kWords > 2 ? U64(chunk.ids[i] < 0) : U64{};
    const U64 start = chunk.start[i], length = 24 - (start >> 3), offset = start & 63;
    const I64 from_high = kWords > 2 ? I64(start) < 64 : I64{};
    const I64 from_low = kWords > 1 ? I64(start) >= 128 : ~I64{};
    const U64 sign = (negative & ('0' ^ '-')) << offset;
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
    chunk.mul[i] = mul, chunk.u[i] = pair.u, chunk.v[i] = pair.v;
  }
}

// Texts of up to three characters have a formula of their own, and are few enough for a table.
constexpr int64_t kLeastShort = -99, kShorts = 1099;

struct ShortHashes {
  constexpr ShortHashes() : of() {
    for (int64_t id = kLeastShort; id < kLeastShort + kShorts; ++id) {
      uint64_t reversed[3] = {}, n = 0;
      for (int64_t rest = id < 0 ? -id : id; rest || !n; rest /= 10)
        reversed[n++] = '0' + rest % 10;
      if (id < 0) reversed[n++] = '-';
      of[id - kLeastShort] = Hash1To3(n, reversed[n - 1], reversed[(n - 1) / 2], reversed[0]);
    }
  }
  uint64_t of[kShorts];
};
constexpr ShortHashes kShortHashes;

// Finishes the hashes and takes them to buckets. kSpecial: some ids may be short or missing.
#if defined(__AVX512F__)
template <bool kSpecial>
void Bucket(Chunk& chunk, size_t count, Buckets buckets, int64_t missing, int64_t* out) {
  for (size_t i = 0; i * kLanes < count; ++i) {
    chunk.u[i] = Finish(Pair<U64>{chunk.u[i], chunk.v[i]}, chunk.mul[i]);
    if (!kSpecial) continue;
    const auto index = __m512i(U64(chunk.ids[i]) - kLeastShort);
    const __mmask8 shorts = _mm512_cmplt_epu64_mask(index, _mm512_set1_epi64(kShorts));
    chunk.u[i] =
        U64(_mm512_mask_i64gather_epi64(__m512i(chunk.u[i]), shorts, index, kShortHashes.of, 8));
  }
  // A quotient by doubles that errs low leaves a small rest, and a second one less than two counts.
  const uint64_t divisor = buckets.count();
  const double reciprocal = (1 - 0x1p-50) / divisor;
  const auto reduce = [&](U64 x) {
    return x - __builtin_convertvector(__builtin_convertvector(x, F64) * reciprocal, U64) * divisor;
  };
  for (size_t i = 0; i * kLanes < count; ++i) {
    U64 rest = reduce(reduce(chunk.u[i]));
    rest = rest >= divisor ? rest - divisor : rest;
    if (kSpecial) rest = chunk.ids[i] == kMissingId ? U64{} + missing : rest;
    const size_t left = count - i * kLanes;
    _mm512_mask_storeu_epi64(out + i * kLanes, left < kLanes ? (1 << left) - 1 : 0xff,
                             __m512i(rest));
  }
}
#else
// Narrower vectors have no 64-bit multiply, so scalars are the faster way.
template <bool kSpecial>
void Bucket(Chunk& chunk, size_t count, Buckets buckets, int64_t missing, int64_t* out) {
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) {
    const auto at = [i](const auto* vectors) {
      return Load<uint64_t>(reinterpret_cast<const char*>(vectors) + 8 * i);
    };
    uint64_t hash = Finish(Pair<uint64_t>{at(chunk.u), at(chunk.v)}, at(chunk.mul));
    const uint64_t id = at(chunk.ids), is_short = -uint64_t(id - kLeastShort < kShorts);
    if (kSpecial) hash ^= (hash ^ kShortHashes.of[(id - kLeastShort) & is_short]) & is_short;
    const int64_t bucket = buckets.Of(hash), is_missing = -int64_t(id == uint64_t(kMissingId));
    out[i] = kSpecial ? bucket ^ ((bucket ^ missing) & is_missing) : bucket;
  }
}
#endif

template <int kWords>
void Prepare(Chunk& chunk, size_t vectors) {
  Format<kWords>(chunk, vectors);
  FindStarts<kWords>(chunk, vectors);
  Reduce<kWords>(chunk, vectors);
}

}  // namespace

void HashIntegers(const int64_t* ids, size_t count, Buckets buckets, int64_t missing,
                  int64_t* out) {
  if constexpr (kVectorBytes < 32) {  // two lanes are slower than none
    for (size_t i = 0; i < count; ++i) {
      char text[24];
      const size_t size = std::to_chars(text, text + sizeof text, ids[i]).ptr - text;
      out[i] = ids[i] == kMissingId ? missing : buckets.Of(std::string_view(text, size));
    }
    return;
  }
  Chunk chunk;
  for (size_t done = 0; done < count; done += kChunk) {
    const size_t n = count - done < kChunk ? count - done : kChunk;
    const size_t vectors = (n + kLanes - 1) / kLanes;
    chunk.ids[vectors - 1] = I64{} + ids[done];
    std::memcpy(chunk.ids, ids + done, n * sizeof(int64_t));
    I64 two_words{}, three_words{}, special{};
    for (size_t i = 0; i < vectors; ++i) {
      const I64 id = chunk.ids[i];
      two_words |= k1e8 - 1 - (id & INT64_MAX);
      three_words |= (k1e8 * k1e8 - 1 - (id & INT64_MAX)) | (id & I64(U64(id) - 1));
      special |= (id == kMissingId) | (U64(id) - kLeastShort < kShorts);
    }
    const auto any = [](I64 signs) {
      int64_t all = 0;
      for (size_t lane = 0; lane < kLanes; ++lane) all |= signs[lane];
      return all < 0;
    };
    (any(three_words) ? Prepare<3> : any(two_words) ? Prepare<2> : Prepare<1>)(chunk, vectors);
    (any(special) ? Bucket<true> : Bucket<false>)(chunk, n, buckets, missing, out + done);
  }
}

}  // namespace light::LIGHT_ISA
