// The threads that a caller lends to a computation. No result depends on how many there are.
#pragma once

#include <cstdint>
#include <functional>

namespace light {

struct Threads {
  int count;
  // Calls `task` once for each index below `tasks`, in any order, and waits for all.
  std::function<void(int64_t tasks, const std::function<void(int64_t)>& task)> run;
};

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace light
