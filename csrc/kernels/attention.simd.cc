// Each lane of a vector belongs to one query, so the softmax needs no sums across lanes. Blocks in
// scratch are therefore transposed: [width or keys, kQueryBlock]. Scores are in units of log 2.
#include "kernels/attention.h"

#include "kernels/matmul.h"

namespace light::LIGHT_ISA {
namespace {

constexpr int64_t kStep = kQueryBlock;
constexpr float kLog2E = 1.44269504f;

Floats& At(float* block, int64_t row, int64_t lane) {
  return *reinterpret_cast<Floats*>(block + row * kStep + lane);
}

// The maximum of a block's first vectors in each row, in four chains that need not wait for
// another.
Floats Highest(float* block, int64_t rows) {
  Floats a = At(block, 0, 0), b = a, c = a, d = a;
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    a = Max(a, At(block, row, 0)), b = Max(b, At(block, row + 1, 0));
    c = Max(c, At(block, row + 2, 0)), d = Max(d, At(block, row + 3, 0));
  }
  for (; row < rows; ++row) a = Max(a, At(block, row, 0));
  return Max(Max(a, b), Max(c, d));
}

// Up to kQueryBlock queries of one head, and that head's keys.
struct Block {
  int64_t width, stride;     // of one head's vector, and from one token's to the next
  int64_t queries, lanes;    // `lanes` is `queries` rounded up to whole vectors
  int64_t keys;              // in the whole segment
  int64_t query_at, key_at;  // where the first ones start

  // [queries, width] to [width, lanes], and back. Spare lanes repeat the last query.
  void TransposeIn(const float* from, float factor, float* to) const {
    for (int64_t q = 0; q < lanes; q += kFloats) {
      ForEachVector(width, [&](int64_t d, auto part) {
        Floats square[kFloats];
#pragma GCC unroll 16
        for (int i = 0; i < kFloats; ++i) {
          const float* vector = from + query_at + Min(q + i, queries - 1) * stride + d;
          __builtin_prefetch(vector + kQueryBlock * stride);  // for the next block
          square[i] = part.Load(vector);
        }
        Transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kFloats; ++i) {
          if (d + i < width) At(to, d + i, q) = square[i] * factor;
        }
      });
    }
  }

  void TransposeOut(float* from, float* to) const {
    for (int64_t q = 0; q < lanes; q += kFloats) {
      ForEachVector(width, [&](int64_t d, auto part) {
        Floats square[kFloats];
#pragma GCC unroll 16
        for (int i = 0; i < kFloats; ++i) square[i] = At(from, Min(d + i, width - 1), q);
        Transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kFloats; ++i) {
          if (q + i < queries) part.Store(to + query_at + (q + i) * stride + d, square[i]);
        }
      });
    }
  }
};

template <typename Visit>
void ForEachBlock(const Attention& a, int64_t segment, Visit visit) {
  const int64_t stride = a.heads * a.width, end = a.query_splits[segment + 1];
  const int64_t first_key = a.key_splits[segment], keys = a.key_splits[segment + 1] - first_key;
  for (int64_t head = 0; head < a.heads; ++head) {
    for (int64_t query = a.query_splits[segment]; query < end; query += kQueryBlock) {
      const int64_t queries = Min(kQueryBlock, end - query), column = head * a.width;
      visit(Block{a.width, stride, queries, CeilDiv(queries, kFloats) * kFloats, keys,
                  query * stride + column, first_key * stride + column},
            query * a.heads + head);
    }
  }
}

float Scale(const Attention& a) { return 1 / __builtin_sqrtf(a.width); }

}  // namespace

void AttendForward(const Attention& a, int64_t segment, float* outputs, float* log_sums,
                   float* scratch) {
  float* const scores = scratch;
  float* const queries = scores + kKeyBlock * kStep;
  float* const attended = queries + a.width * kStep;
  float* const peaks = attended + a.width * kStep;
  float* const sums = peaks + kStep;

  ForEachBlock(a, segment, [&](const Block& b, int64_t first) {
    b.TransposeIn(a.queries, Scale(a) * kLog2E, queries);
    for (int64_t q = 0; q < b.lanes; q += kFloats) {
      At(peaks, 0, q) = Splat(-__FLT_MAX__);
      At(sums, 0, q) = Floats{};
      for (int64_t d = 0; d < b.width; ++d) At(attended, d, q) = Floats{};
    }
    for (int64_t key = 0; key < b.keys; key += kKeyBlock) {
      const int64_t keys = Min(kKeyBlock, b.keys - key), at = b.key_at + key * b.stride;
      Multiply<4>({a.keys + at, b.stride, 1}, {queries, kStep}, keys, b.width, b.lanes,
                  StoreTo(scores, kStep));
      for (int64_t q = 0; q < b.lanes; q += kFloats) {
        const Floats peak = Max(At(peaks, 0, q), Highest(scores + q, keys));
        Floats sum{};
#pragma GCC unroll 4
        for (int64_t k = 0; k < keys; ++k) sum += At(scores, k, q) = Exp2(At(scores, k, q) - peak);
        const Floats fade = Exp2(At(peaks, 0, q) - peak);  // what was summed under the old peak
        At(peaks, 0, q) = peak;
        At(sums, 0, q) = At(sums, 0, q) * fade + sum;
        for (int64_t d = 0; d < b.width; ++d) At(attended, d, q) *= fade;
      }
      Multiply<4>({a.values + at, 1, b.stride}, {scores, kStep}, b.width, keys, b.lanes,
                  AddTo(attended, kStep));
    }
    for (int64_t q = 0; q < b.lanes && b.keys > 0; q += kFloats) {
      const Floats inverse = 1 / At(sums, 0, q);
      for (int64_t d = 0; d < b.width; ++d) At(attended, d, q) *= inverse;
    }
    b.TransposeOut(attended, outputs);
    for (int64_t q = 0; q < b.queries; ++q) {
      log_sums[first + q * a.heads] = peaks[q] + __builtin_log2f(sums[q]);
    }
  });
}

void AttendBackward(const Attention& a, int64_t segment, const AttentionGradients& g,
                    float* scratch) {
  float* const weights = scratch;
  float* const score_gradients = weights + kKeyBlock * kStep;
  float* const queries = score_gradients + kKeyBlock * kStep;
  float* const upstream = queries + a.width * kStep;
  float* const query_gradients = upstream + a.width * kStep;
  float* const log_sums = query_gradients + a.width * kStep;
  float* const means = log_sums + kStep;  // of the weights' gradients, under the weights

  const int64_t begin = a.key_splits[segment] * a.heads * a.width;
  const int64_t end = a.key_splits[segment + 1] * a.heads * a.width;
  for (int64_t i = begin; i < end; ++i) g.keys[i] = 0;
  for (int64_t i = begin; i < end; ++i) g.values[i] = 0;

  ForEachBlock(a, segment, [&](const Block& b, int64_t first) {
    b.TransposeIn(a.queries, Scale(a) * kLog2E, queries);
    b.TransposeIn(g.upstream, Scale(a), upstream);
    b.TransposeIn(g.outputs, 1, query_gradients);  // only borrowed, for `means`
    for (int64_t q = 0; q < b.lanes; q += kFloats) {
      Floats mean{};
      for (int64_t d = 0; d < b.width; ++d) {
        mean += At(upstream, d, q) * At(query_gradients, d, q);
        At(query_gradients, d, q) = Floats{};
      }
      At(means, 0, q) = mean;
      At(log_sums, 0, q) = Floats{};
    }
    for (int64_t q = 0; q < b.queries; ++q) log_sums[q] = g.log_sums[first + q * a.heads];

    for (int64_t key = 0; key < b.keys; key += kKeyBlock) {
      const int64_t keys = Min(kKeyBlock, b.keys - key), at = b.key_at + key * b.stride;
      Multiply<4>({a.keys + at, b.stride, 1}, {queries, kStep}, keys, b.width, b.lanes,
                  [=](int64_t k, int64_t q, Floats score, auto) {
                    At(weights, k, q) = Exp2(score - At(log_sums, 0, q));
                  });
      Multiply<4>({a.values + at, b.stride, 1}, {upstream, kStep}, keys, b.width, b.lanes,
                  [=](int64_t k, int64_t q, Floats gradient, auto) {
                    At(score_gradients, k, q) = At(weights, k, q) * (gradient - At(means, 0, q));
                  });
      Multiply<4>({weights, kStep, 1}, {g.upstream + b.query_at, b.stride}, keys, b.queries,
                  b.width, AddTo(g.values + at, b.stride));
      Multiply<4>({score_gradients, kStep, 1}, {a.queries + b.query_at, b.stride}, keys, b.queries,
                  b.width, AddTo(g.keys + at, b.stride));
      Multiply<4>({a.keys + at, 1, b.stride}, {score_gradients, kStep}, b.width, keys, b.lanes,
                  AddTo(query_gradients, kStep));
    }
    b.TransposeOut(query_gradients, g.queries);
  });
}

}  // namespace light::LIGHT_ISA
