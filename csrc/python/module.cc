#include <pybind11/pybind11.h>

PYBIND11_MODULE(core, module) { module.doc() = "Bindings over Light's core library."; }
