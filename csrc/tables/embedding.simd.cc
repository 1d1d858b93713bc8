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

// One float, for tables of width 1, where masked moves would be several times slower.
struct Single {
  static Floats Load(const float* from) { return Floats{*from}; }
  static void Store(float* to, Floats x) { *to = x[0]; }
};

template <typename Visit>
[[gnu::always_inline]] inline void AlongRow(int64_t dim, Visit visit) {
  dim == 1 ? visit(0, Single{}) : ForEachVector(dim, visit);
}

[[gnu::always_inline]] inline void AddScaled(const float* from, float share, int64_t dim,
                                             float* to) {
  AlongRow(dim, [=](int64_t d, auto lanes) {
    lanes.Store(to + d, lanes.Load(to + d) + share * lanes.Load(from + d));
  });
}

// Without `squares`, the gradient's own are taken.
[[gnu::always_inline]] inline void Update(const Optimizer& o, RowState row, const float* gradient,
                                          const float* squares, int64_t dim) {
  AlongRow(dim, [&](int64_t d, auto lanes) __attribute__((always_inline)) {
    Floats step = lanes.Load(gradient + d) * o.scale;
    if (o.rule == Rule::kSgd) {
      step *= o.rate;
    } else {
      Floats square = lanes.Load(row.squares + d);
      const auto given = [&] { return lanes.Load(squares + d) * (o.scale * o.scale); };
      if (o.rule == Rule::kAdam) {
        square = o.beta2 * square + (1 - o.beta2) * (squares ? given() : step * step);
        step = o.beta1 * lanes.Load(row.means + d) + (1 - o.beta1) * step;
        lanes.Store(row.means + d, step);
      } else {
        square = squares ? square + given() : square + step * step;
      }
      lanes.Store(row.squares + d, square);
      step = o.rate * step / (Sqrt(square + o.floor) + o.epsilon);
    }
    lanes.Store(row.weights + d, lanes.Load(row.weights + d) * (1 - o.decay) - step);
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

void AddWithSquares(const Entry* entries, int64_t count, float* matrix, float* squares,
                    int64_t dim) {
  Pipeline(
      count, [=](int64_t i) { Prefetch(entries[i].vector, dim); },
      [=](int64_t i) {
        const Entry entry = entries[i];
        float *sum = matrix + entry.row * dim, *square = squares + entry.row * dim;
        AlongRow(dim, [=](int64_t d, auto lanes) {
          const Floats x = entry.share * lanes.Load(entry.vector + d);
          lanes.Store(sum + d, lanes.Load(sum + d) + x);
          lanes.Store(square + d, lanes.Load(square + d) + x * x);
        });
      });
}

void UpdateRows(const Optimizer& optimizer, RowState table, const MergedRows& merged) {
  const Optimizer o = optimizer;
  const MergedRows m = merged;
  const auto fetch = [=](int64_t i) {
    const RowState row = table.At(m.rows[i] * m.dim);
    Prefetch(row.weights, m.dim);
    if (row.squares) Prefetch(row.squares, m.dim);
    if (row.means) Prefetch(row.means, m.dim);
  };
  Pipeline(m.count, fetch, [=](int64_t i) {
    const float* squares = m.squares ? m.squares + i * m.dim : nullptr;
    Update(o, table.At(m.rows[i] * m.dim), m.gradients + i * m.dim, squares, m.dim);
  });
}

void UpdateValues(const Optimizer& optimizer, RowState values, const float* gradient,
                  int64_t count) {
  const Optimizer o = optimizer;
  Update(o, values, gradient, nullptr, count);
}

void UpdateKeyedRows(const Optimizer& optimizer, float* const* rows, const float* gradients,
                     int64_t count, int64_t dim) {
  const Optimizer o = optimizer;
  for (int64_t i = 0; i < count; ++i) {
    if (!rows[i]) continue;
    Update(o, {rows[i], rows[i] + dim, rows[i] + 2 * dim}, gradients + i * dim, nullptr, dim);
  }
}

}  // namespace light::LIGHT_ISA
