#include "tables/embedding.h"

#include "base/floats.h"

namespace light::LIGHT_ISA {
namespace {

constexpr int64_t kAhead = 96;  // rows on their way from memory at any time

void Prefetch(const float* row, int64_t dim) {
  asm volatile("");  // or GCC finds that this function has no effect, and drops the calls
  __builtin_prefetch(row);
  for (int64_t i = 16; i < dim; i += 16) __builtin_prefetch(row + i);
}

// Calls `use(i)` for each i below `count`, kAhead steps after `fetch(i)`.
template <typename Fetch, typename Use>
[[gnu::always_inline]] inline void Pipeline(int64_t count, Fetch fetch, Use use) {
  for (int64_t i = 0; i < Min(kAhead, count); ++i) fetch(i);
  for (int64_t i = 0; i < count; ++i) {
    if (i + kAhead < count) fetch(i + kAhead);
    use(i);
  }
}

[[gnu::always_inline]] inline void AddScaled(const float* from, float share, int64_t dim,
                                             float* to) {
  ForEachVector(dim, [=](int64_t d, auto lanes) {
    lanes.Store(to + d, lanes.Load(to + d) + share * lanes.Load(from + d));
  });
}

}  // namespace

void AddFromRows(const Entry* entries, int64_t count, const float* matrix, int64_t dim) {
  Pipeline(
      count, [=](int64_t i) { Prefetch(matrix + entries[i].row * dim, dim); },
      [=](int64_t i) {
        AddScaled(matrix + entries[i].row * dim, entries[i].share, dim, entries[i].vector);
      });
}

void AddToRows(const Entry* entries, int64_t count, float* matrix, int64_t dim) {
  Pipeline(
      count, [=](int64_t i) { Prefetch(entries[i].vector, dim); },
      [=](int64_t i) {
        AddScaled(entries[i].vector, entries[i].share, dim, matrix + entries[i].row * dim);
      });
}

void UpdateRows(const Optimizer& optimizer, const MergedRows& merged) {
  const Optimizer o = optimizer;
  const int64_t dim = merged.dim;
  const uint32_t* rows = merged.rows;
  const float* gradients = merged.gradients;
  const auto fetch = [=](int64_t i) {
    Prefetch(o.table + rows[i] * dim, dim);
    Prefetch(o.squares + rows[i] * dim, dim);
    if (o.means) Prefetch(o.means + rows[i] * dim, dim);
  };
  Pipeline(merged.count, fetch, [=](int64_t i) {
    ForEachVector(dim, [&](int64_t d, auto lanes) {
      const int64_t at = rows[i] * dim + d;
      Floats step = lanes.Load(gradients + i * dim + d) * o.scale;
      Floats square = lanes.Load(o.squares + at);
      if (o.means) {
        square = o.beta2 * square + (1 - o.beta2) * (step * step);
        step = o.beta1 * lanes.Load(o.means + at) + (1 - o.beta1) * step;
        lanes.Store(o.means + at, step);
      } else {
        square += step * step;
      }
      lanes.Store(o.squares + at, square);
      step = o.rate * step / (Sqrt(square) + o.epsilon);
      lanes.Store(o.table + at, lanes.Load(o.table + at) - step);
    });
  });
}

}  // namespace light::LIGHT_ISA
