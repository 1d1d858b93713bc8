#include "reader/reader.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>

#include "reader/assembler.h"
#include "reader/interrupt.h"

namespace light {
namespace {

// A shorter wait is not worth the system calls that watch for Ctrl-C.
constexpr std::chrono::milliseconds kUnwatchedWait{1};
constexpr std::chrono::milliseconds kInterruptPoll{50};
// Reading the processor clock is a system call, so it is done once for so many rows.
constexpr int64_t kTimedRows = 256;

}  // namespace

Reader::Reader(std::shared_ptr<const Plan> plan, const Position& start)
    : plan_(std::move(plan)),
      ahead_(std::max(plan_->threads + 1, std::min<int64_t>(64, 1024 / plan_->batch_size))),
      order_(plan_, start, *pool_) {
  for (int64_t i = 0; i < plan_->threads; ++i) threads_.emplace_back(&Reader::Work, this);
}

Reader::~Reader() {
  Cancel();
  for (std::thread& thread : threads_) thread.join();
}

void Reader::Cancel() {
  order_.Cancel();
  std::lock_guard lock(mutex_);
  cancelled_ = true;
  has_room_.notify_all();
  has_batch_.notify_all();
}

// When all slots are taken, waits until half are free, so that small batches do not cost a thread
// switch each.
Reader::Slot* Reader::Reserve() {
  std::unique_lock lock(mutex_);
  if (slots_.size() >= ahead_) {
    has_room_.wait(lock, [&] { return cancelled_ || slots_.size() <= refill_at(); });
  }
  return cancelled_ ? nullptr : &slots_.emplace_back();
}

void Reader::Work() {
  pthread_setname_np(pthread_self(), "light-decode");
  Assembler assembler(*plan_, *pool_);
  Stopwatch processor = Stopwatch::Processor();
  int64_t uncounted_rows = 0;
  while (true) {
    std::unique_lock turn(order_mutex_);
    Slot* slot = exhausted_ ? nullptr : Reserve();
    if (!slot) return;
    Slot result{true};
    try {
      std::optional<Selection> selection = order_.Next();
      exhausted_ = !selection;
      turn.unlock();
      if (selection) result.batch = Batch{assembler.Assemble(*selection), std::move(*selection)};
    } catch (const std::exception&) {
      result.error = std::current_exception();
    }
    if ((uncounted_rows += plan_->batch_size) >= kTimedRows || !result.batch) {
      const int64_t time = processor.Lap(), hashing = time * assembler.hash_share();
      Add(Counter::kHash, hashing);
      Add(Counter::kParse, time - hashing);
      uncounted_rows = 0;
    }
    std::unique_lock lock(mutex_);
    *slot = std::move(result);
    lock.unlock();
    has_batch_.notify_all();
  }
}

bool Reader::Await(std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  if (ready()) return true;
  Stopwatch wall = Stopwatch::Wall();
  has_batch_.wait_for(lock, time, [&] { return ready(); });
  Add(Counter::kWait, wall.Lap());
  return ready();
}

std::optional<Batch> Reader::Next() {
  std::unique_lock lock(mutex_);
  while (!ready()) {
    lock.unlock();
    if (!Await(kUnwatchedWait)) {
      InterruptWatch watch;
      while (!Await(kInterruptPoll)) {
        if (watch.Interrupted()) throw Error(Code::kCancelled, "Reading was interrupted.");
      }
    }
    lock.lock();
  }
  if (cancelled_) throw Error(Code::kCancelled, "The reader was closed.");
  if (!slots_.front().batch && !slots_.front().error) return std::nullopt;
  Slot slot = std::move(slots_.front());
  slots_.pop_front();
  const bool refill = slots_.size() <= refill_at();
  lock.unlock();
  if (refill) has_room_.notify_all();
  if (slot.error) std::rethrow_exception(slot.error);
  Add(Counter::kRows, slot.batch->selection.rows.size());
  return std::move(slot.batch);
}

}  // namespace light
