// One pass over a plan: threads decode batches side by side, and Next hands them out in order.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "reader/builder.h"
#include "reader/order.h"

namespace light {

struct Batch {
  std::vector<Output> outputs;
  Selection selection;  // keeps alive the bytes that outputs point to
};

class Reader {
 public:
  Reader(std::shared_ptr<const Plan> plan, const Position& start);
  ~Reader();

  void Cancel();  // from any thread

  // Empty at the end. After an error in a row it goes on with the next batch; after an error in a
  // file it ends. Ctrl-C ends a long wait with kCancelled, and loses nothing.
  std::optional<Batch> Next();

  // Waits for at most `time`, and says whether Next would now return at once.
  bool Await(std::chrono::milliseconds time);

 private:
  struct Slot {
    bool ready = false;
    std::optional<Batch> batch;
    std::exception_ptr error;
  };

  void Work();
  Slot* Reserve();
  bool ready() const { return cancelled_ || (!slots_.empty() && slots_.front().ready); }
  size_t refill_at() const { return std::max<size_t>(plan_->threads, ahead_ / 2); }

  const std::shared_ptr<const Plan> plan_;
  const size_t ahead_;  // batches that may be decoded before Next asks for them
  const std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();

  std::mutex order_mutex_;  // taken before mutex_
  Order order_;
  bool exhausted_ = false;

  std::mutex mutex_;
  std::condition_variable has_room_, has_batch_;
  std::deque<Slot> slots_;
  bool cancelled_ = false;

  std::vector<std::thread> threads_;
};

}  // namespace light
