// Kernels for lookups and updates in a table that is a TensorFlow variable.
#include <map>
#include <mutex>

#include "base/pages.h"
#include "bindings/tensorflow/bags.h"
#include "bindings/tensorflow/variables.h"

namespace light {
namespace {

// A kernel whose columns each have a part of one large table.
class HashedKernel : public BagsKernel {
 public:
  explicit HashedKernel(tf::OpKernelConstruction* context) : BagsKernel(context) {
    OP_REQUIRES_OK(context, ReadList(context, "buckets", &buckets_));
    OP_REQUIRES_OK(context, ReadList(context, "offsets", &offsets_));
    OP_REQUIRES_OK(context, ReadList(context, "thresholds", &thresholds_));
    for (int i = 0; i < count_; ++i) rows_ = std::max(rows_, offsets_[i] + buckets_[i]);
    OP_REQUIRES(context, rows_ <= kMostRows,
                absl::InvalidArgumentError("A table can have at most 2^32 - 1 rows"));
  }

 protected:
  // Reads the inputs ids, splits and seed, which come first.
  absl::Status ReadParts(tf::OpKernelContext* context, std::vector<Bags>* columns) const {
    const tf::Tensor& seed = context->input(2 * count_);
    TF_RETURN_IF_ERROR(CheckShape("seed", seed, {}));
    TF_RETURN_IF_ERROR(ReadColumns(context, 0, columns));
    for (int i = 0; i < count_; ++i) {
      Bags& bags = (*columns)[i];
      bags.buckets = buckets_[i], bags.offset = offsets_[i], bags.threshold = thresholds_[i];
      bags.seed = seed.scalar<int64_t>()();
    }
    return absl::OkStatus();
  }

  // Checks a table, or optimizer state for one, and asks for huge pages if its memory is new.
  absl::Status Prepare(const tf::Tensor& table, int which) {
    if (table.dtype() != tf::DT_FLOAT || !table.IsInitialized() || table.dims() != 2 ||
        table.dim_size(0) < rows_ || table.dim_size(1) != dim_) {
      return absl::InvalidArgumentError(
          absl::StrCat("Expected a float32 table of at least ", rows_, " rows of ", dim_));
    }
    if (advised_[which].exchange(table.data()) != table.data()) {
      PreferHugePages(table.data(), table.TotalBytes());
    }
    return absl::OkStatus();
  }

 private:
  int64_t rows_ = 0;
  std::vector<int64_t> buckets_, offsets_, thresholds_;
  std::atomic<const void*> advised_[3] = {};
};

struct LookupOp : HashedKernel {
  using HashedKernel::HashedKernel;

  void Compute(tf::OpKernelContext* context) override {
    std::vector<Bags> columns;
    OP_REQUIRES_OK(context, ReadParts(context, &columns));
    OP_REQUIRES_OK(context, AttachOutput(context, &columns));

    const auto& handle = context->input(2 * count_ + 1).flat<tf::ResourceHandle>()(0);
    tf::core::RefCountPtr<tf::Var> variable;
    OP_REQUIRES_OK(context, LookupResource(context, handle, &variable));
    const tf::tf_shared_lock lock(*variable->mu());
    const tf::Tensor& table = *variable->tensor();
    OP_REQUIRES_OK(context, Prepare(table, 0));
    OP_REQUIRES_OK(context, InRange(Lookup(Floats(table), dim_, columns, ThreadsOf(context))));
  }
};

// A kernel that also takes the gradients of lookups' outputs.
class GradientKernel : public HashedKernel {
 public:
  explicit GradientKernel(tf::OpKernelConstruction* context) : HashedKernel(context) {
    OP_REQUIRES_OK(context, ReadList(context, "sources", &sources_));
  }

 protected:
  absl::Status Merge(tf::OpKernelContext* context,
                     const std::function<void(int64_t, const MergedRows&)>& take) const {
    std::vector<Bags> columns;
    TF_RETURN_IF_ERROR(ReadParts(context, &columns));
    tf::OpInputList gradients;
    TF_RETURN_IF_ERROR(context->input_list("gradients", &gradients));
    for (int i = 0; i < count_; ++i) {
      if (sources_[i] >= gradients.size()) return absl::InvalidArgumentError("No such source");
      TF_RETURN_IF_ERROR(Attach(gradients[sources_[i]], i, &columns[i]));
    }
    return InRange(MergeRows(dim_, columns, ThreadsOf(context), take));
  }

 private:
  std::vector<int64_t> sources_;
};

struct MergeRowsOp : GradientKernel {
  using GradientKernel::GradientKernel;

  void Compute(tf::OpKernelContext* context) override {
    struct Part {
      std::vector<uint32_t> rows;
      std::vector<float> gradients;
    };
    std::map<int64_t, Part> parts;  // by task, so that timing has no say in the order
    std::mutex mutex;
    int64_t count = 0;
    const auto keep = [&](int64_t task, const MergedRows& m) {
      Part part{{m.rows, m.rows + m.count}, {m.gradients, m.gradients + m.count * m.dim}};
      const std::lock_guard lock(mutex);
      parts[task] = std::move(part);
      count += m.count;
    };
    OP_REQUIRES_OK(context, Merge(context, keep));
    tf::Tensor* row_tensor;
    float* values;
    OP_REQUIRES_OK(context, context->allocate_output(1, {count}, &row_tensor));
    OP_REQUIRES_OK(context, Allocate(context, 0, {count, dim_}, &values));
    int64_t* rows = row_tensor->flat<int64_t>().data();
    for (const auto& [task, part] : parts) {
      rows = std::copy(part.rows.begin(), part.rows.end(), rows);
      values = std::copy(part.gradients.begin(), part.gradients.end(), values);
    }
  }
};

struct UpdateRowsOp : GradientKernel {
  using GradientKernel::GradientKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& settings = context->input(context->num_inputs() - 1);
    OP_REQUIRES_OK(context, CheckShape("settings", settings, {Optimizer::kSettings}));
    LockedVariables variables;
    OP_REQUIRES_OK(context, variables.Lock(context));
    OP_REQUIRES(context, variables.size() <= 3, absl::InvalidArgumentError("Too many variables"));
    for (int i = 0; i < variables.size(); ++i) OP_REQUIRES_OK(context, Prepare(variables[i], i));
    const RowState table = variables.State(0, variables.size());
    const Optimizer optimizer = Optimizer::Of(variables.size(), Floats(settings));
    const auto update = [&](int64_t, const MergedRows& merged) {
      LIGHT_SIMD(UpdateRows)(optimizer, table, merged);
    };
    OP_REQUIRES_OK(context, Merge(context, update));
  }
};

}  // namespace

#define LIGHT_HASHED_OP(name)     \
  LIGHT_BAGS_OP(name)             \
      .Input("seed: int64")       \
      .Attr("buckets: list(int)") \
      .Attr("offsets: list(int)") \
      .Attr("thresholds: list(int)")

// Column i's vectors are in gradients[sources[i]].
#define LIGHT_GRADIENT_OP(name) \
  LIGHT_HASHED_OP(name).Input("gradients: M * float").Attr("M: int >= 1").Attr("sources: list(int)")

LIGHT_HASHED_OP("LightLookup")
    .Input("table: resource")
    .Attr("width: int >= 1")
    .Output("vectors: float")
    .SetShapeFn(MatrixOfWidth("width"));

LIGHT_GRADIENT_OP("LightMergeRows")
    .Output("values: float")
    .Output("rows: int64")
    .SetShapeFn(MatrixOfWidth("dim"));

// `variables` are the table, its squares and, for Adam, its means. `settings` are an Optimizer's.
LIGHT_GRADIENT_OP("LightUpdateRows")
    .Input("variables: K * resource")
    .Input("settings: float")
    .Attr("K: int >= 2")
    .SetShapeFn([](tf::shape_inference::InferenceContext*) { return absl::OkStatus(); });

REGISTER_KERNEL_BUILDER(Name("LightLookup").Device(tf::DEVICE_CPU), LookupOp);
REGISTER_KERNEL_BUILDER(Name("LightMergeRows").Device(tf::DEVICE_CPU), MergeRowsOp);
REGISTER_KERNEL_BUILDER(Name("LightUpdateRows").Device(tf::DEVICE_CPU), UpdateRowsOp);

}  // namespace light
