// The kernel for csrc/kernels/product.h.
#include "kernels/product.h"

#include "bindings/tensorflow/kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace light {
namespace {

class ProductOp : public tf::OpKernel {
 public:
  explicit ProductOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("shape", &shape_));
    OP_REQUIRES_OK(context, context->GetAttr("whole", &whole_));
    OP_REQUIRES(context, whole_.dims() == 3 && whole_.num_elements(),
                absl::InvalidArgumentError("whole needs three sizes above 0"));
    OP_REQUIRES_OK(context, Steps(context, "left_shape", product_.left_steps, &sizes_[0]));
    OP_REQUIRES_OK(context, Steps(context, "right_shape", product_.right_steps, &sizes_[1]));
    OP_REQUIRES_OK(context, Steps(context, "result_shape", product_.result_steps, &sizes_[2]));
    OP_REQUIRES(context, sizes_[2] == shape_.num_elements() && product_.result_steps[0],
                absl::InvalidArgumentError("The result does not fit its shape"));
    for (int axis = 0; axis < 3; ++axis) product_.sizes[axis] = whole_.dim_size(axis);
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor &left = context->input(0), &right = context->input(1);
    OP_REQUIRES(context, left.NumElements() == sizes_[0] && right.NumElements() == sizes_[1],
                absl::InvalidArgumentError("A factor does not have the size that was traced"));
    Product product = product_;
    product.left = Floats(left), product.right = Floats(right);
    OP_REQUIRES_OK(context, Allocate(context, 0, shape_, &product.result));
    constexpr int64_t kValuesPerTask = 1 << 17;
    const int64_t outer = product.sizes[0],
                  step = CeilDiv(kValuesPerTask, whole_.num_elements() / outer);
    ThreadsOf(context).run(CeilDiv(outer, step), [&](int64_t task) {
      LIGHT_SIMD(MultiplyAndSum)(product, task * step, std::min(task * step + step, outer));
    });
  }

 private:
  absl::Status Steps(tf::OpKernelConstruction* context, const char* name, int64_t* steps,
                     int64_t* size) const {
    tf::TensorShape shape;
    TF_RETURN_IF_ERROR(context->GetAttr(name, &shape));
    *size = 1;
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t own = shape.dims() == 3 ? shape.dim_size(axis) : 0;
      if (own != 1 && own != whole_.dim_size(axis)) {
        return absl::InvalidArgumentError(absl::StrCat(name, " does not broadcast to whole"));
      }
      steps[axis] = own == 1 ? 0 : *size;
      *size *= own;
    }
    return absl::OkStatus();
  }

  tf::TensorShape shape_, whole_;
  int64_t sizes_[3];
  Product product_;
};

}  // namespace

// The factors and the result are seen in these shapes of rank 3. The result is given `shape`.
REGISTER_OP("LightProduct")
    .Input("left: float")
    .Input("right: float")
    .Attr("left_shape: shape")
    .Attr("right_shape: shape")
    .Attr("result_shape: shape")
    .Attr("whole: shape")
    .Attr("shape: shape")
    .Output("result: float")
    .SetShapeFn(tf::shape_inference::ExplicitShape);

REGISTER_KERNEL_BUILDER(Name("LightProduct").Device(tf::DEVICE_CPU), ProductOp);

}  // namespace light
