// The product of two arrays of [outer, middle, inner], with broadcasting and sums in the same pass.
#pragma once

#include <cstdint>

#include "base/simd.h"

namespace light {

// A step is 0 along an axis on which a factor is broadcast, or the result is summed, and the inner
// one is otherwise 1. The result is never summed along the outer axis.
struct Product {
  int64_t sizes[3], left_steps[3], right_steps[3], result_steps[3];
  const float *left, *right;
  float* result;
};

// For a range of the outer axis.
LIGHT_SIMD_DECLARE(void MultiplyAndSum(const Product& product, int64_t begin, int64_t end))

}  // namespace light
