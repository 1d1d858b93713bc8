#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace light {

namespace py = pybind11;

void BindPlan(py::module_& module);
void BindFeed(py::module_& module);
void BindReader(py::module_& module);

}  // namespace light
