#include "base/counters.h"

#include <algorithm>
#include <atomic>

namespace light {
namespace {

std::array<std::atomic<int64_t>, size_t(Counter::kCount)> totals;

}  // namespace

void Add(Counter counter, int64_t amount) { totals[size_t(counter)] += amount; }

std::array<int64_t, size_t(Counter::kCount)> ReadCounters() {
  std::array<int64_t, size_t(Counter::kCount)> values;
  std::copy(totals.begin(), totals.end(), values.begin());
  return values;
}

}  // namespace light
