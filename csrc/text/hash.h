// Ids to buckets, equal to tf.strings.to_hash_bucket_fast(tf.strings.as_string(id), buckets).
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "text/farmhash.h"
#include "base/simd.h"

namespace light {

uint64_t FingerprintOver16(std::string_view text);

// FarmHash's Fingerprint64.
[[gnu::always_inline]] inline uint64_t Fingerprint(std::string_view text) {
  using namespace farmhash;
  const char* s = text.data();
  const uint64_t n = text.size(), mul = Multiplier(n);
  if (n > 16) return FingerprintOver16(text);
  if (n >= 8) return Finish(Reduce8To16(mul, Load<uint64_t>(s), Load<uint64_t>(s + n - 8)), mul);
  if (n >= 4)
    return Finish(Reduce4To7<uint64_t>(n, Load<uint32_t>(s), Load<uint32_t>(s + n - 4)), mul);
  return n ? Hash1To3<uint64_t>(n, uint8_t(s[0]), uint8_t(s[n / 2]), uint8_t(s[n - 1])) : k2;
}

// A number of buckets (at least 1), with the reciprocal that spares each id a division.
class Buckets {
 public:
  explicit Buckets(int64_t count) : count_(count), reciprocal_(UINT64_MAX / count_) {}

  [[gnu::always_inline]] int64_t Of(uint64_t fingerprint) const {
    const uint64_t quotient = (static_cast<__uint128_t>(fingerprint) * reciprocal_) >> 64;
    const uint64_t rest = fingerprint - quotient * count_;  // the quotient may be one too small
    return rest >= count_ ? rest - count_ : rest;
  }

  [[gnu::always_inline]] int64_t Of(std::string_view text) const { return Of(Fingerprint(text)); }

  [[gnu::always_inline]] uint64_t count() const { return count_; }

 private:
  uint64_t count_, reciprocal_;
};

// The id that stands for none, and the bucket that it gets.
inline constexpr int64_t kMissingId = INT64_MIN;
inline constexpr int64_t kNoBucket = -1;

// Gives each id the bucket of its decimal text, and kMissingId the bucket `missing`.
// `out` may be `ids`.
LIGHT_SIMD_DECLARE(void HashIntegers(const int64_t* ids, size_t count, Buckets buckets,
                                     int64_t missing, int64_t* out))

}  // namespace light
