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

// Adagrad or Adam, on gradients times `scale`.
struct Optimizer {
  bool adam;
  float scale, rate, epsilon, beta1, beta2;
};

// A row's weights, the squares of its gradients, and under Adam their means; or those of row 0.
struct RowState {
  float *weights, *squares, *means;
};

LIGHT_SIMD_DECLARE(void UpdateRows(const Optimizer& optimizer, RowState table,
                                   const MergedRows& merged))
// Each row has its state side by side. Null rows are left out.
LIGHT_SIMD_DECLARE(void UpdateKeyedRows(const Optimizer& optimizer, float* const* rows,
                                        const float* gradients, int64_t count, int64_t dim))

// For each entry, with its share: adds the matrix's row to the vector, or the vector to the row.
LIGHT_SIMD_DECLARE(void AddFromRows(const Entry* entries, int64_t count, const float* matrix,
                                    int64_t dim))
LIGHT_SIMD_DECLARE(void AddToRows(const Entry* entries, int64_t count, float* matrix, int64_t dim))

}  // namespace light
