"""Compiles csrc/ into light/_native/: one core library, TensorFlow kernels, Python bindings."""

import os
import platform
import shlex
import subprocess
import sysconfig
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import ClassVar, NamedTuple

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DEPENDENCIES = [
    "aiohttp>=3.10",
    "cachetools>=5.3",
    "deltalake>=1.8",
    "grpcio-health-checking>=1.70",
    "grpcio>=1.70",
    "isal>=1.7,<2",
    "keras>=3.16",
    "lazy-loader>=0.4",
    "matplotlib>=3.8",
    "nvidia-ml-py>=12",
    "optuna>=4",
    "prometheus-client>=0.20",
    "pyarrow>=20",
    "pydantic>=2.12",
    "pyyaml>=6",
    "redis>=5",
    "rich>=13",
    "scipy>=1.11",
    "tensorboard",
    "tensorflow-serving-api>=2.21",
    "zlib-ng>=0.5,<2",
]

CXX = shlex.split(os.environ.get("CXX", "c++"))
FLAGS = ["-std=c++17", "-O3", "-DNDEBUG", "-fPIC", "-pthread", "-fno-semantic-interposition"]
FLAGS += ["-Wall", "-Icsrc", "-DFMT_HEADER_ONLY", *shlex.split(os.environ.get("CXXFLAGS", ""))]

# Each *.simd.cc is compiled once for each of these; csrc/base/simd.h picks one at run time.
INSTRUCTION_SETS = {"portable": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-march=x86-64-v3", "-mpclmul"]
    INSTRUCTION_SETS["avx512"] = ["-march=x86-64-v4", "-mpclmul", "-mprefer-vector-width=512"]


def installed_tensorflow() -> metadata.Distribution:
    for name in metadata.packages_distributions().get("tensorflow", []):
        return metadata.distribution(name)
    raise SystemExit("Light compiles against TensorFlow. Install it first, or let pip isolate.")


TENSORFLOW = installed_tensorflow()
TENSORFLOW_MINOR = ".".join(TENSORFLOW.version.split(".")[:2])


def core_flags() -> list[str]:
    return ["-isystem", str(metadata.distribution("cmeel-fmt").locate_file("cmeel.prefix/include"))]


def binding_flags() -> list[str]:
    python = sysconfig.get_path("include")
    return ["-fvisibility=hidden", "-isystem", pybind11.get_include(), "-isystem", python]


@cache
def kernel_flags() -> list[str]:
    import tensorflow as tf  # takes seconds, so only when a kernel is out of date

    return ["-O2", "-isystem", tf.sysconfig.get_include(), *tf.sysconfig.get_compile_flags()]


class Unit(NamedTuple):
    """One source file and the object file made from it."""

    source: Path
    target: Path
    library_flags: Callable[[], list[str]]
    own_flags: list[str]

    def is_current(self) -> bool:
        rule = self.target.with_suffix(".d")
        if not (self.target.exists() and rule.exists()):
            return False
        inputs = rule.read_text().partition(": ")[2].replace("\\\n", " ").split()
        built = self.target.stat().st_mtime
        return all(os.path.exists(path) and os.path.getmtime(path) <= built for path in inputs)

    def command(self) -> list[str | Path]:
        flags = [*FLAGS, *self.library_flags(), *self.own_flags]
        return [*CXX, *flags, "-MMD", "-c", self.source, "-o", self.target]


class BuildNative(build_ext):
    """Builds the three shared objects in parallel, and only what is out of date."""

    core_only = False
    user_options: ClassVar = [*build_ext.user_options, ("core-only", None, "only liblight.so")]

    def run(self) -> None:
        bindings = Path(self.get_ext_fullpath(self.extensions[0].name))
        output = bindings.parent
        output.mkdir(parents=True, exist_ok=True)
        kernels = self.units("bindings/tensorflow/*.cc", kernel_flags)
        python = self.units("bindings/python/*.cc", binding_flags)
        core = self.units("*/*.cc", core_flags)

        wanted = core if self.core_only else kernels + python + core
        stale = [unit.command() for unit in wanted if not unit.is_current()]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(subprocess.check_call, stale))
        self.link(core, output / "liblight.so", ["-Wl,--version-script=csrc/base/exports", "-ldl"])
        if self.core_only:
            return

        with_core = [f"-L{output}", "-llight", "-Wl,-rpath,$ORIGIN"]
        folder = TENSORFLOW.locate_file("tensorflow")
        with_tensorflow = [f"{folder}/libtensorflow_{part}.so.2" for part in ("framework", "cc")]
        self.link(kernels, output / "kernels.so", with_core + with_tensorflow)
        self.link(python, bindings, with_core)
        (output / "tensorflow_version.txt").write_text(TENSORFLOW_MINOR)

    def units(self, pattern: str, flags: Callable[[], list[str]]) -> list[Unit]:
        """Portable objects come first: of two copies of an inline function, the first is kept."""
        settings = zlib.crc32(repr([CXX, FLAGS, INSTRUCTION_SETS]).encode())
        objects = Path("build", f"tensorflow-{TENSORFLOW.version}-{settings:x}")
        sources = sorted(Path("csrc").glob(pattern))
        for source in sources:
            (objects / source.parent).mkdir(parents=True, exist_ok=True)
        vector = [source for source in sources if source.name.endswith(".simd.cc")]
        plain = [source for source in sources if source not in vector]
        return [Unit(s, objects / s.with_suffix(".o"), flags, []) for s in plain] + [
            Unit(s, objects / s.with_suffix(f".{isa}.o"), flags, [f"-DLIGHT_ISA={isa}", *isa_flags])
            for isa, isa_flags in INSTRUCTION_SETS.items()
            for s in vector
        ]

    def link(self, units: list[Unit], target: Path, flags: list[str]) -> None:
        objects = [unit.target for unit in units]
        subprocess.check_call([*CXX, *FLAGS, "-shared", *objects, *flags, "-o", target])


setup(
    ext_modules=[Extension("light._native.core", [])],
    cmdclass={"build_ext": BuildNative},
    install_requires=[f"{TENSORFLOW.name}~={TENSORFLOW_MINOR}.0", *DEPENDENCIES],
)
