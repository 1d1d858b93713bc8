// Matrix products for *.simd.cc files. Click models multiply narrow matrices that already fit the
// cache, so unlike a BLAS this packs nothing, and it hands each result over while in a register.
#pragma once

#include "base/floats.h"

namespace light::LIGHT_ISA {

// The left factor, [m, k]. Swapping the steps transposes it.
struct Left {
  const float* data;
  int64_t row_step, column_step;
};

// The right factor, [k, n], with contiguous rows.
struct Right {
  const float* data;
  int64_t row_step;
};

namespace matmul {

inline constexpr int kWidest = kVectorBytes == 64 ? 4 : 2;  // vectors in a row of a tile

// Computes the columns from `column` on, kVectors wide, in tiles of kRows rows.
template <int kRows, int kVectors, typename Lanes, typename Emit>
[[gnu::noinline]] void Strip(Left a, Right b, int64_t m, int64_t k, int64_t column, Lanes lanes,
                             Emit emit) {
  for (int64_t row = 0; row < m; row += kRows) {
    const float* left[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) left[r] = a.data + Min(row + r, m - 1) * a.row_step;
    const float* right = b.data + column;
    Floats sums[kRows][kVectors] = {};
#pragma GCC unroll 4
    for (int64_t step = 0, at = 0; step < k; ++step, at += a.column_step, right += b.row_step) {
      Floats loaded[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) loaded[v] = lanes.Load(right + v * kFloats);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] += left[r][at] * loaded[v];
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      if (row + r >= m) break;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) emit(row + r, column + v * kFloats, sums[r][v], lanes);
    }
  }
}

}  // namespace matmul

// Calls `emit(row, column, vector, lanes)` once for each vector of the [m, n] product.
// Six rows a tile is fastest; four wastes less where m is a small power of two.
template <int kRows = 6, typename Emit>
void Multiply(Left a, Right b, int64_t m, int64_t k, int64_t n, Emit emit) {
  using namespace matmul;
  int64_t at = 0;
  for (; at + kWidest * kFloats <= n; at += kWidest * kFloats) {
    Strip<kRows, kWidest>(a, b, m, k, at, Whole{}, emit);
  }
  if (kWidest > 2 && at + 2 * kFloats <= n) {
    Strip<8, 2>(a, b, m, k, at, Whole{}, emit);
    at += 2 * kFloats;
  }
  if (at + kFloats <= n) {
    Strip<8, 1>(a, b, m, k, at, Whole{}, emit);
    at += kFloats;
  }
  if (at < n) Strip<8, 1>(a, b, m, k, at, Partial(n - at), emit);
}

// Emitters that write a product to a matrix, or add it to one.
inline auto StoreTo(float* out, int64_t row_step) {
  return
      [=](int64_t i, int64_t j, Floats x, auto lanes) { lanes.Store(out + i * row_step + j, x); };
}

inline auto AddTo(float* out, int64_t row_step) {
  return [=](int64_t i, int64_t j, Floats x, auto lanes) {
    float* at = out + i * row_step + j;
    lanes.Store(at, lanes.Load(at) + x);
  };
}

}  // namespace light::LIGHT_ISA
