#include "kernels/dense.h"

#include "kernels/matmul.h"

namespace light::LIGHT_ISA {

void DenseForwardRows(const Dense& layer, int64_t begin, int64_t end, const float* addend,
                      float* outputs) {
  const int64_t width = layer.width, units = layer.units, addend_step = layer.is_bias ? 0 : units;
  const Floats floor = Splat(layer.relu ? 0 : -__builtin_inff());
  for (int64_t row = begin; row < end; row += kDenseBlock) {
    const float* add = addend + row * addend_step;
    float* out = outputs + row * units;
    Multiply({layer.inputs + row * width, width, 1}, {layer.kernel, units},
             Min(kDenseBlock, end - row), width, units,
             [=](int64_t i, int64_t j, Floats x, auto lanes) {
               x += lanes.Load(add + i * addend_step + j);
               lanes.Store(out + i * units + j, Max(floor, x));
             });
  }
}

void DenseBackwardRows(const Dense& layer, int64_t begin, int64_t end, const float* transposed,
                       const float* outputs, const float* upstream, DenseGradients gradients,
                       float* scratch) {
  const int64_t width = layer.width, units = layer.units;
  for (int64_t row = begin; row < end; row += kDenseBlock) {
    const int64_t rows = Min(kDenseBlock, end - row);
    const float* delta = upstream + row * units;  // the gradient before the ReLU
    if (layer.relu) {
      float* gated = layer.is_bias ? scratch : gradients.addend + row * units;
      const float* out = outputs + row * units;
      ForEachVector(rows * units, [=](int64_t i, auto lanes) {
        lanes.Store(gated + i, lanes.Load(out + i) > 0 ? lanes.Load(delta + i) : Floats{});
      });
      delta = gated;
    }
    if (layer.is_bias && gradients.kernel) {
      ForEachVector(units, [=](int64_t j, auto lanes) {
        Floats sum = lanes.Load(gradients.addend + j);
        for (int64_t i = 0; i < rows; ++i) sum += lanes.Load(delta + i * units + j);
        lanes.Store(gradients.addend + j, sum);
      });
    }
    if (gradients.inputs) {
      Multiply({delta, units, 1}, {transposed, width}, rows, units, width,
               StoreTo(gradients.inputs + row * width, width));
    }
    if (gradients.kernel) {
      Multiply({layer.inputs + row * width, 1, width}, {delta, units}, width, rows, units,
               AddTo(gradients.kernel, units));
    }
  }
}

}  // namespace light::LIGHT_ISA
