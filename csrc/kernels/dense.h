// A dense layer: outputs = inputs x kernel + addend, then ReLU if asked. All are row-major.
#pragma once

#include <cstdint>

#include "base/simd.h"
#include "base/threads.h"

namespace light {

struct Dense {
  int64_t rows, width, units;
  const float* inputs;  // [rows, width]
  const float* kernel;  // [width, units]
  bool relu;
  bool is_bias;  // the addend is [units], not [rows, units]
};

struct DenseGradients {
  float* inputs;
  float* kernel;
  float* addend;  // null where it would equal `upstream`: with neither ReLU nor a bias
};

void DenseForward(const Dense& layer, const float* addend, float* outputs, const Threads& threads);

void DenseBackward(const Dense& layer, const float* outputs, const float* upstream,
                   DenseGradients gradients, const Threads& threads);

// The same for rows [begin, end). The backward pass adds to the kernel's and a bias's gradient,
// takes the kernel transposed, and needs kDenseBlock * units floats of scratch. It leaves out
// the inputs' gradient, or the kernel's and the bias's, where that pointer is null.
inline constexpr int64_t kDenseBlock = 96;
LIGHT_SIMD_DECLARE(void DenseForwardRows(const Dense& layer, int64_t begin, int64_t end,
                                         const float* addend, float* outputs))
LIGHT_SIMD_DECLARE(void DenseBackwardRows(const Dense& layer, int64_t begin, int64_t end,
                                          const float* transposed, const float* outputs,
                                          const float* upstream, DenseGradients gradients,
                                          float* scratch))

}  // namespace light
