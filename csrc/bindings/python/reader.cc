// The reader without TensorFlow, for looking at a few rows.
#include "reader/reader.h"

#include "bindings/python/module.h"

namespace light {
namespace {

py::list Next(Reader& reader) {
  std::optional<Batch> batch = [&] {
    const py::gil_scoped_release unlocked;
    return reader.Next();
  }();
  if (!batch) throw py::stop_iteration();
  return ToPython(batch->outputs);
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
