#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "reader/builder.h"

namespace light {

namespace py = pybind11;

void BindPlan(py::module_& module);
void BindFetchQueue(py::module_& module);
void BindReader(py::module_& module);
void BindCells(py::module_& module);
void BindTables(py::module_& module);

// NumPy arrays, which take the buffers over. Strings are copied into a pair of offsets and bytes.
py::list ToPython(std::vector<Output> outputs);

}  // namespace light
