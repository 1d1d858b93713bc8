#include "bindings/python/module.h"

#include "base/counters.h"
#include "base/error.h"
#include "reader/codecs.h"
#include "reader/frame.h"

namespace {

// Inflates one gzip member and keeps nothing: the floor that the benchmarks compare with.
size_t InflatedSize(std::string_view member) {
  const auto inflater = light::Inflater::Make(light::Compression::kGzip);
  inflater->Reset();
  std::vector<char> block(512 << 10);
  size_t size = 0;
  while (const size_t written = inflater->Run(member, block.data(), block.size()).written)
    size += written;
  return size;
}

pybind11::handle error_type;

// A message may quote bytes of a file that are no UTF-8.
void RaiseInPython(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const light::Error& error) {
    const pybind11::object raised =
        error_type(pybind11::bytes(error.what()).attr("decode")("utf-8", "backslashreplace"));
    raised.attr("code") = error.code;
    pybind11::set_error(error_type, raised);
  }
}

}  // namespace

PYBIND11_MODULE(core, module) {
  using namespace light;
  module.doc() = "Bindings over Light's core library.";

  LoadCodecs(py::str(py::module_::import("zlib_ng.zlib_ng").attr("__file__")),
             py::str(py::module_::import("isal.isal_zlib").attr("__file__")));

  py::enum_<Code>(module, "Code")
      .value("CANCELLED", Code::kCancelled)
      .value("INVALID_ARGUMENT", Code::kInvalidArgument)
      .value("NOT_FOUND", Code::kNotFound)
      .value("PERMISSION_DENIED", Code::kPermissionDenied)
      .value("INTERNAL", Code::kInternal)
      .value("UNAVAILABLE", Code::kUnavailable)
      .value("DATA_LOSS", Code::kDataLoss);
  error_type = py::exception<Error>(module, "Error").release();
  py::register_exception_translator(RaiseInPython);

  module.def("starts_with_record", frame::HasHeader);
  module.def("inflated_size", InflatedSize);
  module.def("read_counters", ReadCounters);
  module.def("count_fetch", [](int64_t size, int64_t time) {
    Add(Counter::kFetchedBytes, size);
    Add(Counter::kFetch, time);
  });
  module.def("count_inflate", [](int64_t time) { Add(Counter::kInflate, time); });
  BindPlan(module);
  BindFetchQueue(module);
  BindReader(module);
  BindCells(module);
  BindFormats(module);
  BindTables(module);
}
