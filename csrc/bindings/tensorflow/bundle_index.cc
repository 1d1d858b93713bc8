// Reads and writes the index of TensorFlow's checkpoint format, a sorted table of strings, for
// which TensorFlow has no Python interface.
#include "bindings/tensorflow/kernel.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/lib/io/table.h"
#include "tensorflow/core/lib/io/table_builder.h"

namespace light {
namespace {

struct ReadIndexOp : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, CheckShape("path", context->input(0), {}));
    const std::string path = context->input(0).scalar<tf::tstring>()();
    uint64_t size;
    std::unique_ptr<tf::RandomAccessFile> file;
    tf::table::Table* opened;
    OP_REQUIRES_OK(context, context->env()->GetFileSize(path, &size));
    OP_REQUIRES_OK(context, context->env()->NewRandomAccessFile(path, &file));
    OP_REQUIRES_OK(context, tf::table::Table::Open({}, file.get(), size, &opened));
    const std::unique_ptr<tf::table::Table> table(opened);
    const std::unique_ptr<tf::table::Iterator> entry(table->NewIterator());
    std::vector<std::string> cells;
    for (entry->SeekToFirst(); entry->Valid(); entry->Next()) {
      cells.emplace_back(entry->key());
      cells.emplace_back(entry->value());
    }
    OP_REQUIRES_OK(context, entry->status());
    tf::Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, {int64_t(cells.size() / 2), 2}, &output));
    std::copy(cells.begin(), cells.end(), output->flat<tf::tstring>().data());
  }
};

struct WriteIndexOp : tf::OpKernel {
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor &path = context->input(0), &entries = context->input(1);
    OP_REQUIRES_OK(context, CheckShape("path", path, {}));
    OP_REQUIRES_OK(context, CheckShape("entries", entries, {entries.NumElements() / 2, 2}));
    std::unique_ptr<tf::WritableFile> file;
    OP_REQUIRES_OK(context, context->env()->NewWritableFile(path.scalar<tf::tstring>()(), &file));
    tf::table::Options options;
    options.compression = tf::table::kNoCompression;
    tf::table::TableBuilder table(options, file.get());
    const auto cells = entries.matrix<tf::tstring>();
    for (int64_t i = 0; i < entries.dim_size(0); ++i) table.Add(cells(i, 0), cells(i, 1));
    OP_REQUIRES_OK(context, table.Finish());
    OP_REQUIRES_OK(context, file->Close());
  }
};

}  // namespace

// `entries` are [n, 2]: names in rising order, and their values.
REGISTER_OP("LightReadIndex")
    .Input("path: string")
    .Output("entries: string")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::UnknownShape);

REGISTER_OP("LightWriteIndex")
    .Input("path: string")
    .Input("entries: string")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::NoOutputs);

REGISTER_KERNEL_BUILDER(Name("LightReadIndex").Device(tf::DEVICE_CPU), ReadIndexOp);
REGISTER_KERNEL_BUILDER(Name("LightWriteIndex").Device(tf::DEVICE_CPU), WriteIndexOp);

}  // namespace light
