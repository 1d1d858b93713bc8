// How far a reader has come. Checkpoints store it, so its layout changes only with kVersion.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "reader/plan.h"

namespace light {

// The next row of one stream.
struct Cursor {
  int64_t file = 0;     // among the stream's splits in this epoch
  int64_t row = 0;      // in that file
  int64_t request = 0;  // in that file
  int64_t offset = 0;   // of the row, in a file that can be entered there; else 0

  auto Fields() { return std::tie(file, row, request, offset); }
};

struct Position {
  static constexpr int64_t kVersion = 1;

  int64_t version = kVersion;
  uint64_t order_id = 0;
  int64_t epoch = 0;
  int64_t window = 0;           // in this epoch
  std::vector<Cursor> cursors;  // where each stream stood when the window began
  std::vector<int64_t> taken;   // requests that each stream gave to the window; empty if unfilled
  int64_t used = 0;             // requests of the window that were already handed out

  auto Fields() { return std::tie(version, order_id, epoch, window, cursors, taken, used); }

  // Checks that `bytes` belong to `plan`. Empty bytes are the beginning.
  static Position Parse(std::string_view bytes, const Plan& plan);
};

}  // namespace light
