// A model's keyed tables. A step pulls a block of rows from all of them at once, and pushes the
// block's gradient back. Any thread may call any method.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/threads.h"
#include "tables/keyed_table.h"
#include "tables/perfect_hash.h"

namespace light {

struct KeyColumn {
  int64_t table, size;
  const int64_t* keys;  // negative ones are missing
  int64_t* places;      // gets each key's row in the block, or -1 if it has no row in its table
};

// The distinct keys of a batch, table after table. The first row belongs to no key, and is zero.
struct PulledRows {
  int64_t* keys;
  int32_t* times;   // that each came in the batch
  float* weights;   // [keys, dim]
  uint32_t* found;  // each key's row in its table, or kNoRow
};

// The gradients of the blocks of one or more workers, one after another.
struct PushedRows {
  const int64_t* keys;
  const int32_t* times;
  const float* gradients;
  const int64_t* sizes;  // [blocks, tables]
  int64_t blocks;
  const uint32_t* found;  // may be null; only that of a single block is used
};

class KeyedTables {
 public:
  // TensorFlow's kernels find the tables by `id()`, for as long as somebody holds them.
  static std::shared_ptr<KeyedTables> Make(std::vector<TableConfig> configs, int64_t dim);
  static std::shared_ptr<KeyedTables> WithId(int64_t id);  // throws Error
  KeyedTables(std::vector<TableConfig> configs, int64_t dim, int64_t id);
  ~KeyedTables();

  int64_t id() const { return id_; }
  int64_t dim() const { return dim_; }
  int64_t count() const { return configs_.size(); }
  std::vector<std::pair<int64_t, int64_t>> RowsAndBytes() const;

  // Gives rows room for an optimizer's state. Throws Error if there are rows of another format.
  void SetOptimizer(int64_t copies, float familiar);

  // Keeps the rows' weights, and gives them the empty state of another optimizer.
  void ResetOptimizer(int64_t copies);
  void SetStart(const RowStart& start);  // until the next SetOptimizer

  // Changes nothing. `sizes` gets each table's share of the block. `seed` is as in KeyedTable.
  void Pull(const std::vector<KeyColumn>& columns, const uint32_t* seed, const Threads& threads,
            int64_t* sizes, const std::function<PulledRows(int64_t)>& allocate) const;
  void Push(const PushedRows& pushed, uint32_t seed, const Optimizer& optimizer,
            const Threads& threads);

  // Each of these takes effect on a row when it is next used.
  void DecayRareRows();
  void CapSquares();
  void BeginPass();  // keys that wait for a row are counted from zero again

  // The chunks of a snapshot hold the tables as they were when it began, whatever is pushed
  // meanwhile. One thread must read or end it: pushes wait while too many rows are copied aside.
  void BeginSnapshot();
  bool NextChunk(std::string& chunk);
  void EndSnapshot();

  void Clear();
  void LoadChunk(std::string_view chunk);  // throws Error; evicts if `max_rows` is now lower

  // For an export. Nothing may be pushed between the two.
  PerfectHash HashOf(int64_t table) const;
  void ReadRows(int64_t table, const uint32_t* rows, int64_t count, int64_t* keys,
                float* weights) const;

 private:
  using Lock = std::unique_lock<std::shared_mutex>;
  Lock LockWithoutSnapshot();
  void ChangeTimes(const std::function<void(TableTime&)>& change);
  KeyedRows& Part(size_t index);  // each table's rows, and then its waiting keys
  int64_t BytesAside();
  void PushTable(int64_t table, const PushedRows& pushed, const std::vector<int64_t>& starts,
                 uint32_t seed, const Optimizer& optimizer);

  const std::vector<TableConfig> configs_;
  const int64_t dim_, id_;
  int64_t copies_ = 0;
  std::deque<KeyedTable> tables_;
  mutable std::shared_mutex mutex_;

  std::condition_variable_any snapshot_moved_;
  bool snapshot_open_ = false;
  std::vector<TableTime> snapshot_times_;
  size_t next_part_ = 0;
};

}  // namespace light
