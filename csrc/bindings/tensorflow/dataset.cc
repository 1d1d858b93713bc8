// The tf.data source over light::Reader.
#include "tensorflow/core/framework/dataset.h"

#include <functional>
#include <mutex>

#include "base/archive.h"
#include "bindings/tensorflow/element.h"
#include "reader/reader.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace light {
namespace {

namespace data = tensorflow::data;

template <typename Body>
absl::Status Guarded(Body body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const Error& error) {
    return {static_cast<absl::StatusCode>(error.code), error.what()};
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("The reader ran out of memory.");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

class Dataset final : public data::DatasetBase {
 public:
  Dataset(tf::OpKernelContext* context, ElementLayout layout)
      : DatasetBase(data::DatasetContext(context)),
        bytes_(context->input(0)),
        plan_(std::make_shared<Plan>(Deserialize<Plan>(bytes_.scalar<tf::tstring>()()))),
        layout_(std::move(layout)) {}

  const tf::DataTypeVector& output_dtypes() const override { return layout_.types; }
  const std::vector<tf::PartialTensorShape>& output_shapes() const override {
    return layout_.shapes;
  }
  std::string DebugString() const override { return "LightDataset"; }
  absl::Status CheckExternalState() const override { return absl::OkStatus(); }
  absl::Status InputDatasets(std::vector<const DatasetBase*>*) const override {
    return absl::OkStatus();
  }
  int64_t CardinalityInternal(data::CardinalityOptions) const override {
    return plan_->epochs < 0 ? data::kInfiniteCardinality : data::kUnknownCardinality;
  }
  std::unique_ptr<data::IteratorBase> MakeIteratorInternal(
      const std::string& prefix) const override {
    return std::make_unique<Iterator>(Iterator::Params{this, prefix + "::Light"});
  }

 protected:
  absl::Status AsGraphDefInternal(data::SerializationContext*, DatasetGraphDefBuilder* builder,
                                  tf::Node** output) const override {
    tf::Node* plan;
    TF_RETURN_IF_ERROR(builder->AddTensor(bytes_, &plan));
    tf::AttrValue sources, ranks;
    builder->BuildAttrValue(layout_.sources, &sources);
    builder->BuildAttrValue(layout_.ragged_ranks, &ranks);
    return builder->AddDataset(this, {plan}, {{"sources", sources}, {"ragged_ranks", ranks}},
                               output);
  }

 private:
  class Iterator final : public data::DatasetIterator<Dataset> {
   public:
    using DatasetIterator::DatasetIterator;
    ~Iterator() override { deregister_(); }

    absl::Status Initialize(data::IteratorContext* context) override {
      TF_RETURN_IF_ERROR(Seek(dataset()->plan_->start));
      const auto cancel = [this] {
        std::lock_guard lock(reader_mutex_);
        cancelled_ = true;
        if (reader_) reader_->Cancel();
      };
      return tf::RegisterCancellationCallback(context->cancellation_manager(), cancel,
                                              &deregister_);
    }

    bool SymbolicCheckpointCompatible() const override { return true; }

   protected:
    absl::Status GetNextInternal(data::IteratorContext*, std::vector<tf::Tensor>* tensors,
                                 bool* end) override {
      std::lock_guard lock(mutex_);
      return Guarded([&] {
        std::optional<Batch> batch = ended_ ? std::nullopt : Started().Next();
        if ((*end = ended_ = !batch)) {
          std::lock_guard closing(reader_mutex_);
          return reader_.reset();  // a spent iterator may be kept for long
        }
        position_ = std::move(batch->selection.after);
        *tensors = dataset()->layout_.Element(batch->outputs, position_);
      });
    }

    absl::Status SaveInternal(data::SerializationContext*,
                              data::IteratorStateWriter* writer) override {
      std::lock_guard lock(mutex_);
      return writer->WriteScalar(prefix(), "position", tf::tstring(Serialize(position_)));
    }

    absl::Status RestoreInternal(data::IteratorContext*,
                                 data::IteratorStateReader* reader) override {
      tf::tstring bytes;
      TF_RETURN_IF_ERROR(reader->ReadScalar(prefix(), "position", &bytes));
      return Seek(bytes);
    }

   private:
    absl::Status Seek(std::string_view bytes) {
      std::scoped_lock lock(mutex_, reader_mutex_);
      reader_.reset();
      ended_ = false;
      return Guarded([&] { position_ = Position::Parse(bytes, *dataset()->plan_); });
    }

    // Files are opened at the first batch, since an iterator may be made only to be restored.
    Reader& Started() {
      std::lock_guard lock(reader_mutex_);
      if (cancelled_) throw Error(Code::kCancelled, "The reader was closed.");
      if (!reader_) reader_.emplace(dataset()->plan_, position_);
      return *reader_;
    }

    std::mutex mutex_;  // held while waiting for a batch
    Position position_;
    bool ended_ = false;
    std::mutex reader_mutex_;
    std::optional<Reader> reader_;
    bool cancelled_ = false;
    std::function<void()> deregister_ = [] {};
  };

  const tf::Tensor bytes_;
  const std::shared_ptr<const Plan> plan_;
  const ElementLayout layout_;
};

class DatasetOp final : public data::DatasetOpKernel {
 public:
  explicit DatasetOp(tf::OpKernelConstruction* context) : DatasetOpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("output_types", &layout_.types));
    OP_REQUIRES_OK(context, context->GetAttr("output_shapes", &layout_.shapes));
    OP_REQUIRES_OK(context, context->GetAttr("sources", &layout_.sources));
    OP_REQUIRES_OK(context, context->GetAttr("ragged_ranks", &layout_.ragged_ranks));
  }

  void MakeDataset(tf::OpKernelContext* context, data::DatasetBase** output) override {
    OP_REQUIRES_OK(context, Guarded([&] { *output = new Dataset(context, layout_); }));
  }

 private:
  ElementLayout layout_;
};

}  // namespace

REGISTER_OP("LightDataset")
    .Input("plan: string")
    .Output("handle: variant")
    .Attr("sources: list(int)")
    .Attr("ragged_ranks: list(int)")
    .Attr("output_types: list(type) >= 1")
    .Attr("output_shapes: list(shape) >= 1")
    .SetDoNotOptimize()
    .SetShapeFn(tf::shape_inference::ScalarShape);

REGISTER_KERNEL_BUILDER(Name("LightDataset").Device(tf::DEVICE_CPU), DatasetOp);

}  // namespace light
