#include "kernels/product.h"

#include "base/floats.h"

namespace light::LIGHT_ISA {
namespace {

template <bool kLeftVaries, bool kRightVaries>
void Run(const Product p, int64_t begin, int64_t end) {
  for (int64_t outer = begin; outer < end; ++outer) {
    for (int64_t middle = 0; middle < p.sizes[1]; ++middle) {
      const float* left = p.left + outer * p.left_steps[0] + middle * p.left_steps[1];
      const float* right = p.right + outer * p.right_steps[0] + middle * p.right_steps[1];
      float* result = p.result + outer * p.result_steps[0] + middle * p.result_steps[1];
      const bool adds = middle && !p.result_steps[1];
      const Floats one_left = Splat(*left), one_right = Splat(*right);
      const auto product = [&](int64_t i, auto lanes) {
        return (kLeftVaries ? lanes.Load(left + i) : one_left) *
               (kRightVaries ? lanes.Load(right + i) : one_right);
      };
      if (p.result_steps[2]) {
        ForEachVector(p.sizes[2], [&](int64_t i, auto lanes) {
          lanes.Store(result + i,
                      adds ? lanes.Load(result + i) + product(i, lanes) : product(i, lanes));
        });
        continue;
      }
      Floats sums = {};
      int64_t i = 0;
      for (; i + kFloats <= p.sizes[2]; i += kFloats) sums += product(i, Whole{});
      float sum = adds ? *result : 0;
      for (; i < p.sizes[2]; ++i) sum += left[i * kLeftVaries] * right[i * kRightVaries];
      for (int lane = 0; lane < kFloats; ++lane) sum += sums[lane];
      *result = sum;
    }
  }
}

}  // namespace

void MultiplyAndSum(const Product& p, int64_t begin, int64_t end) {
  if (p.left_steps[2])
    return (p.right_steps[2] ? Run<true, true> : Run<true, false>)(p, begin, end);
  (p.right_steps[2] ? Run<false, true> : Run<false, false>)(p, begin, end);
}

}  // namespace light::LIGHT_ISA
