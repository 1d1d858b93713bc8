// A bounded queue between two threads.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/error.h"

namespace light {

// After Cancel, Push and Pop throw, so that blocked threads unwind.
template <typename T>
class Channel {
 public:
  explicit Channel(size_t capacity) : capacity_(capacity) {}

  void Push(T item) {
    std::unique_lock lock(mutex_);
    Await(lock, [&] { return items_.size() < capacity_; });
    items_.push_back(std::move(item));
    lock.unlock();
    changed_.notify_all();
  }

  T Pop() {
    std::unique_lock lock(mutex_);
    Await(lock, [&] { return !items_.empty(); });
    T item = std::move(items_.front());
    items_.pop_front();
    lock.unlock();
    changed_.notify_all();
    return item;
  }

  // Whether Pop would return, or throw, at once.
  bool ready() const {
    std::lock_guard lock(mutex_);
    return cancelled_ || !items_.empty();
  }

  bool cancelled() const {
    std::lock_guard lock(mutex_);
    return cancelled_;
  }

  void Cancel() {
    std::lock_guard lock(mutex_);
    cancelled_ = true;
    items_.clear();
    changed_.notify_all();
  }

 private:
  template <typename Condition>
  void Await(std::unique_lock<std::mutex>& lock, Condition condition) {
    changed_.wait(lock, [&] { return cancelled_ || condition(); });
    if (cancelled_) throw Error(Code::kCancelled, "The reader was closed.");
  }

  const size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<T> items_;
  bool cancelled_ = false;
};

}  // namespace light
