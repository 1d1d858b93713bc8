"""Picks an HDFS client: the site's own through libhdfs if it has one, else hdfs-native."""

import os
import re
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from pyarrow import fs

from light.errors import InputError

# With Hadoop's 60 s, a read would time out before the client tried a frozen DataNode's replicas.
_SETTINGS = {"dfs.client.socket-timeout": "15000"}


def connect(scheme: str, host: str) -> fs.FileSystem:
    """`host` is a NameNode with its port, an HA name service, or empty for fs.defaultFS."""
    client = os.environ.get("LIGHT_HDFS_CLIENT") or ("libhdfs" if _has_libhdfs() else "native")
    url = f"{scheme}://{host}" if host else None
    if client == "libhdfs":
        return _connect_libhdfs(url)
    if client == "native":
        return _connect_native(url)
    raise InputError(f'LIGHT_HDFS_CLIENT is "{client}". Set it to "libhdfs" or "native".')


def require_namenode(root: fs.FileInfo) -> None:
    """pyarrow's libhdfs client reports a NameNode that is down as an absent file, even "/"."""
    if root.type == fs.FileType.NotFound:
        raise OSError("the NameNode is down or refused the connection")


def _has_libhdfs() -> bool:
    home = os.environ.get("HADOOP_HOME")
    folders = [os.environ.get("ARROW_LIBHDFS_DIR"), home and f"{home}/lib/native"]
    return any(folder and Path(folder, "libhdfs.so").exists() for folder in folders)


def _connect_libhdfs(url: str | None) -> fs.FileSystem:
    if _process_with_java() != os.getpid():
        raise InputError(
            "libhdfs cannot be used in a forked child, since Java's threads do not survive a fork. "
            'Start the child with "spawn", or set LIGHT_HDFS_CLIENT=native.'
        )
    with ExitStack() as undo:
        for name, value in _jvm_variables().items():
            if name in os.environ:
                undo.callback(os.environ.update, {name: os.environ[name]})
            else:
                undo.callback(os.environ.pop, name, None)
            os.environ[name] = value
        # With zeros, the port comes from the URL and the replication from the site's settings.
        return fs.HadoopFileSystem(url or "default", port=0, replication=0, extra_conf=_SETTINGS)


@cache
def _process_with_java() -> int:
    """The first to ask. A forked child inherits the answer."""
    return os.getpid()


def _jvm_variables() -> dict[str, str]:
    """What the environment lacks. libhdfs reads it once, as the first connection starts Java."""
    variables = {}
    classpath = os.environ.get("CLASSPATH", "")
    hadoop = Path(os.environ.get("HADOOP_HOME", "/usr"), "bin", "hadoop")
    if "hadoop" not in classpath and hadoop.exists():
        jars = subprocess.check_output([hadoop, "classpath", "--glob"], text=True).strip()
        variables["CLASSPATH"] = os.pathsep.join(filter(None, [classpath, jars]))
    options = os.environ.get("LIBHDFS_OPTS", "")
    if "-Xrs" not in options:  # or the JVM takes Ctrl-C and SIGTERM away from Python
        variables["LIBHDFS_OPTS"] = f"{options} -Xrs".strip()
    return variables


def _connect_native(url: str | None) -> fs.FileSystem:
    try:
        from light.data.stores.hdfs_native import NativeHdfs
    except ModuleNotFoundError as error:
        raise InputError(
            "Reading HDFS needs a client. Run `pip install 'light-tf[hdfs]'`, or set HADOOP_HOME "
            "to a Hadoop client that has lib/native/libhdfs.so."
        ) from error
    # A URL with a port names one NameNode. With none to fail over to, a wrong one is told at once.
    single = {"dfs.client.failover.max.attempts": "1"} if url and re.search(r":\d+$", url) else {}
    return fs.PyFileSystem(NativeHdfs(url, _SETTINGS | single))
