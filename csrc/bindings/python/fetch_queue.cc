// The fetch threads' side of a queue. Every call that can wait gives up the GIL.
#include "reader/fetch_queue.h"

#include "bindings/python/module.h"
#include "reader/interrupt.h"

namespace light {
namespace {

// The empty part of a queue's buffer. A memoryview of it keeps the queue, and so the memory, alive.
struct BufferView {
  std::shared_ptr<FetchQueue> queue;
  FetchQueue::Bytes bytes;
};

template <typename T>
T& Unwrap(py::handle capsule) {
  return *capsule.cast<py::capsule>().get_pointer<T>();
}

void PutTable(FetchQueue& queue, py::object batch, int64_t first_row) {
  const py::tuple capsules = batch.attr("__arrow_c_array__")();
  auto table = std::make_unique<ArrowBatch>(Unwrap<ArrowSchema>(capsules[0]),
                                            Unwrap<ArrowArray>(capsules[1]), first_row);
  const py::gil_scoped_release unlocked;
  queue.Put(std::move(table));
}

}  // namespace

void BindFetchQueue(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> unlocked;

  py::class_<BufferView>(module, "BufferView", py::buffer_protocol())
      .def_buffer([](const BufferView& view) {
        return py::buffer_info(reinterpret_cast<uint8_t*>(view.bytes.data), view.bytes.size);
      });

  py::class_<FetchQueue::File>(module, "File")
      .def_property_readonly("split", [](const FetchQueue::File& file) { return *file.split; })
      .def_property_readonly("row", [](const FetchQueue::File& file) { return file.start.row; })
      .def_property_readonly("offset",
                             [](const FetchQueue::File& file) { return file.start.offset; });

  py::class_<FetchQueue, std::shared_ptr<FetchQueue>>(module, "FetchQueue")
      .def_property_readonly("options",
                             [](const FetchQueue& queue) { return queue.plan().fetch_options; })
      .def("next_file", &FetchQueue::NextFile, unlocked)
      .def(
          "room",
          [](std::shared_ptr<FetchQueue> queue) { return BufferView{queue, queue->Room()}; },
          unlocked)
      .def("commit", &FetchQueue::Commit, unlocked)
      .def("put_table", PutTable)
      .def(
          "end_file", [](FetchQueue& queue) { queue.Put(FetchQueue::EndOfFile{}); }, unlocked)
      .def(
          "fail",
          [](FetchQueue& queue, Code code, const std::string& why) { queue.Put(Error(code, why)); },
          unlocked)
      .def("cancelled", &FetchQueue::cancelled)
      .def("cancel", &FetchQueue::Cancel);

  py::class_<Warning>(module, "Warning")
      .def_readonly("message", &Warning::message)
      .def("logged", [](const Warning& warning) { warning.logged->Push(true); });

  py::class_<InterruptCheck>(module, "InterruptCheck").def("confirm", [](const InterruptCheck&) {
    ConfirmInterrupt();
  });

  module.def("next_fetch_request", [] { return FetchRequests().Pop(); }, unlocked);
  module.def("end_fetch_requests", [] { FetchRequests().Cancel(); });
}

}  // namespace light
