#include "reader/schedule.h"

#include <algorithm>
#include <numeric>

#include "text/hash.h"

namespace light {
namespace {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// SplitMix64's output function.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace

void Shuffle(std::vector<uint32_t>& items, uint64_t seed, int64_t epoch, int64_t window) {
  uint64_t state = Mix(Mix(Mix(seed + kGoldenRatio) + epoch) + window);
  for (size_t left = items.size(); left > 1; --left) {
    const size_t pick = (static_cast<__uint128_t>(Mix(state += kGoldenRatio)) * left) >> 64;
    std::swap(items[left - 1], items[pick]);
  }
}

std::vector<uint32_t> SplitsOfStream(const Plan& plan, int64_t epoch, size_t stream) {
  std::vector<uint32_t> order(plan.splits.size()), mine;
  std::iota(order.begin(), order.end(), 0);
  if (plan.shuffle_buffer > 0) Shuffle(order, plan.seed, epoch, -1);
  std::vector<int64_t> loads(plan.streams);
  for (const uint32_t index : order) {
    const Split& split = plan.splits[index];
    const auto lightest = std::min_element(loads.begin(), loads.end());
    *lightest += 1 + ((static_cast<__uint128_t>(split.last - split.first) * split.size) >> 64);
    if (lightest == loads.begin() + stream) mine.push_back(index);
  }
  return mine;
}

bool InShare(const Split& split, int64_t request) {
  const uint64_t spot = request * kGoldenRatio;
  return split.first <= spot && spot <= split.last;
}

bool IsChosen(const Plan& plan, const Split& split, int64_t epoch, std::string_view key,
              int64_t row) {
  const uint64_t hash = key.empty() ? Mix(Mix(split.size) + row) : Fingerprint(key);
  if (hash < plan.subset_first || hash > plan.subset_last) return false;
  if (plan.parts > 1 && int64_t(Mix(hash + kGoldenRatio) % plan.parts) != plan.part) return false;
  if (plan.passes == 1) return true;
  const uint64_t draw = Mix(hash ^ Mix(Mix(plan.seed) + epoch / plan.passes));
  return int64_t(draw % plan.passes) == epoch % plan.passes;
}

}  // namespace light
