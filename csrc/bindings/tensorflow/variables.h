// Access to the variables that a kernel changes in place.
#pragma once

#include <deque>
#include <set>

#include "bindings/tensorflow/kernel.h"
#include "tables/embedding.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/framework/tensor_util.h"

namespace light {

// The float32 variables of the input list "variables", each the only holder of its memory.
class LockedVariables {
 public:
  absl::Status Lock(tf::OpKernelContext* context) {
    tf::OpInputList handles;
    TF_RETURN_IF_ERROR(context->input_list("variables", &handles));
    std::set<tf::Var*> in_order;  // so that two kernels never wait for each other
    for (const tf::Tensor& handle : handles) {
      auto& variable = variables_.emplace_back();
      TF_RETURN_IF_ERROR(LookupResource(context, handle.flat<tf::ResourceHandle>()(0), &variable));
      if (!in_order.insert(variable.get()).second) {
        return absl::InvalidArgumentError("The variables must be distinct");
      }
    }
    for (tf::Var* variable : in_order) {
      locks_.emplace_back(*variable->mu());
      tf::Tensor& tensor = *variable->tensor();
      if (tensor.dtype() != tf::DT_FLOAT || !tensor.IsInitialized()) {
        return absl::InvalidArgumentError("Expected a float32 variable");
      }
      if (!tensor.RefCountIsOne()) tensor = tf::tensor::DeepCopy(tensor);  // a reader holds it
      // After a stock sparse op, TensorFlow would copy the whole variable at every read.
      variable->copy_on_read_mode = false;
    }
    return absl::OkStatus();
  }

  int size() const { return variables_.size(); }
  tf::Tensor& operator[](int index) const { return *variables_[index]->tensor(); }

  // So many variables from `first` on, as weights and their optimizer's state.
  RowState State(int first, int count) const {
    const auto data = [&](int i) {
      return i < count ? (*this)[first + i].flat<float>().data() : nullptr;
    };
    return {data(0), data(1), data(2)};
  }

 private:
  std::vector<tf::core::RefCountPtr<tf::Var>> variables_;
  std::deque<tf::mutex_lock> locks_;
};

}  // namespace light
