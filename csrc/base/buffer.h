// Recycled memory. Fresh pages cost about as much as decoding into them.
#pragma once

#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <vector>

namespace light {

class Pool;

// Uninitialised bytes, aligned as tensors need, that go back to their pool when dropped.
class Buffer {
 public:
  Buffer() = default;
  char* data() const { return memory_.get(); }
  size_t capacity() const { return memory_.get_deleter().capacity; }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }

 private:
  friend class Pool;
  struct Return {
    void operator()(char* memory) const;
    std::weak_ptr<Pool> pool;
    size_t capacity;
  };
  std::unique_ptr<char, Return> memory_{nullptr, Return{}};
};

class Pool : public std::enable_shared_from_this<Pool> {
 public:
  Pool();
  ~Pool();

  Buffer Take(size_t size);

  // Makes `buffer` hold at least `size` bytes and keeps its first `used`.
  void Grow(Buffer& buffer, size_t used, size_t size);

 private:
  friend class Buffer;
  const int forks_;  // that led to the process that made it
  std::mutex mutex_;
  std::array<std::vector<char*>, 64> idle_;  // by log2 of their capacity
};

}  // namespace light
