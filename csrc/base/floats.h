// Vectors of floats, for *.simd.cc files.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <cstdint>
#include <cstring>
#include <utility>

#include "base/simd.h"

namespace light::LIGHT_ISA {

using Floats = Vector<float>;
inline constexpr int kFloats = kVectorBytes / sizeof(float);

inline int64_t Min(int64_t a, int64_t b) { return a < b ? a : b; }
inline Floats Max(Floats a, Floats b) { return a > b ? a : b; }  // b if either is NaN
inline Floats Splat(float x) { return x - Floats{}; }

// `Whole` and `Partial` move all or the first lanes of a vector, so one generic lambda serves both
// the body and the tail of an array.
struct Whole {
  static Floats Load(const float* from) {
    Floats x;
    std::memcpy(&x, from, sizeof x);
    return x;
  }
  static void Store(float* to, Floats x) {
    typedef float Unaligned __attribute__((vector_size(kVectorBytes), aligned(4)));
    *reinterpret_cast<Unaligned*>(to) = x;  // unlike memcpy, known to change only floats
  }
};

struct Partial {
#if defined(__AVX512F__)
  explicit Partial(int count) : mask((1u << count) - 1) {}
  Floats Load(const float* from) const { return _mm512_maskz_loadu_ps(mask, from); }
  void Store(float* to, Floats x) const { _mm512_mask_storeu_ps(to, mask, x); }
  __mmask16 mask;
#elif defined(__AVX2__)
  explicit Partial(int count) : mask(__m256i(Vector<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < count)) {}
  Floats Load(const float* from) const { return _mm256_maskload_ps(from, mask); }
  void Store(float* to, Floats x) const { _mm256_maskstore_ps(to, mask, x); }
  __m256i mask;
#else
  explicit Partial(int count) : count(count) {}
  Floats Load(const float* from) const {
    Floats x{};
    for (int i = 0; i < count; ++i) x[i] = from[i];
    return x;
  }
  void Store(float* to, Floats x) const {
    for (int i = 0; i < count; ++i) to[i] = x[i];
  }
  int count;
#endif
};

// Calls `visit(index, lanes)` for each vector of an array of `count` floats.
template <typename Visit>
[[gnu::always_inline]] inline void ForEachVector(int64_t count, Visit visit) {
  int64_t i = 0;
  for (; i + kFloats <= count; i += kFloats) visit(i, Whole{});
  if (i < count) visit(i, Partial(count - i));
}

template <int kFirst, int... kLane>
Floats Interleave(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  return Floats{(kLane % 2 ? b[kFirst + kLane / 2] : a[kFirst + kLane / 2])...};
}

[[gnu::always_inline]] inline void Transpose(Floats (&square)[kFloats]) {
  constexpr int kHalf = kFloats / 2;
  constexpr std::make_integer_sequence<int, kFloats> kLanes;
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kFloats); ++round) {
    Floats next[kFloats];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      next[2 * i] = Interleave<0>(square[i], square[i + kHalf], kLanes);
      next[2 * i + 1] = Interleave<kHalf>(square[i], square[i + kHalf], kLanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kFloats; ++i) square[i] = next[i];
  }
}

inline Floats Sqrt(Floats x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  for (int i = 0; i < kFloats; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
#endif
}

// 2^x for x in [0, 1], within 2e-7 of it.
inline Floats Exp2OfFraction(Floats x) {
  Floats power = x * 1.8671301e-3f + 9.0170303e-3f;
  power = power * x + 5.5799913e-2f;
  power = power * x + 2.4016445e-1f;
  power = power * x + 6.9315131e-1f;
  return power * x + 1;
}

// 2^x for x below 127. Keeps NaN.
inline Floats Exp2(Floats x) {
#if defined(__AVX512F__)
  const Floats fraction = _mm512_maskz_reduce_ps(0xffff, x, _MM_FROUND_FLOOR | _MM_FROUND_NO_EXC);
  return _mm512_maskz_scalef_ps(0xffff, Exp2OfFraction(fraction), x);
#else
  constexpr float kRounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  x = Max(Splat(-125), x);
  const Floats floor = (x - 0.5f) + kRounder;
  return Exp2OfFraction(x - (floor - kRounder)) * Floats((Vector<uint32_t>(floor) + 127) << 23);
#endif
}

}  // namespace light::LIGHT_ISA
