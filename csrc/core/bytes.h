// Unaligned little-endian loads.
#pragma once

#include <cstring>

namespace light {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

template <typename T>
[[gnu::always_inline]] inline T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace light
