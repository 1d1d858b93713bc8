// The reader without TensorFlow, for looking at a few rows.
#include "core/reader.h"

#include <pybind11/numpy.h>

#include "python/module.h"

namespace light {
namespace {

py::object ToPython(const Output& output) {
  if (output.type == Output::Type::kInt64)
    return py::array(output.count, output.buffer.as<int64_t>());
  if (output.type == Output::Type::kFloat)
    return py::array(output.count, output.buffer.as<float>());
  py::list strings;
  const std::string_view* views = output.buffer.as<std::string_view>();
  for (size_t i = 0; i < output.count; ++i) strings.append(py::bytes(views[i]));
  return strings;
}

py::list Next(Reader& reader) {
  std::optional<Batch> batch = [&] {
    const py::gil_scoped_release unlocked;
    return reader.Next();
  }();
  if (!batch) throw py::stop_iteration();
  py::list outputs;
  for (const Output& output : batch->outputs) outputs.append(ToPython(output));
  return outputs;
}

}  // namespace

void BindReader(py::module_& module) {
  py::class_<Reader>(module, "Reader")
      .def(py::init([](const Plan& plan) {
        return new Reader(std::make_shared<Plan>(plan), Position::Parse(plan.start, plan));
      }))
      .def("__iter__", [](py::object self) { return self; })
      .def("__next__", Next);
}

}  // namespace light
