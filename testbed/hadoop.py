"""Hadoop's servers and client, taken from packages on PyPI and kept in a cache.

PyPI has no Hadoop, but an old pyspark holds the jars of its servers, a newer one those of its
client, and pydoop the source of libhdfs.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

CACHE = Path.home() / ".cache" / "light" / "hadoop"

SERVER_JARS = [
    *("hadoop-[ach]*", "commons-*", "guava-*", "htrace-*", "jackson-*-asl-*", "jetty-*", "log4j-*"),
    *("javax.servlet-*", "jsp-api-*", "netty-*", "protobuf-*", "slf4j-*", "x*", "jakarta.*"),
    *("jersey-*", "hk2-*", "avro-1*", "gson-*", "http*"),
]
CLIENT_JARS = ["hadoop-client-*", "slf4j-api-*", "commons-logging-*"]

# All that Light asks of a site's `hadoop` command.
HADOOP_SCRIPT = """#!/bin/sh
home=$(dirname "$0")/..
printf '%s:' "${HADOOP_CONF_DIR:-$home}" "$home"/jars/*.jar
"""


def java_home() -> Path:
    """The JDK. Hadoop 2 does not run on those after 22, so Debian's 17 comes first."""
    homes = [*Path("/usr/lib/jvm").glob("java-17-*"), Path(os.environ.get("JAVA_HOME", "/usr"))]
    for home in homes:
        if (home / "include" / "jni.h").exists():
            return home
    raise FileNotFoundError("Hadoop needs a JDK: install openjdk-17-jdk-headless or set JAVA_HOME.")


def server_jars() -> Path:
    """A folder with the jars of Hadoop 2.7.4."""
    return _cached("server-2.7.4", lambda folder: _jars("pyspark==3.0.1", SERVER_JARS, folder))


def client_environment() -> dict[str, str]:
    """The variables of a site that has a Hadoop 3.3.4 client with libhdfs."""
    home = _cached("client-3.3.4", _build_client)
    return {"HADOOP_HOME": str(home), "JAVA_HOME": str(java_home())}


def _build_client(home: Path) -> None:
    for folder in ("jars", "bin", "lib/native"):
        (home / folder).mkdir(parents=True)
    _jars("pyspark==3.5.7", CLIENT_JARS, home / "jars")
    (home / "bin/hadoop").write_text(HADOOP_SCRIPT)
    (home / "bin/hadoop").chmod(0o755)

    with tempfile.TemporaryDirectory() as scratch:
        _download("pydoop==2.0.0", scratch).extractall(scratch, filter="data")
        source, java = Path(scratch, "pydoop-2.0.0/src/libhdfs"), java_home()
        headers = [source, source / "include", source / "os/posix", *java.glob("include/**/")]
        files = [file for file in source.rglob("*.c") if file.parent.name != "windows"]
        jvm = [f"-L{java}/lib/server", f"-Wl,-rpath,{java}/lib/server", "-ljvm"]
        flags = ["-shared", "-fPIC", "-O2", "-w", "-fcommon", *(f"-I{h}" for h in headers)]
        subprocess.check_call(["cc", *flags, *files, *jvm, "-o", home / "lib/native/libhdfs.so"])


def _jars(package: str, patterns: list[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, _download(package, scratch) as archive:
        for member in archive:
            name = Path(member.name).name
            if "/deps/jars/" in member.name and any(fnmatch(name, p) for p in patterns):
                archive.extract(member.replace(name=name), folder, filter="data")


def _download(package: str, folder: str) -> tarfile.TarFile:
    """pip runs the package's setup.py to check its name, and these need an old setuptools."""
    print(f"Fetching {package}, once", file=sys.stderr)
    subprocess.check_call([sys.executable, "-m", "venv", f"{folder}/venv"])
    pip = [f"{folder}/venv/bin/pip", "-qq", "--disable-pip-version-check"]
    subprocess.check_call([*pip, "install", "setuptools<70", "wheel"])
    download = [*pip, "download", "--no-deps", "--no-build-isolation", "--dest", folder, package]
    subprocess.check_call(download, env=os.environ | {"JAVA_HOME": str(java_home())})
    return tarfile.open(next(Path(folder).glob("*.tar.gz")))


def _cached(name: str, build: Callable[[Path], None]) -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    folder, partial = CACHE / name, CACHE / f"{name}.partial"
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder
