// Softmax attention over ragged sequences, in blocks: no length-by-length matrix ever exists.
#pragma once

#include <cstdint>

#include "base/simd.h"
#include "base/threads.h"

namespace light {

// The queries of each segment attend to its keys. With no keys, their outputs are zero.
struct Attention {
  int64_t segments, heads, width;
  const int64_t* query_splits;  // [segments + 1]
  const int64_t* key_splits;    // [segments + 1]
  const float* queries;         // [queries, heads, width]
  const float* keys;            // [keys, heads, width]
  const float* values;          // [keys, heads, width]
};

struct AttentionGradients {
  const float* outputs;
  const float* log_sums;
  const float* upstream;
  float* queries;
  float* keys;
  float* values;
};

// `log_sums`, [queries, heads], lets the backward pass recompute the softmax block by block.
void AttentionForward(const Attention& attention, float* outputs, float* log_sums,
                      const Threads& threads);

void AttentionBackward(const Attention& attention, const AttentionGradients& gradients,
                       const Threads& threads);

// The same for one segment, with AttentionScratch(width) aligned floats to work in.
inline constexpr int64_t kQueryBlock = 64, kKeyBlock = 64;
constexpr int64_t AttentionScratch(int64_t width) {
  return (2 * kKeyBlock + 3 * width + 2) * kQueryBlock;
}
LIGHT_SIMD_DECLARE(void AttendForward(const Attention& attention, int64_t segment, float* outputs,
                                      float* log_sums, float* scratch))
LIGHT_SIMD_DECLARE(void AttendBackward(const Attention& attention, int64_t segment,
                                       const AttentionGradients& gradients, float* scratch))

}  // namespace light
