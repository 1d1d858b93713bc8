// One stream of files. Its thread inflates and checks them, and hands on requests in file order.
#pragma once

#include <exception>
#include <memory>
#include <thread>
#include <variant>
#include <vector>

#include "base/counters.h"
#include "reader/block.h"
#include "reader/fetch_queue.h"

namespace light {

class Stream {
 public:
  Stream(std::shared_ptr<const Plan> plan, size_t index, int64_t epoch, Cursor start, Pool& pool);
  ~Stream();

  void Cancel();  // from any thread

  // Adds the next request's rows, and the blocks they are in if `blocks` does not end with them.
  // Returns false when the stream has no more in this epoch.
  bool Take(std::vector<const Row*>& rows, std::vector<std::shared_ptr<const Block>>& blocks);
  void NextEpoch();

  // Whether Take can begin without waiting.
  bool ready() const { return done_ || has_row() || items_.ready(); }
  bool done() const { return done_; }
  Cursor cursor() const { return cursor_; }

 private:
  // A null block ends an epoch.
  using Item = std::variant<std::shared_ptr<const Block>, std::exception_ptr>;

  void Run();
  void ReadFile(const FetchQueue::File& file, Stopwatch* processor);
  std::unique_ptr<Block> NextTable(const FetchQueue::File& file);
  bool has_row() const { return block_ && next_ < block_->rows.size(); }
  const Row* Peek();

  const std::shared_ptr<FetchQueue> queue_;
  Pool& pool_;
  Channel<Item> items_{2};

  std::shared_ptr<const Block> block_;
  size_t next_ = 0;
  bool done_ = false;
  Cursor cursor_;

  std::thread thread_;
};

}  // namespace light
