// Memory for large tables.
#pragma once

#include <cstddef>
#include <memory>

namespace light {

// Asks Linux to back this memory with huge pages, which spares a lookup in a large table a walk of
// the page tables for each row. It is only a hint: contents and addresses stay.
void PreferHugePages(const void* data, size_t bytes);

// Zeroed memory straight from the system. A page costs nothing until it is first written to.
class Pages {
 public:
  explicit Pages(size_t bytes);  // throws std::bad_alloc

  char* data() const { return data_; }
  void PreferHuge() const { PreferHugePages(data_, bytes_); }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* mapping) const;
  };
  std::unique_ptr<void, Unmap> mapping_;
  char* data_;
  size_t bytes_;
};

}  // namespace light
