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

[[gnu::always_inline]] inline void Update(const Optimizer& o, RowState row, const float* gradient,
                                          int64_t dim) {
  ForEachVector(dim, [&](int64_t d, auto lanes) {
    Floats step = lanes.Load(gradient + d) * o.scale;
    Floats square = lanes.Load(row.squares + d);
    if (o.adam) {
      square = o.beta2 * square + (1 - o.beta2) * (step * step);
      step = o.beta1 * lanes.Load(row.means + d) + (1 - o.beta1) * step;
      lanes.Store(row.means + d, step);
    } else {
      square += step * step;
    }
    lanes.Store(row.squares + d, square);
    step = o.rate * step / (Sqrt(square) + o.epsilon);
    lanes.Store(row.weights + d, lanes.Load(row.weights + d) - step);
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

void UpdateRows(const Optimizer& optimizer, RowState table, const MergedRows& merged) {
  const Optimizer o = optimizer;
  const int64_t dim = merged.dim;
  const uint32_t* rows = merged.rows;
  const float* gradients = merged.gradients;
  const auto state = [=](int64_t i) {
    const int64_t at = rows[i] * dim;
    return RowState{table.weights + at, table.squares + at, o.adam ? table.means + at : nullptr};
  };
  const auto fetch = [=](int64_t i) {
    Prefetch(state(i).weights, dim);
    Prefetch(state(i).squares, dim);
    if (o.adam) Prefetch(state(i).means, dim);
  };
  Pipeline(merged.count, fetch, [=](int64_t i) { Update(o, state(i), gradients + i * dim, dim); });
}

void UpdateKeyedRows(const Optimizer& optimizer, float* const* rows, const float* gradients,
                     int64_t count, int64_t dim) {
  const Optimizer o = optimizer;
  for (int64_t i = 0; i < count; ++i) {
    if (rows[i]) Update(o, {rows[i], rows[i] + dim, rows[i] + 2 * dim}, gradients + i * dim, dim);
  }
}

}  // namespace light::LIGHT_ISA
