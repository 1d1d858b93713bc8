#include "kernels/attention.h"

#include <vector>

#include "base/scratch.h"

namespace light {
namespace {

// Calls `visit(segment, scratch)` for each segment, in tasks that are worth a thread's while.
template <typename Visit>
void ForEachSegment(const Attention& a, const Threads& threads, Visit visit) {
  constexpr int64_t kPairsPerTask = 1 << 17, kOverhead = 16;
  std::vector<int64_t> bounds{0};
  int64_t pairs = 0;
  for (int64_t s = 0; s < a.segments; ++s) {
    pairs += (a.query_splits[s + 1] - a.query_splits[s] + kOverhead) *
             (a.key_splits[s + 1] - a.key_splits[s] + kOverhead);
    if (pairs >= kPairsPerTask || s + 1 == a.segments) {
      bounds.push_back(s + 1);
      pairs = 0;
    }
  }
  threads.run(bounds.size() - 1, [&](int64_t task) {
    const Scratch scratch(AttentionScratch(a.width));
    for (int64_t s = bounds[task]; s < bounds[task + 1]; ++s) visit(s, scratch.data());
  });
}

}  // namespace

void AttentionForward(const Attention& attention, float* outputs, float* log_sums,
                      const Threads& threads) {
  ForEachSegment(attention, threads, [&](int64_t segment, float* scratch) {
    LIGHT_SIMD(AttendForward)(attention, segment, outputs, log_sums, scratch);
  });
}

void AttentionBackward(const Attention& attention, const AttentionGradients& gradients,
                       const Threads& threads) {
  ForEachSegment(attention, threads, [&](int64_t segment, float* scratch) {
    LIGHT_SIMD(AttendBackward)(attention, segment, gradients, scratch);
  });
}

}  // namespace light
