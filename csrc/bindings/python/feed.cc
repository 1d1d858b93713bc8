// The fetch threads' side of a feed. Every call that can wait gives up the GIL.
#include "reader/feed.h"

#include "bindings/python/module.h"

namespace light {
namespace {

// The empty part of a feed's buffer. A memoryview of it keeps the feed, and so the memory, alive.
struct Loan {
  std::shared_ptr<Feed> feed;
  Feed::Bytes bytes;
};

template <typename T>
T& Unwrap(py::handle capsule) {
  return *capsule.cast<py::capsule>().get_pointer<T>();
}

void PutTable(Feed& feed, py::object batch, int64_t first_row) {
  const py::tuple capsules = batch.attr("__arrow_c_array__")();
  auto table = std::make_unique<Table>(Unwrap<ArrowSchema>(capsules[0]),
                                       Unwrap<ArrowArray>(capsules[1]), first_row);
  const py::gil_scoped_release unlocked;
  feed.Put(std::move(table));
}

}  // namespace

void BindFeed(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> unlocked;

  py::class_<Loan>(module, "Loan", py::buffer_protocol()).def_buffer([](const Loan& loan) {
    return py::buffer_info(reinterpret_cast<uint8_t*>(loan.bytes.data), loan.bytes.size);
  });

  py::class_<Feed::File>(module, "File")
      .def_property_readonly("split", [](const Feed::File& file) { return *file.split; })
      .def_property_readonly("row", [](const Feed::File& file) { return file.start.row; })
      .def_property_readonly("offset", [](const Feed::File& file) { return file.start.offset; });

  py::class_<Feed, std::shared_ptr<Feed>>(module, "Feed")
      .def_property_readonly("options", [](const Feed& feed) { return feed.plan().fetch_options; })
      .def("next_file", &Feed::NextFile, unlocked)
      .def(
          "room", [](std::shared_ptr<Feed> feed) { return Loan{feed, feed->Room()}; }, unlocked)
      .def("commit", &Feed::Commit, unlocked)
      .def("put_table", PutTable)
      .def(
          "end_file", [](Feed& feed) { feed.Put(Feed::EndOfFile{}); }, unlocked)
      .def(
          "fail", [](Feed& feed, Code code, const std::string& why) { feed.Put(Error(code, why)); },
          unlocked)
      .def("cancelled", &Feed::cancelled)
      .def("cancel", &Feed::Cancel);

  py::class_<Warning>(module, "Warning")
      .def_readonly("message", &Warning::message)
      .def("logged", [](const Warning& warning) { warning.logged->Push(true); });

  module.def("next_errand", [] { return Errands().Pop(); }, unlocked);
  module.def("end_errands", [] { Errands().Cancel(); });
}

}  // namespace light
