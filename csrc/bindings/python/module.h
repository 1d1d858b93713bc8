#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include "reader/builder.h"

namespace light {

namespace py = pybind11;

// Calls `body` without the GIL. While Python exits, it ends a daemon thread that asks for the GIL
// by unwinding its stack, which would abort the process in a destructor. That thread sleeps
// instead.
template <typename Body>
auto Unlocked(Body body) {
  struct Relock {
    ~Relock() {
      try {
        PyEval_RestoreThread(state);
      } catch (...) {
        while (true) pause();
      }
    }
    PyThreadState* state;
  } relock{PyEval_SaveThread()};
  return body();
}

void BindPlan(py::module_& module);
void BindFetchQueue(py::module_& module);
void BindReader(py::module_& module);
void BindCells(py::module_& module);
void BindFormats(py::module_& module);
void BindTables(py::module_& module);

// NumPy arrays, which take the buffers over. Strings are copied into a pair of offsets and bytes.
py::list ToPython(std::vector<Output> outputs);

}  // namespace light
