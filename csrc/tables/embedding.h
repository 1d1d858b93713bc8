// Lookups in an embedding table, and updates of the rows that they used.
//
// Each function returns false if an id was past its column's last bucket.
#pragma once

#include <vector>

#include "base/simd.h"
#include "base/threads.h"
#include "tables/bags.h"

namespace light {

// Adds each bag's mean to its vector. The columns have equally many examples, and their vectors
// tile one matrix that starts at the first column's, which is cleared first.
bool Lookup(const float* table, int64_t dim, const std::vector<Bags>& columns,
            const Threads& threads);

// The same for columns of gathers, each in its own table. They tile one matrix, together
// with the plain matrices among them, which have no `gathering` and are copied: their
// `length` is their width. Returns a column with an id out of range, or -1.
int64_t Gather(const std::vector<const float*>& tables, const std::vector<Bags>& columns,
               const Threads& threads);

// Distinct rows and their gradients, each summed in the order of the columns and their ids.
struct MergedRows {
  int64_t count, dim;
  const uint32_t* rows;
  const float* gradients;  // [count, dim]
};

// Calls `take(task, rows)` from several threads, with tasks numbered from 0 and sharing no row.
bool MergeRows(int64_t dim, const std::vector<Bags>& columns, const Threads& threads,
               const std::function<void(int64_t, const MergedRows&)>& take);

// The gradient of a small block of rows, [rows, dim]. Columns of different `tables` share no row.
bool SumRows(int64_t dim, const std::vector<Bags>& columns, const std::vector<int64_t>& tables,
             const Threads& threads, int64_t rows, float* gradient);

// Each has the number of arrays that it keeps for a table, the weights among them.
enum class Rule { kSgd = 1, kAdagrad = 2, kAdam = 3 };

// One step on gradients times `scale`. light/ops/update.py describes the settings.
struct Optimizer {
  Rule rule;
  float scale, rate, epsilon, beta1, beta2, floor, decay;

  static constexpr int kSettings = 7;
  static Optimizer Of(int64_t arrays, const float* s) {
    return {Rule(arrays), s[0], s[1], s[2], s[3], s[4], s[5], s[6]};
  }
};

// A row's weights, the squares of its gradients and their means, as far as the rule has them.
struct RowState {
  float *weights, *squares, *means;

  [[gnu::always_inline]] RowState At(int64_t at) const {
    return {weights + at, squares ? squares + at : nullptr, means ? means + at : nullptr};
  }
};

// The gradient of one variable: dense, or that of columns which gathered from it.
struct VariableGradient {
  RowState state;
  const float* dense;
  int64_t size;
  std::vector<Bags> columns;
};

// As in Keras, an id that comes twice adds the squares of its two gradients, not that of their sum.
bool ApplyGradients(const Optimizer& optimizer, const std::vector<VariableGradient>& gradients,
                    const Threads& threads);

LIGHT_SIMD_DECLARE(void UpdateRows(const Optimizer& optimizer, RowState table,
                                   const MergedRows& merged))
// Row i's entries end at ends[i], where the next row's begin.
struct GroupedEntries {
  int64_t count, dim;
  const uint32_t *rows, *ends;
  const Entry* entries;
};
LIGHT_SIMD_DECLARE(void UpdateGroupedRows(const Optimizer& optimizer, RowState table,
                                          const GroupedEntries& grouped))
// For a variable whose gradient is dense.
LIGHT_SIMD_DECLARE(void UpdateValues(const Optimizer& optimizer, RowState values,
                                     const float* gradient, int64_t count))
// Each row has its state side by side. Null rows are left out.
LIGHT_SIMD_DECLARE(void UpdateKeyedRows(const Optimizer& optimizer, float* const* rows,
                                        const float* gradients, int64_t count, int64_t dim))

// For each entry, with its share: adds the matrix's row to the vector, or the vector to the row.
LIGHT_SIMD_DECLARE(void AddFromRows(const Entry* entries, int64_t count, const float* matrix,
                                    int64_t dim))
LIGHT_SIMD_DECLARE(void AddToRows(const Entry* entries, int64_t count, float* matrix, int64_t dim))

}  // namespace light
