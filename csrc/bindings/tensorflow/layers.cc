// Kernels for attention and dense layers.
#include "kernels/attention.h"
#include "kernels/dense.h"
#include "bindings/tensorflow/kernel.h"

namespace light {
namespace {

using tf::shape_inference::InferenceContext;

absl::Status ReadAttention(tf::OpKernelContext* context, Attention* attention) {
  const tf::Tensor &queries = context->input(0), &keys = context->input(1);
  const tf::Tensor &query_splits = context->input(3), &key_splits = context->input(4);
  if (queries.dims() != 3 || keys.dims() != 3) {
    return absl::InvalidArgumentError("queries and keys must be [count, heads, width]");
  }
  const int64_t heads = queries.dim_size(1), width = queries.dim_size(2);
  TF_RETURN_IF_ERROR(CheckShape("keys", keys, {keys.dim_size(0), heads, width}));
  TF_RETURN_IF_ERROR(CheckShape("values", context->input(2), keys.shape()));
  TF_RETURN_IF_ERROR(CheckShape("key_splits", key_splits, query_splits.shape()));
  TF_RETURN_IF_ERROR(CheckSplits(query_splits, queries.dim_size(0)));
  TF_RETURN_IF_ERROR(CheckSplits(key_splits, keys.dim_size(0)));
  *attention = {query_splits.NumElements() - 1,
                heads,
                width,
                query_splits.flat<int64_t>().data(),
                key_splits.flat<int64_t>().data(),
                Floats(queries),
                Floats(keys),
                Floats(context->input(2))};
  return absl::OkStatus();
}

struct AttentionOp : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    Attention attention;
    OP_REQUIRES_OK(context, ReadAttention(context, &attention));
    const tf::TensorShape& shape = context->input(0).shape();
    float *outputs, *log_sums;
    OP_REQUIRES_OK(context, Allocate(context, 0, shape, &outputs));
    OP_REQUIRES_OK(context, Allocate(context, 1, {shape.dim_size(0), attention.heads}, &log_sums));
    AttentionForward(attention, outputs, log_sums, ThreadsOf(context));
  }
};

struct AttentionGradOp : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    Attention attention;
    OP_REQUIRES_OK(context, ReadAttention(context, &attention));
    const tf::TensorShape &shape = context->input(0).shape(), &keys = context->input(1).shape();
    const tf::Tensor &outputs = context->input(5), &log_sums = context->input(6);
    OP_REQUIRES_OK(context, CheckShape("outputs", outputs, shape));
    OP_REQUIRES_OK(context, CheckShape("log_sums", log_sums, {shape.dim_size(0), attention.heads}));
    OP_REQUIRES_OK(context, CheckShape("upstream", context->input(7), shape));
    AttentionGradients gradients{Floats(outputs), Floats(log_sums), Floats(context->input(7))};
    OP_REQUIRES_OK(context, Allocate(context, 0, shape, &gradients.queries));
    OP_REQUIRES_OK(context, Allocate(context, 1, keys, &gradients.keys));
    OP_REQUIRES_OK(context, Allocate(context, 2, keys, &gradients.values));
    AttentionBackward(attention, gradients, ThreadsOf(context));
  }
};

class DenseKernel : public tf::OpKernel {
 public:
  explicit DenseKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("relu", &relu_));
  }

 protected:
  absl::Status Read(tf::OpKernelContext* context, bool is_bias, Dense* layer) const {
    const tf::Tensor &inputs = context->input(0), &kernel = context->input(1);
    if (inputs.dims() != 2 || kernel.dims() != 2) {
      return absl::InvalidArgumentError("inputs and kernel must be matrices");
    }
    *layer = {inputs.dim_size(0),
              kernel.dim_size(0),
              kernel.dim_size(1),
              Floats(inputs),
              Floats(kernel),
              relu_,
              is_bias};
    return CheckShape("inputs", inputs, {layer->rows, layer->width});
  }

  static tf::TensorShape AddendShape(const Dense& layer) {
    return layer.is_bias ? tf::TensorShape{layer.units} : tf::TensorShape{layer.rows, layer.units};
  }

 private:
  bool relu_;
};

struct DenseOp : DenseKernel {
  using DenseKernel::DenseKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& addend = context->input(2);
    Dense layer;
    OP_REQUIRES_OK(context, Read(context, addend.dims() == 1, &layer));
    OP_REQUIRES_OK(context, CheckShape("addend", addend, AddendShape(layer)));
    const tf::TensorShape shape{layer.rows, layer.units};
    tf::Tensor* outputs;
    OP_REQUIRES_OK(context, context->forward_input_or_allocate_output({2}, 0, shape, &outputs));
    DenseForward(layer, Floats(addend), outputs->flat<float>().data(), ThreadsOf(context));
  }
};

class DenseGradOp : public DenseKernel {
 public:
  explicit DenseGradOp(tf::OpKernelConstruction* context) : DenseKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("is_bias", &is_bias_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor &outputs = context->input(2), &upstream = context->input(3);
    Dense layer;
    OP_REQUIRES_OK(context, Read(context, is_bias_, &layer));
    OP_REQUIRES_OK(context, CheckShape("upstream", upstream, {layer.rows, layer.units}));
    OP_REQUIRES_OK(context, CheckShape("outputs", outputs, upstream.shape()));
    DenseGradients gradients{};
    OP_REQUIRES_OK(context, Allocate(context, 0, context->input(0).shape(), &gradients.inputs));
    OP_REQUIRES_OK(context, Allocate(context, 1, context->input(1).shape(), &gradients.kernel));
    if (layer.relu || layer.is_bias) {
      OP_REQUIRES_OK(context, Allocate(context, 2, AddendShape(layer), &gradients.addend));
    } else {
      context->set_output(2, upstream);
    }
    DenseBackward(layer, Floats(outputs), Floats(upstream), gradients, ThreadsOf(context));
  }

 private:
  bool is_bias_;
};

// For a gradient op whose first inputs are those that it gives the gradients of.
absl::Status ShapedLikeInputs(InferenceContext* c) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i));
  return absl::OkStatus();
}

}  // namespace

#define LIGHT_ATTENTION_OP(name)    \
  REGISTER_OP(name)                 \
      .Input("queries: float")      \
      .Input("keys: float")         \
      .Input("values: float")       \
      .Input("query_splits: int64") \
      .Input("key_splits: int64")

LIGHT_ATTENTION_OP("LightAttention")
    .Output("outputs: float")
    .Output("log_sums: float")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->input(0));
      c->set_output(1, c->Matrix(c->UnknownDim(), c->UnknownDim()));
      return absl::OkStatus();
    });

LIGHT_ATTENTION_OP("LightAttentionGrad")
    .Input("outputs: float")
    .Input("log_sums: float")
    .Input("upstream: float")
    .Output("query_gradients: float")
    .Output("key_gradients: float")
    .Output("value_gradients: float")
    .SetShapeFn(ShapedLikeInputs);

REGISTER_OP("LightDense")
    .Input("inputs: float")
    .Input("kernel: float")
    .Input("addend: float")
    .Attr("relu: bool")
    .Output("outputs: float")
    .SetShapeFn([](InferenceContext* c) {
      tf::shape_inference::ShapeHandle inputs, kernel;
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 2, &inputs));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 2, &kernel));
      c->set_output(0, c->Matrix(c->Dim(inputs, 0), c->Dim(kernel, 1)));
      return absl::OkStatus();
    });

// `outputs` is read only with `relu`.
REGISTER_OP("LightDenseGrad")
    .Input("inputs: float")
    .Input("kernel: float")
    .Input("outputs: float")
    .Input("upstream: float")
    .Attr("relu: bool")
    .Attr("is_bias: bool")
    .Output("input_gradients: float")
    .Output("kernel_gradients: float")
    .Output("addend_gradients: float")
    .SetShapeFn([](InferenceContext* c) {
      bool is_bias;
      TF_RETURN_IF_ERROR(c->GetAttr("is_bias", &is_bias));
      TF_RETURN_IF_ERROR(ShapedLikeInputs(c));
      if (is_bias) c->set_output(2, c->Vector(c->Dim(c->input(1), 1)));
      return absl::OkStatus();
    });

REGISTER_KERNEL_BUILDER(Name("LightAttention").Device(tf::DEVICE_CPU), AttentionOp);
REGISTER_KERNEL_BUILDER(Name("LightAttentionGrad").Device(tf::DEVICE_CPU), AttentionGradOp);
REGISTER_KERNEL_BUILDER(Name("LightDense").Device(tf::DEVICE_CPU), DenseOp);
REGISTER_KERNEL_BUILDER(Name("LightDenseGrad").Device(tf::DEVICE_CPU), DenseGradOp);

}  // namespace light
