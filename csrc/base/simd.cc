#include "base/simd.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace light {
namespace {

Isa Supported() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("pclmul")) {
    return Isa::kPortable;
  }
  const bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl");
  return wide ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kPortable;
#endif
}

Isa Allowed() {
  const char* variable = std::getenv("LIGHT_ISA");
  const std::string_view name = variable ? variable : "";
  return name == "portable" ? Isa::kPortable : name == "avx2" ? Isa::kAvx2 : Isa::kAvx512;
}

}  // namespace

Isa ChosenIsa() {
  static const Isa chosen = std::min(Supported(), Allowed());
  return chosen;
}

}  // namespace light
