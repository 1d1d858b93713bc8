// A reader's outputs as the tensors of one dataset element. Numbers are not copied.
#pragma once

#include <vector>

#include "base/archive.h"
#include "reader/builder.h"
#include "reader/position.h"
#include "tensorflow/core/framework/allocation_description.pb.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/kernels/ragged_tensor_variant.h"

namespace light {

namespace tf = tensorflow;

class OutputBuffer final : public tf::TensorBuffer {
 public:
  OutputBuffer(Buffer buffer, size_t size)
      : TensorBuffer(buffer.data()), buffer_(std::move(buffer)), size_(size) {}
  size_t size() const override { return size_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(tf::AllocationDescription*) const override {}

 private:
  const Buffer buffer_;
  const size_t size_;
};

// Only the first dimension of `known` may be open.
inline tf::Tensor ToTensor(Output& output, const tf::PartialTensorShape& known = {-1}) {
  auto sizes = known.dim_sizes();
  if (!sizes.empty() && sizes[0] < 0) {
    sizes[0] = output.count;
    for (size_t i = 1; i < sizes.size(); ++i) sizes[0] /= sizes[i];
  }
  const tf::TensorShape shape(sizes);
  if (output.type != Output::Type::kBytes) {
    const tf::DataType type = output.type == Output::Type::kFloat ? tf::DT_FLOAT : tf::DT_INT64;
    auto* owner = new OutputBuffer(std::move(output.buffer), output.count * tf::DataTypeSize(type));
    return {type, shape, tf::core::RefCountPtr<tf::TensorBuffer>(owner)};
  }
  tf::Tensor tensor(tf::DT_STRING, shape);
  tf::tstring* strings = tensor.flat<tf::tstring>().data();
  const std::string_view* views = output.buffer.as<std::string_view>();
  for (size_t i = 0; i < output.count; ++i) strings[i].resize_uninitialized(views[i].size());
  for (size_t i = 0; i < output.count; ++i) {
    if (i + 1 < output.count) Prefetch(views[i + 1]), Prefetch(strings[i + 1]);
    views[i].copy(strings[i].mdata(), views[i].size());
  }
  return tensor;
}

// Each vector has an entry for each tensor of an element.
struct ElementLayout {
  tf::DataTypeVector types;
  std::vector<tf::PartialTensorShape> shapes;
  std::vector<int> sources;       // the output with its values; -1 for the position
  std::vector<int> ragged_ranks;  // so many outputs follow with its splits, innermost first

  std::vector<tf::Tensor> Element(std::vector<Output>& outputs, const Position& position) const {
    std::vector<tf::Tensor> tensors;
    tensors.reserve(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] < 0) {
        tensors.emplace_back(tf::tstring(Serialize(position)));
      } else if (ragged_ranks[i] == 0) {
        tensors.push_back(ToTensor(outputs.at(sources[i]), shapes[i]));
      } else {
        tf::RaggedTensorVariant ragged(ToTensor(outputs.at(sources[i])), {});
        for (int level = ragged_ranks[i]; level > 0; --level) {
          ragged.append_splits(ToTensor(outputs.at(sources[i] + level)));
        }
        tensors.emplace_back(tf::DT_VARIANT, tf::TensorShape{});
        tensors.back().scalar<tf::Variant>()() = std::move(ragged);
      }
    }
    return tensors;
  }
};

}  // namespace light
