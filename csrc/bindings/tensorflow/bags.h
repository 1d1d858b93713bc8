// What the kernels that take columns of ids share.
#pragma once

#include "bindings/tensorflow/kernel.h"
#include "tables/embedding.h"

namespace light {

inline absl::Status InRange(bool valid) {
  return valid ? absl::OkStatus()
               : absl::InvalidArgumentError("An id is not below its column's number of buckets");
}

// Column i is the input ids[i] with row splits splits[i], or with a scalar there if it is not
// ragged. Its vectors start at column starts[i] of a lookup's output, or of the gradient of that.
#define LIGHT_BAGS_OP(name)       \
  REGISTER_OP(name)               \
      .Input("ids: N * int64")    \
      .Input("splits: N * int64") \
      .Attr("N: int >= 1")        \
      .Attr("dim: int >= 1")      \
      .Attr("starts: list(int)")

// The shape function of an op whose first output has as many columns as this attribute says.
inline auto MatrixOfWidth(const char* attribute) {
  return [attribute](tf::shape_inference::InferenceContext* c) {
    int64_t width;
    TF_RETURN_IF_ERROR(c->GetAttr(attribute, &width));
    for (int i = 1; i < c->num_outputs(); ++i) c->set_output(i, c->Vector(c->UnknownDim()));
    c->set_output(0, c->Matrix(c->UnknownDim(), width));
    return absl::OkStatus();
  };
}

inline absl::Status ReadList(tf::OpKernelConstruction* context, const char* name, int columns,
                             std::vector<int64_t>* list) {
  TF_RETURN_IF_ERROR(context->GetAttr(name, list));
  if (list->size() == size_t(columns) && *std::min_element(list->begin(), list->end()) >= 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(name, " needs a natural number a column"));
}

// Points a column at `width` floats of each of a matrix's rows.
inline absl::Status Attach(const tf::Tensor& matrix, int index, int64_t start, int64_t width,
                           Bags* bags) {
  if (matrix.dims() != 2 || matrix.dim_size(0) != bags->examples ||
      matrix.dim_size(1) < start + width) {
    return absl::InvalidArgumentError(absl::StrCat("Column ", index, " has ", bags->examples,
                                                   " examples, which does not fit the shape ",
                                                   matrix.shape().DebugString()));
  }
  bags->vectors = const_cast<float*>(Floats(matrix)) + start;
  bags->vector_step = matrix.dim_size(1);
  return absl::OkStatus();
}

class BagsKernel : public tf::OpKernel {
 public:
  explicit BagsKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("N", &count_));
    OP_REQUIRES_OK(context, context->GetAttr("dim", &dim_));
    OP_REQUIRES_OK(context, ReadList(context, "starts", &starts_));
  }

 protected:
  absl::Status ReadList(tf::OpKernelConstruction* context, const char* name,
                        std::vector<int64_t>* list) const {
    return light::ReadList(context, name, count_, list);
  }

  // Ids must be below `rows`.
  absl::Status ReadColumns(tf::OpKernelContext* context, int64_t rows,
                           std::vector<Bags>* columns) const {
    for (int i = 0; i < count_; ++i) {
      const tf::Tensor &ids = context->input(i), &splits = context->input(count_ + i);
      if (ids.dims() != 1 && ids.dims() != 2) {
        return absl::InvalidArgumentError("ids must be [examples], [examples, length] or ragged");
      }
      Bags bags{ids.dim_size(0), ids.flat<int64_t>().data(), nullptr,
                ids.dims() == 2 ? ids.dim_size(1) : 1, rows};
      if (splits.dims() > 0) {
        TF_RETURN_IF_ERROR(CheckSplits(splits, ids.NumElements()));
        bags.splits = splits.flat<int64_t>().data();
        bags.examples = splits.NumElements() - 1;
      }
      columns->push_back(bags);
    }
    return absl::OkStatus();
  }

  // Points a column at its part of a lookup's output, or of the gradient of that.
  absl::Status Attach(const tf::Tensor& matrix, int index, Bags* bags) const {
    return light::Attach(matrix, index, starts_[index], dim_, bags);
  }

  // Makes a lookup's output, and points the columns at it.
  absl::Status AttachOutput(tf::OpKernelContext* context, std::vector<Bags>* columns) const {
    if (starts_[0] != 0) return absl::InvalidArgumentError("The first column must start at 0");
    tf::Tensor* output;
    const tf::TensorShape shape{columns->front().examples, starts_.back() + dim_};
    TF_RETURN_IF_ERROR(context->allocate_output(0, shape, &output));
    for (int i = 0; i < count_; ++i) TF_RETURN_IF_ERROR(Attach(*output, i, &(*columns)[i]));
    return absl::OkStatus();
  }

  int count_;
  int64_t dim_;
  std::vector<int64_t> starts_;
};

}  // namespace light
