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

[[gnu::always_inline]] inline void Prefetch(RowState row, int64_t dim) {
  Prefetch(row.weights, dim);
  if (row.squares) Prefetch(row.squares, dim);
  if (row.means) Prefetch(row.means, dim);
}

// Calls `use(i)` for each i below `count`, kSteps steps after `fetch(i)`.
template <int64_t kSteps = kAhead, typename Fetch, typename Use>
[[gnu::always_inline]] inline void Pipeline(int64_t count, Fetch fetch, Use use) {
  for (int64_t i = 0; i < Min(kSteps, count); ++i) fetch(i);
  for (int64_t i = 0; i < count; ++i) {
    if (i + kSteps < count) fetch(i + kSteps);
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

// `gradient(d, lanes)` gives a vector of the gradient, and what that adds to the squares.
template <typename Gradient>
[[gnu::always_inline]] inline void Update(const Optimizer& o, RowState row, int64_t dim,
                                          Gradient gradient) {
  AlongRow(dim, [&](int64_t d, auto lanes) __attribute__((always_inline)) {
    auto [step, added] = gradient(d, lanes);
    if (o.rule == Rule::kSgd) {
      step *= o.rate;
    } else {
      Floats square = lanes.Load(row.squares + d);
      if (o.rule == Rule::kAdam) {
        square = o.beta2 * square + (1 - o.beta2) * added;
        step = o.beta1 * lanes.Load(row.means + d) + (1 - o.beta1) * step;
        lanes.Store(row.means + d, step);
      } else {
        square += added;
      }
      lanes.Store(row.squares + d, square);
      step = o.rate * step / (Sqrt(square + o.floor) + o.epsilon);
    }
    lanes.Store(row.weights + d, lanes.Load(row.weights + d) * (1 - o.decay) - step);
  });
}

[[gnu::always_inline]] inline void Update(const Optimizer& o, RowState row, const float* gradient,
                                          int64_t dim) {
  Update(o, row, dim, [&](int64_t d, auto lanes) {
    const Floats x = lanes.Load(gradient + d) * o.scale;
    return std::pair(x, x * x);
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
  const MergedRows m = merged;
  Pipeline(
      m.count, [=](int64_t i) { Prefetch(table.At(m.rows[i] * m.dim), m.dim); },
      [=](int64_t i) { Update(o, table.At(m.rows[i] * m.dim), m.gradients + i * m.dim, m.dim); });
}

void UpdateGroupedRows(const Optimizer& optimizer, RowState table, const GroupedEntries& grouped) {
  const Optimizer o = optimizer;
  const GroupedEntries g = grouped;
  const int64_t dim = g.dim;
  const auto fetch = [=](int64_t i) {
    Prefetch(table.At(g.rows[i] * dim), dim);
    Prefetch(g.entries[g.ends[i] - 1].vector, dim);
  };
  const Entry* entry = g.entries;
  Pipeline<kAhead / 4>(g.count, fetch, [&](int64_t i) {
    const RowState row = table.At(g.rows[i] * dim);
    const Entry first = *entry++, *const end = g.entries + g.ends[i];
    if (entry == end) {
      return Update(o, row, dim, [=](int64_t d, auto lanes) {
        const Floats x = lanes.Load(first.vector + d) * (first.share * o.scale);
        return std::pair(x, x * x);
      });
    }
    Update(o, row, dim, [=](int64_t d, auto lanes) {
      Floats sum = {}, squares = {};
      for (const Entry* each = entry - 1; each != end; ++each) {
        const Floats x = lanes.Load(each->vector + d) * (each->share * o.scale);
        sum += x, squares += x * x;
      }
      return std::pair(sum, squares);
    });
    entry = end;
  });
}

void UpdateValues(const Optimizer& optimizer, RowState values, const float* gradient,
                  int64_t count) {
  const Optimizer o = optimizer;
  Update(o, values, gradient, count);
}

void UpdateKeyedRows(const Optimizer& optimizer, float* const* rows, const float* gradients,
                     int64_t count, int64_t dim) {
  const Optimizer o = optimizer;
  for (int64_t i = 0; i < count; ++i) {
    if (!rows[i]) continue;
    Update(o, {rows[i], rows[i] + dim, rows[i] + 2 * dim}, gradients + i * dim, dim);
  }
}

}  // namespace light::LIGHT_ISA
