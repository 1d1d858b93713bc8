// Run-time choice of vector code.
//
// A file named *.simd.cc is compiled once for each instruction set and puts its functions in
// `namespace light::LIGHT_ISA`. A header declares them with LIGHT_SIMD_DECLARE, and portable code
// calls them through LIGHT_SIMD:
//
//   LIGHT_SIMD_DECLARE(void Scale(float* x, size_t n));
//   LIGHT_SIMD(Scale)(x, n);
#pragma once

#include <cstddef>

namespace light {

enum class Isa { kPortable, kAvx2, kAvx512 };

// The best set that this processor has, capped by the environment variable LIGHT_ISA.
Isa ChosenIsa();

}  // namespace light

#if defined(__x86_64__)
#define LIGHT_SIMD_DECLARE(...) \
  namespace portable {          \
  __VA_ARGS__;                  \
  }                             \
  namespace avx2 {              \
  __VA_ARGS__;                  \
  }                             \
  namespace avx512 {            \
  __VA_ARGS__;                  \
  }
#define LIGHT_SIMD(name)                                                  \
  (::light::ChosenIsa() == ::light::Isa::kAvx512 ? &::light::avx512::name \
   : ::light::ChosenIsa() == ::light::Isa::kAvx2 ? &::light::avx2::name   \
                                                 : &::light::portable::name)
#else
#define LIGHT_SIMD_DECLARE(...) \
  namespace portable {          \
  __VA_ARGS__;                  \
  }
#define LIGHT_SIMD(name) (&::light::portable::name)
#endif

#ifdef LIGHT_ISA
namespace light::LIGHT_ISA {

#if defined(__AVX512F__)
inline constexpr size_t kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr size_t kVectorBytes = 32;
#else
inline constexpr size_t kVectorBytes = 16;
#endif

// One register of T, with the compiler's element-wise operators.
template <typename T>
using Vector [[gnu::vector_size(kVectorBytes)]] = T;

}  // namespace light::LIGHT_ISA
#endif
