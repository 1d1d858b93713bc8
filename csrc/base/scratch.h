// Working memory for vector code.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace light {

// Uninitialised floats that start on a cache line.
class Scratch {
 public:
  explicit Scratch(size_t count) : data_(new (kLine) float[count]) {}
  float* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kLine{64};
  struct Free {
    void operator()(float* data) const { operator delete[](data, kLine); }
  };
  std::unique_ptr<float[], Free> data_;
};

}  // namespace light
