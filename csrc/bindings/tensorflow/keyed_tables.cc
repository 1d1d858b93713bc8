// Kernels that pull a block of rows from keyed tables, look ids up in it, and push its gradient.
#include "tables/keyed_tables.h"

#include <numeric>

#include "base/error.h"
#include "bindings/tensorflow/bags.h"

namespace light {
namespace {

using tf::shape_inference::InferenceContext;

// Finds its tables anew at each call, since a cached kernel would otherwise keep them alive.
class TablesKernel : public tf::OpKernel {
 public:
  explicit TablesKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("id", &id_));
  }

  void Compute(tf::OpKernelContext* context) final {
    try {
      context->SetStatus(Run(context, *KeyedTables::WithId(id_)));
    } catch (const Error& error) {
      context->SetStatus(absl::Status(absl::StatusCode(error.code), error.what()));
    } catch (const std::bad_alloc&) {
      context->SetStatus(absl::ResourceExhaustedError("The keyed tables ran out of memory."));
    }
  }

 private:
  virtual absl::Status Run(tf::OpKernelContext* context, KeyedTables& tables) const = 0;
  int64_t id_;
};

class PullOp : public TablesKernel {
 public:
  explicit PullOp(tf::OpKernelConstruction* context) : TablesKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("tables", &tables_));
    OP_REQUIRES(context, int(tables_.size()) == num_inputs() - 1,
                absl::InvalidArgumentError("tables needs a number a column"));
  }

 private:
  absl::Status Run(tf::OpKernelContext* context, KeyedTables& tables) const override {
    const auto make = [context](int index, const tf::TensorShape& shape) {
      tf::Tensor* tensor;
      if (!context->allocate_output(index, shape, &tensor).ok()) throw std::bad_alloc();
      return tensor->data();
    };
    std::vector<KeyColumn> columns;
    for (size_t i = 0; i < tables_.size(); ++i) {
      if (tables_[i] < 0 || tables_[i] >= tables.count()) {
        return absl::InvalidArgumentError("No such table");
      }
      const tf::Tensor& keys = context->input(i);
      columns.push_back({tables_[i], keys.NumElements(), keys.flat<int64_t>().data(),
                         static_cast<int64_t*>(make(5 + i, keys.shape()))});
    }
    const tf::Tensor& seed = context->input(tables_.size());
    TF_RETURN_IF_ERROR(CheckShape("seed", seed, {}));
    const uint32_t low_bits = seed.scalar<int64_t>()();
    tables.Pull(columns, seed.scalar<int64_t>()() < 0 ? nullptr : &low_bits, ThreadsOf(context),
                static_cast<int64_t*>(make(3, {tables.count()})), [&](int64_t rows) {
                  return PulledRows{static_cast<int64_t*>(make(1, {rows})),
                                    static_cast<int32_t*>(make(2, {rows})),
                                    static_cast<float*>(make(0, {rows, tables.dim()})),
                                    static_cast<uint32_t*>(make(4, {rows}))};
                });
    return absl::OkStatus();
  }

  std::vector<int64_t> tables_;
};

class PushOp : public TablesKernel {
 public:
  explicit PushOp(tf::OpKernelConstruction* context) : TablesKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("copies", &copies_));
  }

 private:
  absl::Status Run(tf::OpKernelContext* context, KeyedTables& tables) const override {
    const tf::Tensor &gradients = context->input(0), &keys = context->input(1),
                     &times = context->input(2), &found = context->input(4),
                     &seed = context->input(5), &settings = context->input(6);
    const int64_t *sizes = context->input(3).flat<int64_t>().data(),
                  runs = context->input(3).NumElements();
    if (runs % tables.count() || std::any_of(sizes, sizes + runs, [](auto n) { return n < 0; })) {
      return absl::InvalidArgumentError("sizes needs a natural number for each block and table");
    }
    const int64_t rows = std::accumulate(sizes, sizes + runs, int64_t{0});
    TF_RETURN_IF_ERROR(CheckShape("gradients", gradients, {rows, tables.dim()}));
    TF_RETURN_IF_ERROR(CheckShape("keys", keys, {rows}));
    TF_RETURN_IF_ERROR(CheckShape("times", times, {rows}));
    TF_RETURN_IF_ERROR(CheckShape("seed", seed, {}));
    TF_RETURN_IF_ERROR(CheckShape("settings", settings, {Optimizer::kSettings}));
    tables.Push({keys.flat<int64_t>().data(), times.flat<int32_t>().data(), Floats(gradients),
                 sizes, runs / tables.count(),
                 found.NumElements() == rows ? found.flat<uint32_t>().data() : nullptr},
                seed.scalar<int64_t>()(), Optimizer::Of(copies_, Floats(settings)),
                ThreadsOf(context));
    return absl::OkStatus();
  }

  int64_t copies_;
};

struct FindSlotsOp : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const int count = context->num_outputs();
    const tf::Tensor &layout = context->input(count), &pilots = context->input(count + 1),
                     &keys = context->input(count + 2);
    OP_REQUIRES_OK(context, CheckShape("layout", layout, {count, 4}));
    const auto within = [](int64_t first, int64_t size, const tf::Tensor& all) {
      return first >= 0 && size > 0 && size <= all.NumElements() - first;
    };
    for (int i = 0; i < count; ++i) {
      const int64_t* own = &layout.matrix<int64_t>()(i, 0);
      OP_REQUIRES(context, within(own[2], own[0], pilots) && within(own[3], own[1], keys),
                  absl::InvalidArgumentError("The layout does not fit the pilots and keys"));
      const tf::Tensor& column = context->input(i);
      tf::Tensor* slots;
      OP_REQUIRES_OK(context, context->allocate_output(i, column.shape(), &slots));
      FindSlots(
          {&pilots.flat<uint16_t>()(own[2]), &keys.flat<int64_t>()(own[3]), own[0], own[1], own[3]},
          column.flat<int64_t>().data(), column.NumElements(), slots->flat<int64_t>().data());
    }
  }
};

// Takes columns of places in a block, and then the block.
class BlockKernel : public BagsKernel {
 public:
  using BagsKernel::BagsKernel;

 protected:
  const tf::Tensor& Block(tf::OpKernelContext* context) const { return context->input(2 * count_); }

  absl::Status ReadPlaces(tf::OpKernelContext* context, std::vector<Bags>* columns) const {
    const tf::Tensor& block = Block(context);
    if (block.dims() != 2 || block.dim_size(0) > kMostRows || block.dim_size(1) != dim_) {
      return absl::InvalidArgumentError("The block must be [rows, dim], with under 2^32 rows");
    }
    return ReadColumns(context, block.dim_size(0), columns);
  }
};

struct BlockLookupOp : BlockKernel {
  using BlockKernel::BlockKernel;

  void Compute(tf::OpKernelContext* context) override {
    std::vector<Bags> columns;
    OP_REQUIRES_OK(context, ReadPlaces(context, &columns));
    OP_REQUIRES_OK(context, AttachOutput(context, &columns));
    OP_REQUIRES_OK(context,
                   InRange(Lookup(Floats(Block(context)), dim_, columns, ThreadsOf(context))));
  }
};

class BlockGradientOp : public BlockKernel {
 public:
  explicit BlockGradientOp(tf::OpKernelConstruction* context) : BlockKernel(context) {
    OP_REQUIRES_OK(context, ReadList(context, "tables", &tables_));
  }

  void Compute(tf::OpKernelContext* context) override {
    std::vector<Bags> columns;
    OP_REQUIRES_OK(context, ReadPlaces(context, &columns));
    const tf::Tensor &block = Block(context), &upstream = context->input(2 * count_ + 1);
    for (int i = 0; i < count_; ++i) OP_REQUIRES_OK(context, Attach(upstream, i, &columns[i]));
    float* gradient;
    OP_REQUIRES_OK(context, Allocate(context, 0, block.shape(), &gradient));
    OP_REQUIRES_OK(context, InRange(SumRows(dim_, columns, tables_, ThreadsOf(context),
                                            block.dim_size(0), gradient)));
  }

 private:
  std::vector<int64_t> tables_;
};

}  // namespace

// See KeyedTables::Pull. A negative seed means that the block is for scoring.
REGISTER_OP("LightPull")
    .Input("columns: N * int64")
    .Input("seed: int64")
    .Attr("N: int >= 1")
    .Attr("id: int")
    .Attr("dim: int")
    .Attr("tables: list(int)")
    .Output("weights: float")
    .Output("keys: int64")
    .Output("times: int32")
    .Output("sizes: int64")
    .Output("found: uint32")
    .Output("places: N * int64")
    .SetIsStateful()
    .SetShapeFn([](InferenceContext* c) {
      TF_RETURN_IF_ERROR(MatrixOfWidth("dim")(c));
      for (int i = 5; i < c->num_outputs(); ++i) c->set_output(i, c->input(i - 5));
      return absl::OkStatus();
    });

// `found` is the pull's, or empty. `settings` are an Optimizer's.
REGISTER_OP("LightPush")
    .Input("gradients: float")
    .Input("keys: int64")
    .Input("times: int32")
    .Input("sizes: int64")
    .Input("found: uint32")
    .Input("seed: int64")
    .Input("settings: float")
    .Attr("id: int")
    .Attr("copies: int")
    .SetIsStateful()
    .SetShapeFn([](InferenceContext*) { return absl::OkStatus(); });

// The arrays are an export's, but `layout` has a row for each column.
REGISTER_OP("LightFindSlots")
    .Input("columns: N * int64")
    .Input("layout: int64")
    .Input("pilots: uint16")
    .Input("keys: int64")
    .Attr("N: int >= 1")
    .Output("slots: N * int64")
    .SetShapeFn([](InferenceContext* c) {
      for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->input(i));
      return absl::OkStatus();
    });

LIGHT_BAGS_OP("LightBlockLookup")
    .Input("block: float")
    .Attr("tables: list(int)")
    .Attr("width: int >= 1")
    .Output("vectors: float")
    .SetShapeFn(MatrixOfWidth("width"));

LIGHT_BAGS_OP("LightBlockGradient")
    .Input("block: float")
    .Input("upstream: float")
    .Attr("tables: list(int)")
    .Output("gradient: float")
    .SetShapeFn(MatrixOfWidth("dim"));

REGISTER_KERNEL_BUILDER(Name("LightPull").Device(tf::DEVICE_CPU), PullOp);
REGISTER_KERNEL_BUILDER(Name("LightPush").Device(tf::DEVICE_CPU), PushOp);
REGISTER_KERNEL_BUILDER(Name("LightFindSlots").Device(tf::DEVICE_CPU), FindSlotsOp);
REGISTER_KERNEL_BUILDER(Name("LightBlockLookup").Device(tf::DEVICE_CPU), BlockLookupOp);
REGISTER_KERNEL_BUILDER(Name("LightBlockGradient").Device(tf::DEVICE_CPU), BlockGradientOp);

}  // namespace light
