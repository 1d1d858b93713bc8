// Kernels that stand in for the gathers and the optimizer of a user's own Keras model.
#include <numeric>

#include "base/pages.h"
#include "bindings/tensorflow/bags.h"
#include "bindings/tensorflow/variables.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace light {
namespace {

using tf::shape_inference::InferenceContext;

// How a column's ids give vectors. light/ops/gather.py has the same list.
enum Mode { kWhole, kEach, kSummed, kPaired };

// Column i has the inputs ids[i], weights[i] and matrices[i]. Its vectors take widths[i] floats of
// each row of a matrix, from starts[i] on. An input that a column does not use is a scalar.
class ColumnsKernel : public tf::OpKernel {
 public:
  explicit ColumnsKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("N", &count_));
    OP_REQUIRES_OK(context, ReadList(context, "modes", count_, &modes_));
    OP_REQUIRES_OK(context, ReadList(context, "wraps", count_, &wraps_));
    OP_REQUIRES_OK(context, ReadList(context, "starts", count_, &starts_));
    OP_REQUIRES_OK(context, ReadList(context, "widths", count_, &widths_));
    tf::DataTypeVector ids;
    OP_REQUIRES_OK(context, context->GetAttr("Ids", &ids));
    OP_REQUIRES(context, int(ids.size()) == count_,
                absl::InvalidArgumentError("ids needs a tensor a column"));
  }

 protected:
  const tf::Tensor& Matrix(tf::OpKernelContext* context, int i) const {
    return context->input(2 * count_ + i);
  }

  // For a table of this shape.
  absl::Status Read(tf::OpKernelContext* context, int i, const tf::TensorShape& table,
                    bool keeps_zeros, Bags* bags) const {
    const tf::Tensor &ids = context->input(i), &weights = context->input(count_ + i);
    const bool paired = modes_[i] == kPaired, summed = modes_[i] == kSummed || paired;
    const bool narrow = ids.dtype() == tf::DT_INT32;
    if (table.dims() != 2 || table.dim_size(0) > kMostRows || !table.dim_size(1) || !widths_[i] ||
        widths_[i] % table.dim_size(1) || ids.dims() < summed) {
      return absl::InvalidArgumentError("The table does not fit its column");
    }
    const int64_t dim = table.dim_size(1), each = widths_[i] / dim;
    int64_t vectors = 1;
    for (int axis = 0; axis < ids.dims() - summed; ++axis) vectors *= ids.dim_size(axis);
    const int64_t group = summed && !paired ? ids.dim_size(ids.dims() - 1) : 1;
    const int64_t sources =
        paired && Matrix(context, i).dims() ? Matrix(context, i).dim_size(0) : 0;
    if (vectors % each || (weights.dims() && weights.NumElements() != vectors * group) ||
        (paired && (each > 1 || ids.NumElements() != 2 * vectors || (vectors && !sources)))) {
      return absl::InvalidArgumentError(
          absl::StrCat("Ids of shape ", ids.shape().DebugString(),
                       " do not fit what is done with their vectors"));
    }
    *bags = {vectors / each, narrow ? nullptr : ids.flat<int64_t>().data(), nullptr, each * group,
             table.dim_size(0)};
    bags->gathering = {dim,
                       group,
                       narrow ? ids.flat<int32_t>().data() : nullptr,
                       weights.dims() ? Floats(weights) : nullptr,
                       wraps_[i] != 0,
                       sources,
                       keeps_zeros};
    return absl::OkStatus();
  }

  // Points a column at its part of the output, or of the gradient of that.
  absl::Status Attach(const tf::Tensor& matrix, int i, Bags* bags) const {
    const int64_t examples = bags->examples;
    if (modes_[i] == kPaired) bags->examples = bags->gathering->paired_vectors;
    TF_RETURN_IF_ERROR(light::Attach(matrix, i, starts_[i], widths_[i], bags));
    bags->examples = examples;
    return absl::OkStatus();
  }

  int count_;
  std::vector<int64_t> modes_, wraps_, starts_, widths_;
};

class GatherOp : public ColumnsKernel {
 public:
  explicit GatherOp(tf::OpKernelConstruction* context) : ColumnsKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("names", &names_));
    std::vector<int64_t> tiled(count_);
    std::exclusive_scan(widths_.begin(), widths_.end(), tiled.begin(), int64_t{0});
    OP_REQUIRES(context,
                tiled == starts_ && names_.size() == starts_.size() &&
                    *std::max_element(modes_.begin(), modes_.end()) < kPaired,
                absl::InvalidArgumentError("The columns must tile the output, and have names"));
  }

  void Compute(tf::OpKernelContext* context) override {
    std::vector<Bags> columns(count_);
    std::vector<const float*> tables;
    for (int i = 0; i < count_; ++i) {
      const tf::Tensor& table = Matrix(context, i);
      tables.push_back(Floats(table));
      if (modes_[i] != kWhole) {
        OP_REQUIRES_OK(context, Read(context, i, table.shape(), false, &columns[i]));
        continue;
      }
      const int64_t examples = table.dims() ? table.dim_size(0) : 0;
      OP_REQUIRES_OK(context, CheckShape("A matrix", table, {examples, widths_[i]}));
      columns[i] = {examples, nullptr, nullptr, widths_[i]};
    }
    tf::Tensor* output;
    const tf::TensorShape shape{columns[0].examples, starts_.back() + widths_.back()};
    OP_REQUIRES_OK(context, context->allocate_output(0, shape, &output));
    for (int i = 0; i < count_; ++i) OP_REQUIRES_OK(context, Attach(*output, i, &columns[i]));
    const int64_t invalid = Gather(tables, columns, ThreadsOf(context));
    if (invalid >= 0) context->SetStatus(OutOfRange(names_[invalid], columns[invalid]));
  }

 private:
  static absl::Status OutOfRange(const std::string& name, const Bags& bags) {
    const Gathering& how = *bags.gathering;
    int64_t id = 0;
    for (int64_t i = 0; i < bags.size() && id < bags.buckets && id >= -bags.buckets * how.wraps;
         ++i) {
      id = how.narrow_ids ? how.narrow_ids[i] : bags.ids[i];
    }
    return absl::InvalidArgumentError(
        absl::StrCat("The id ", id, " is not in [0, ", bags.buckets, "), the rows of ", name));
  }

  std::vector<std::string> names_;
};

// Takes columns of one table, and then its shape.
struct EntriesKernel : ColumnsKernel {
  using ColumnsKernel::ColumnsKernel;

  absl::Status ReadEntries(tf::OpKernelContext* context, bool keeps_zeros, Entries* entries,
                           int64_t* dim) const {
    tf::TensorShape table;
    TF_RETURN_IF_ERROR(tf::tensor::MakeShape(context->input(3 * count_), &table));
    for (int i = 0; i < count_; ++i) {
      Bags bags;
      TF_RETURN_IF_ERROR(Read(context, i, table, keeps_zeros, &bags));
      TF_RETURN_IF_ERROR(Attach(Matrix(context, i), i, &bags));
      TF_RETURN_IF_ERROR(InRange(entries->Add(bags, 0, bags.examples)));
    }
    *dim = table.dim_size(1);
    return absl::OkStatus();
  }
};

// Gives the columns as one of kPaired, in which the ids of a list share their vector.
class PairOp : public EntriesKernel {
 public:
  explicit PairOp(tf::OpKernelConstruction* context) : EntriesKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("keeps_zeros", &keeps_zeros_));
  }

  void Compute(tf::OpKernelContext* context) override {
    Entries entries;
    int64_t dim, vectors = 0;
    OP_REQUIRES_OK(context, ReadEntries(context, keeps_zeros_, &entries, &dim));
    const Entry* all = entries.data();
    const auto is_new = [all](int64_t i) { return !i || all[i].vector != all[i - 1].vector; };
    tf::Tensor* pairs;
    float *values, *weights;
    OP_REQUIRES_OK(context, context->allocate_output(1, {entries.size(), 2}, &pairs));
    OP_REQUIRES_OK(context, Allocate(context, 2, {entries.size()}, &weights));
    int64_t* pair = pairs->flat<int64_t>().data();
    for (int64_t i = 0; i < entries.size(); ++i) {
      vectors += is_new(i);
      *pair++ = all[i].row, *pair++ = vectors - 1, weights[i] = all[i].share;
    }
    OP_REQUIRES_OK(context, Allocate(context, 0, {vectors, dim}, &values));
    for (int64_t i = 0; i < entries.size(); ++i) {
      if (is_new(i)) values = std::copy_n(all[i].vector, dim, values);
    }
  }

 private:
  bool keeps_zeros_;
};

// Gives the gradient as a gather's own is: a row and a vector for each id.
struct SpreadOp : EntriesKernel {
  using EntriesKernel::EntriesKernel;

  void Compute(tf::OpKernelContext* context) override {
    Entries entries;
    int64_t dim;
    OP_REQUIRES_OK(context, ReadEntries(context, true, &entries, &dim));
    const int64_t count = entries.size();
    tf::Tensor* rows;
    float* values;
    OP_REQUIRES_OK(context, Allocate(context, 0, {count, dim}, &values));
    OP_REQUIRES_OK(context, context->allocate_output(1, {count}, &rows));
    int64_t* row = rows->flat<int64_t>().data();
    for (const Entry *entry = entries.data(), *end = entry + count; entry != end; ++entry) {
      *row++ = entry->row;
      for (int64_t d = 0; d < dim; ++d) *values++ = entry->share * entry->vector[d];
    }
  }
};

class ApplyGradientsOp : public ColumnsKernel {
 public:
  explicit ApplyGradientsOp(tf::OpKernelConstruction* context) : ColumnsKernel(context) {
    OP_REQUIRES_OK(context, ReadList(context, "owners", count_, &owners_));
    OP_REQUIRES_OK(context, context->GetAttr("arrays", &arrays_));
    int variables;
    OP_REQUIRES_OK(context, context->GetAttr("K", &variables));
    OP_REQUIRES(context,
                arrays_ <= 3 &&
                    (*std::max_element(owners_.begin(), owners_.end()) + 1) * arrays_ == variables,
                absl::InvalidArgumentError("Each owner needs its variables"));
    advised_ = std::vector<std::atomic<const void*>>(variables);
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& settings = context->input(context->num_inputs() - 1);
    OP_REQUIRES_OK(context, CheckShape("settings", settings, {Optimizer::kSettings}));
    const Optimizer optimizer = Optimizer::Of(arrays_, Floats(settings));
    LockedVariables variables;
    OP_REQUIRES_OK(context, variables.Lock(context));
    std::vector<VariableGradient> gradients(variables.size() / arrays_);
    for (int i = 0; i < variables.size(); ++i) {
      const tf::Tensor& own = variables[i];
      OP_REQUIRES_OK(context, CheckShape("State", own, variables[i - i % arrays_].shape()));
      if (advised_[i].exchange(own.data()) != own.data()) {
        PreferHugePages(own.data(), own.TotalBytes());
      }
    }
    // A row whose gradient is zero still moves under these.
    const bool keeps_zeros = optimizer.rule == Rule::kAdam || optimizer.decay != 0;
    for (int i = 0; i < count_; ++i) {
      VariableGradient& gradient = gradients[owners_[i]];
      const tf::TensorShape& shape = variables[owners_[i] * arrays_].shape();
      gradient.state = variables.State(owners_[i] * arrays_, arrays_);
      if (modes_[i] == kWhole) {
        OP_REQUIRES_OK(context, CheckShape("A gradient", Matrix(context, i), shape));
        gradient.dense = Floats(Matrix(context, i)), gradient.size = shape.num_elements();
        continue;
      }
      Bags& bags = gradient.columns.emplace_back();
      OP_REQUIRES_OK(context, Read(context, i, shape, keeps_zeros, &bags));
      OP_REQUIRES_OK(context, Attach(Matrix(context, i), i, &bags));
    }
    OP_REQUIRES_OK(context, InRange(ApplyGradients(optimizer, gradients, ThreadsOf(context))));
  }

 private:
  int arrays_;
  std::vector<int64_t> owners_;
  std::vector<std::atomic<const void*>> advised_;
};

}  // namespace

#define LIGHT_COLUMNS_OP(name)           \
  REGISTER_OP(name)                      \
      .Input("ids: Ids")                 \
      .Input("weights: N * float")       \
      .Input("matrices: N * float")      \
      .Attr("Ids: list({int32, int64})") \
      .Attr("N: int >= 1")               \
      .Attr("modes: list(int)")          \
      .Attr("wraps: list(int)")          \
      .Attr("starts: list(int)")         \
      .Attr("widths: list(int)")

// `matrices` are the tables. One with the mode kWhole is copied to the output as it is.
LIGHT_COLUMNS_OP("LightGather")
    .Attr("names: list(string)")
    .Attr("width: int >= 1")
    .Output("vectors: float")
    .SetShapeFn(MatrixOfWidth("width"));

// In the rest, `matrices` are gradients: of a LightGather, or with kWhole of the variable itself.
LIGHT_COLUMNS_OP("LightSpread")
    .Input("table_shape: int64")
    .Attr("dim: int")
    .Output("values: float")
    .Output("rows: int64")
    .SetShapeFn(MatrixOfWidth("dim"));

LIGHT_COLUMNS_OP("LightPair")
    .Input("table_shape: int64")
    .Attr("keeps_zeros: bool")
    .Output("values: float")
    .Output("pairs: int64")
    .Output("shares: float")
    .SetShapeFn(tf::shape_inference::UnknownShape);

// Column i belongs to the `arrays` variables from owners[i] * arrays on: weights, squares, means.
LIGHT_COLUMNS_OP("LightApplyGradients")
    .Input("variables: K * resource")
    .Input("settings: float")
    .Attr("K: int >= 1")
    .Attr("arrays: int >= 1")
    .Attr("owners: list(int)")
    .SetShapeFn([](InferenceContext*) { return absl::OkStatus(); });

REGISTER_KERNEL_BUILDER(Name("LightGather").Device(tf::DEVICE_CPU), GatherOp);
REGISTER_KERNEL_BUILDER(Name("LightPair").Device(tf::DEVICE_CPU), PairOp);
REGISTER_KERNEL_BUILDER(Name("LightSpread").Device(tf::DEVICE_CPU), SpreadOp);
REGISTER_KERNEL_BUILDER(Name("LightApplyGradients").Device(tf::DEVICE_CPU), ApplyGradientsOp);

}  // namespace light
