#include "kernels/dense.h"

#include <algorithm>

#include "base/scratch.h"

namespace light {
namespace {

constexpr int64_t kLeastProducts = 1 << 21;  // of a task

// Depends on the shapes alone, which fixes the order of every sum.
int64_t RowsPerTask(const Dense& layer) {
  constexpr int64_t kLeastRows = 256, kMostTasks = 32;
  const int64_t worthwhile = kLeastProducts / std::max<int64_t>(layer.width * layer.units, 256);
  const int64_t rows = std::max({worthwhile, kLeastRows, CeilDiv(layer.rows, kMostTasks)});
  return CeilDiv(rows, kDenseBlock) * kDenseBlock;
}

constexpr int64_t kForwardTile = 24;  // rows: whole tiles of 6 and of 8

// Whether there are too few tasks for the threads, each large enough to wake a second thread for.
bool IsWorthHalving(const Dense& layer, const Threads& threads) {
  return CeilDiv(layer.rows, RowsPerTask(layer)) < threads.count &&
         layer.rows * layer.width * layer.units >= 2 * kLeastProducts;
}

void Transpose(const float* from, int64_t rows, int64_t columns, float* to) {
  constexpr int64_t kBand = 16;
  for (int64_t band = 0; band < rows; band += kBand) {
    const int64_t end = std::min(band + kBand, rows);
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = band; i < end; ++i) to[j * rows + i] = from[i * columns + j];
    }
  }
}

void SumParts(const float* parts, int64_t count, int64_t step, int64_t size, float* sum) {
  std::fill_n(sum, size, 0.f);
  for (int64_t part = 0; part < count; ++part) {
    for (int64_t i = 0; i < size; ++i) sum[i] += parts[part * step + i];
  }
}

}  // namespace

void DenseForward(const Dense& layer, const float* addend, float* outputs, const Threads& threads) {
  // No sum spans rows here, so a batch of one task may be shared out too.
  const int64_t blocks = CeilDiv(CeilDiv(layer.rows, threads.count), kForwardTile);
  const int64_t rows = IsWorthHalving(layer, threads) ? blocks * kForwardTile : RowsPerTask(layer);
  threads.run(CeilDiv(layer.rows, rows), [&](int64_t task) {
    const int64_t begin = task * rows, end = std::min(begin + rows, layer.rows);
    LIGHT_SIMD(DenseForwardRows)(layer, begin, end, addend, outputs);
  });
}

void DenseBackward(const Dense& layer, const float* outputs, const float* upstream,
                   DenseGradients gradients, const Threads& threads) {
  const int64_t rows = RowsPerTask(layer), tasks = CeilDiv(layer.rows, rows);
  const int64_t weights = layer.width * layer.units;
  const int64_t step = CeilDiv(weights + layer.units, 16) * 16;  // a task's kernel and bias sums
  const Scratch transposed(weights), parts(tasks * step);
  Transpose(layer.kernel, layer.width, layer.units, transposed.data());
  // One half of a task is the inputs' gradient, and the other all the rest.
  const int64_t halves = layer.is_bias && IsWorthHalving(layer, threads) ? 2 : 1;
  threads.run(tasks * halves, [&](int64_t index) {
    const int64_t task = index / halves;
    float* part = parts.data() + task * step;
    DenseGradients own{gradients.inputs, part, layer.is_bias ? part + weights : gradients.addend};
    if (halves == 2) (index % 2 ? own.inputs : own.kernel) = nullptr;
    if (own.kernel) std::fill_n(part, step, 0.f);
    const int64_t begin = task * rows, end = std::min(begin + rows, layer.rows);
    const Scratch scratch(kDenseBlock * layer.units);
    const auto backward = LIGHT_SIMD(DenseBackwardRows);
    backward(layer, begin, end, transposed.data(), outputs, upstream, own, scratch.data());
  });
  SumParts(parts.data(), tasks, step, weights, gradients.kernel);
  if (layer.is_bias) SumParts(parts.data() + weights, tasks, step, layer.units, gradients.addend);
}

}  // namespace light
