"""Builds Horovod's last release, unmodified, against a TensorFlow that is newer than it."""

import hashlib
import logging
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib import metadata, util
from pathlib import Path

from light.errors import InputError

REQUIREMENT = "horovod==0.28.1"
BUILD_REQUIREMENTS = ("setuptools", "wheel", "cloudpickle", "packaging", "psutil", "pyyaml")

# Horovod's XLA ops include these, which TensorFlow has moved. Light does not use those ops. The
# stand-ins switch their one source file off.
_MOVED_HEADERS = (
    "tf2xla/xla_op_kernel.h",
    "tf2xla/xla_op_registry.h",
    "xla/client/xla_builder.h",
    "xla/service/custom_call_target_registry.h",
    "xla/service/hlo.pb.h",
    "xla/shape.h",
    "xla/xla_data.pb.h",
)
_STAND_IN = "#undef HAVE_GPU\n"
_DEFAULTS = {
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
    "HOROVOD_WITH_TENSORFLOW": "1",
    "HOROVOD_WITH_GLOO": "1",
    "HOROVOD_WITHOUT_PYTORCH": "1",
    "HOROVOD_WITHOUT_MXNET": "1",
}
_BUILD_SETTINGS = tuple(
    f"HOROVOD_{name}" for name in ("WITH", "GPU", "NCCL_", "CUDA_", "ROCM_", "MPI_", "BUILD_")
)

logger = logging.getLogger(__name__)


def install(rebuild: bool = False) -> None:
    """Leaves this environment with the wheel for its TensorFlow and the user's settings."""
    for name, value in settings(os.environ).items():
        if name.startswith("HOROVOD_GPU") and value:
            raise InputError(
                f"{name} asks for Horovod's GPU operations, which cannot load: they call "
                "AsGpuStreamValue, and TensorFlow no longer has it. Unset the variable. Workers "
                "on GPUs then exchange gradients through host memory."
            )
    folder = cache_folder(os.environ)
    if not rebuild and _is_installed(folder) and not _load_error():
        logger.info("Horovod is already built for this environment.")
        return
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "build.log"
    if util.find_spec("pip") is None:
        _run(["ensurepip"], log)
    _run(["pip", "install", *BUILD_REQUIREMENTS], log)
    if rebuild or not any(folder.glob("*.whl")):
        logger.info("Building Horovod, which takes a few minutes. The log is %s", log)
        _build(folder, log)
    else:
        _check(next(folder.glob("*.whl")), log)
    wheel = next(folder.glob("*.whl"))
    _run(["pip", "install", "--force-reinstall", "--no-deps", str(wheel)], log)
    logger.info("Installed %s", wheel)


def settings(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that decide what is built: the user's, over the defaults."""
    own = {name: text for name, text in environment.items() if name.startswith(_BUILD_SETTINGS)}
    defaults = dict(_DEFAULTS)
    if not shutil.which("mpicxx", path=environment.get("PATH")):
        defaults["HOROVOD_WITHOUT_MPI"] = "1"
    for name in own:  # HOROVOD_WITH_X and HOROVOD_WITHOUT_X replace each other
        defaults.pop(name.replace("_WITH_", "_WITHOUT_"), None)
        defaults.pop(name.replace("_WITHOUT_", "_WITH_"), None)
    return defaults | own


def cache_folder(environment: Mapping[str, str]) -> Path:
    """One folder for each TensorFlow, Python, platform and set of settings."""
    tensorflow = metadata.distribution(metadata.packages_distributions()["tensorflow"][0])
    system = sys.implementation.cache_tag, platform.machine(), platform.libc_ver()
    facts = REQUIREMENT, tensorflow.name, system, sorted(settings(environment).items())
    key = hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
    cache = Path(environment.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "light" / "horovod" / f"tensorflow-{tensorflow.version}-{key}"


def _is_installed(folder: Path) -> bool:
    try:
        origin = metadata.distribution("horovod").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return False
    return folder.name in (origin or "")


def _build(folder: Path, log: Path) -> None:
    if missing := [tool for tool in ("cmake", "make") if not shutil.which(tool)]:
        raise InputError(f"Building Horovod needs {' and '.join(missing)}, and a C++ compiler.")
    with tempfile.TemporaryDirectory() as headers, tempfile.TemporaryDirectory(dir=folder) as built:
        for name in _MOVED_HEADERS:
            path = Path(headers, "tensorflow/compiler", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_STAND_IN)
        variables = settings(os.environ) | {
            "CXXFLAGS": f"-I{headers} -include cstdint -w {os.environ.get('CXXFLAGS', '')}",
            "MAKEFLAGS": f"-j{len(os.sched_getaffinity(0))}",
        }
        options = ["--no-build-isolation", "--no-cache-dir", "--no-deps", "--no-binary=horovod"]
        _run(["pip", "wheel", *options, "--wheel-dir", built, REQUIREMENT], log, variables)
        for wheel in Path(built).glob("*.whl"):
            _check(wheel, log)
            wheel.replace(folder / wheel.name)


def _check(wheel: Path, log: Path) -> None:
    """Loads the wheel from a folder of its own, before it may replace anything."""
    with tempfile.TemporaryDirectory() as trial:
        _run(["pip", "install", "--no-deps", "--target", trial, str(wheel)], log)
        if error := _load_error(trial):
            raise InputError(
                f"{wheel.name} does not load, so it was not installed. Check the HOROVOD_* "
                f"variables, and build again with --rebuild.\n{error}"
            )


def _load_error(*first_on_path: str) -> str | None:
    """Tries in another process, since a bad library can crash the one that loads it."""
    code = "import sys; sys.path[:0] = sys.argv[1:]; import horovod.tensorflow"
    command = [sys.executable, "-P", "-c", code, *first_on_path]
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if not trial.returncode:
        return None
    return "\n".join([*trial.stderr.splitlines()[-5:], f"Exit status: {trial.returncode}"])


def _run(command: list[str], log: Path, variables: Mapping[str, str] | None = None) -> None:
    with open(log, "a") as output:
        status = subprocess.call(
            [sys.executable, "-m", *command],
            env={**os.environ, **(variables or {})},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    if status:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-30:])
        raise InputError(f"`{' '.join(command[:2])}` failed. The end of {log}:\n{tail}")
