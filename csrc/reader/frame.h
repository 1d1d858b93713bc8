// A TFRecord frame: 8 bytes of length, 4 of their checksum, the record, 4 of its checksum.
#pragma once

#include <string_view>

#include "base/bytes.h"
#include "reader/codecs.h"

namespace light::frame {

inline constexpr size_t kHeader = 12, kFooter = 4, kOverhead = kHeader + kFooter;

// Whether the checksum that follows these bytes is theirs.
inline bool Intact(const char* data, size_t size) {
  const uint32_t crc = Crc32c(data, size);
  return ((crc >> 15) | (crc << 17)) + 0xa282ead8 == Load<uint32_t>(data + size);
}

inline bool HasHeader(std::string_view bytes) {
  return bytes.size() >= kHeader && Intact(bytes.data(), 8);
}

}  // namespace light::frame
