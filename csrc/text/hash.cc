#include "text/hash.h"

#include <utility>

namespace light {
namespace {

using namespace farmhash;
using Words = Pair<uint64_t>;

uint64_t At(const char* text) { return Load<uint64_t>(text); }

uint64_t Hash33To64(const char* s, uint64_t n) {
  const uint64_t mul = Multiplier(n);
  const uint64_t a = At(s) * k2;
  const Words outer = Reduce17To32(mul, a, At(s + 8), At(s + n - 16), At(s + n - 8));
  const uint64_t e = At(s + 16) * mul;
  const uint64_t f = At(s + 24);
  const uint64_t g = (outer.u + At(s + n - 32)) * mul;
  const uint64_t h = (Finish(outer, mul) + At(s + n - 24)) * mul;
  return Finish(Words{Rotate(e + f, 43) + Rotate(g, 30) + h, e + Rotate(f + a, 18) + g}, mul);
}

Words Absorb32(const char* s, uint64_t a, uint64_t b) {
  a += At(s);
  b = Rotate(b + a + At(s + 24), 21);
  const uint64_t sum = a + At(s + 8) + At(s + 16);
  return {sum + At(s + 24), b + Rotate(sum, 44) + a};
}

uint64_t HashLong(const char* s, uint64_t n) {
  constexpr uint64_t kSeed = 81;
  uint64_t x = kSeed * k2 + At(s), y = kSeed * k1 + 113, z = ShiftMix(y * k2 + 113) * k2;
  Words v{}, w{};
  const auto absorb64 = [&](const char* p, uint64_t mul, uint64_t weight) {
    x = (Rotate(x + y + v.u + At(p + 8), 37) * mul) ^ (w.v * weight);
    y = Rotate(y + v.v + At(p + 48), 42) * mul + v.u * weight + At(p + 40);
    z = Rotate(z + w.u, 33) * mul;
    v = Absorb32(p, v.v * mul, x + w.u);
    w = Absorb32(p + 32, z + w.v, y + At(p + 16));
    std::swap(z, x);
  };
  for (uint64_t at = 0; at + 64 < n; at += 64) absorb64(s + at, k1, 1);
  const uint64_t mul = k1 + ((z & 0xff) << 1);
  w.u += (n - 1) & 63;
  v.u += w.u;
  w.u += v.u;
  absorb64(s + n - 64, mul, 9);
  const uint64_t low = Finish(Words{v.u, w.u}, mul) + ShiftMix(y) * k0 + z;
  return Finish(Words{low, Finish(Words{v.v, w.v}, mul) + x}, mul);
}

}  // namespace

uint64_t FingerprintOver16(std::string_view text) {
  const char* s = text.data();
  const uint64_t n = text.size(), mul = Multiplier(n);
  if (n > 32) return n <= 64 ? Hash33To64(s, n) : HashLong(s, n);
  return Finish(Reduce17To32(mul, At(s) * k1, At(s + 8), At(s + n - 16), At(s + n - 8)), mul);
}

}  // namespace light
