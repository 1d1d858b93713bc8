// Unaligned little-endian loads, and prefetching.
#pragma once

#include <cstring>
#include <string_view>

namespace light {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

template <typename T>
[[gnu::always_inline]] inline T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Asks for the start of `bytes`; the processor follows longer runs by itself.
inline void Prefetch(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size() && at < 2048; at += 64) __builtin_prefetch(&bytes[at]);
}

}  // namespace light
