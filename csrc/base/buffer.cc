#include "base/buffer.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace light {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = 2 << 20;

// AddressSanitizer can only guard memory that has its exact size and is really freed.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kRecycle = false;
#else
constexpr bool kRecycle = true;
#endif

// A forked child may free its parent's buffers, whose pool was perhaps locked at the fork.
int forks = 0;
[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });

int CeilLog2(size_t size) { return 64 - __builtin_clzll(std::max(size, kAlignment) - 1); }

char* Allocate(size_t capacity) {
  const bool huge = capacity >= kHugePage;
  void* memory;
  if (posix_memalign(&memory, huge ? kHugePage : kAlignment, capacity)) throw std::bad_alloc();
  if (huge) madvise(memory, capacity, MADV_HUGEPAGE);
  return static_cast<char*>(memory);
}

}  // namespace

void Buffer::Return::operator()(char* memory) const {
  const std::shared_ptr<Pool> home = pool.lock();
  if (!home || !kRecycle || home->forks_ != forks) return std::free(memory);
  std::lock_guard lock(home->mutex_);
  home->idle_[CeilLog2(capacity)].push_back(memory);
}

Pool::Pool() : forks_(forks) {}

Pool::~Pool() {
  for (const auto& list : idle_) std::for_each(list.begin(), list.end(), std::free);
}

Buffer Pool::Take(size_t size) {
  const int log2 = CeilLog2(size);
  const size_t capacity = kRecycle ? size_t{1} << log2 : size;
  char* memory = nullptr;
  if (std::lock_guard lock(mutex_); !idle_[log2].empty()) {
    memory = idle_[log2].back();
    idle_[log2].pop_back();
  }
  Buffer buffer;
  buffer.memory_ = {memory ? memory : Allocate(capacity), {weak_from_this(), capacity}};
  return buffer;
}

void Pool::Grow(Buffer& buffer, size_t used, size_t size) {
  if (buffer.data() && size <= buffer.capacity()) return;
  Buffer larger = Take(size);
  if (used) std::memcpy(larger.data(), buffer.data(), used);
  buffer = std::move(larger);
}

}  // namespace light
