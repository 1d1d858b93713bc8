// What the model's kernels share.
#pragma once

#include <algorithm>
#include <atomic>

#include "base/threads.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/threadpool.h"

namespace light {

namespace tf = tensorflow;

// The op's thread pool. Tasks differ in size, so each thread takes the next one as it gets free.
inline Threads ThreadsOf(tf::OpKernelContext* context) {
  const auto* pool = context->device()->tensorflow_cpu_worker_threads();
  return {pool->num_threads, [pool](int64_t tasks, const std::function<void(int64_t)>& task) {
            std::atomic<int64_t> next = 0;
            const auto work = [&](int64_t, int64_t) {
              const tf::port::ScopedFlushDenormal same_on_every_thread;
              for (int64_t index; (index = next++) < tasks;) task(index);
            };
            const int64_t threads = std::min<int64_t>(pool->num_threads, tasks);
            if (threads <= 1) return work(0, 1);
            const auto one_each = tf::thread::ThreadPool::SchedulingParams::Fixed(1);
            pool->workers->ParallelFor(threads, one_each, work);
          }};
}

inline absl::Status CheckSplits(const tf::Tensor& splits, int64_t values) {
  const int64_t* begin = splits.flat<int64_t>().data();
  const int64_t* end = begin + splits.NumElements();
  if (splits.dims() == 1 && begin != end && *begin == 0 && end[-1] == values &&
      std::is_sorted(begin, end)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("Row splits must rise from 0 to ", values,
                                                 ", but are ", splits.SummarizeValue(10)));
}

inline absl::Status CheckShape(const char* name, const tf::Tensor& tensor,
                               const tf::TensorShape& shape) {
  if (tensor.shape() == shape) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(name, " must have shape ", shape.DebugString(),
                                                 ", not ", tensor.shape().DebugString()));
}

inline const float* Floats(const tf::Tensor& tensor) { return tensor.flat<float>().data(); }

inline absl::Status Allocate(tf::OpKernelContext* context, int index, const tf::TensorShape& shape,
                             float** data) {
  tf::Tensor* tensor;
  TF_RETURN_IF_ERROR(context->allocate_output(index, shape, &tensor));
  *data = tensor->flat<float>().data();
  return absl::OkStatus();
}

}  // namespace light
