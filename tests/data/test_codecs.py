"""The reader under a build of ISA-L whose state is laid out otherwise."""

import subprocess
import sys

import pytest
from isal import isal_zlib

from tests.data.logs import write_rows

# The real library, behind a struct that has gained SHIFT bytes at its front.
SHIM = """
#include <dlfcn.h>
#include <cstdio>
template <typename F> F* real(const char* name) { return (F*)dlsym(dlopen(REAL, RTLD_LAZY), name); }
extern "C" {
void isal_inflate_init(char* state) { real<void(char*)>("isal_inflate_init")(state + SHIFT); }
int isal_inflate(char* state) {
  std::puts("ISA-L");
  return real<int(char*)>("isal_inflate")(state + SHIFT);
}
unsigned crc32_iscsi(const char* data, int size, unsigned crc) {
  return real<unsigned(const char*, int, unsigned)>("crc32_iscsi")(data, size, crc);
}
}
"""
READ = """
import sys
from isal import isal_zlib
isal_zlib.__file__ = sys.argv[1]
from light.data import sample
assert sample(sys.argv[2])["i"].to_pylist() == list(range(1001))
"""


@pytest.mark.parametrize("shift", [0, 8, 64])
def test_isal_is_used_only_if_its_state_is_as_declared(tmp_path, shift):
    log, shim = tmp_path / "log", tmp_path / "shim.so"
    write_rows(log, [{"i": i} for i in range(1001)], "gzip")
    flags = [f"-DSHIFT={shift}", f'-DREAL="{isal_zlib.__file__}"', "-shared", "-fPIC", "-o", shim]
    subprocess.run(["c++", "-xc++", "-", *flags, "-ldl"], input=SHIM, text=True, check=True)
    calls = subprocess.check_output([sys.executable, "-c", READ, shim, log], text=True, timeout=120)
    with open("/proc/cpuinfo") as processor:
        chosen = not shift and "avx2" in processor.read()
    assert (calls.count("ISA-L") > 1) == chosen  # the trial at load is one call
