#include "base/pages.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace light {
namespace {

constexpr uintptr_t kHugePage = 2 << 20;

}  // namespace

void PreferHugePages(const void* data, size_t bytes) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE. Before Linux 6.1, pages merge in the background.
  const uintptr_t start = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (start + kHugePage - 1) & -kHugePage, end = (start + bytes) & -kHugePage;
  if (begin < end && madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE) == 0) {
    madvise(reinterpret_cast<void*>(begin), end - begin, kCollapse);
  }
}

Pages::Pages(size_t bytes) : bytes_(bytes) {
  const uintptr_t alignment = bytes < kHugePage ? 1 : kHugePage;
  const size_t mapped = bytes + alignment - 1;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {mapping, Unmap{mapped}};
  data_ = static_cast<char*>(mapping) + (-reinterpret_cast<uintptr_t>(mapping) & (alignment - 1));
  // Where huge pages are the default, a thousand small tables would take gigabytes.
  madvise(mapping, mapped, MADV_NOHUGEPAGE);
}

void Pages::Unmap::operator()(void* mapping) const { munmap(mapping, bytes); }

}  // namespace light
