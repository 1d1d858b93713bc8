"""A NameNode and a DataNode on loopback: `python -m testbed.hdfs start|stop FOLDER`."""

import argparse
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from testbed import hadoop

HOST = "127.0.0.1"
# The DataNode's host name. Only clients with the settings USE_PROXY go by it, so a proxy that
# listens there gets their data.
PROXY_HOST = "127.0.0.2"
USE_PROXY = {"dfs.client.use.datanode.hostname": "true"}

NODES = {"NameNode": "namenode.NameNode", "DataNode": "datanode.DataNode"}
LOG_SETTINGS = """log4j.rootLogger=INFO,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
"""


def write_settings(folder: Path, settings: Mapping[str, object]) -> Path:
    """Makes `folder` a HADOOP_CONF_DIR."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    ]
    (folder / "core-site.xml").write_text(
        "\n".join(["<configuration>", *lines, "</configuration>"])
    )
    shutil.copy(folder / "core-site.xml", folder / "hdfs-site.xml")
    return folder


class Cluster:
    """All of its state lies in `folder`, so another process can stop it."""

    def __init__(self, folder: Path, block_size: int = 128 << 20, detached: bool = False) -> None:
        self._folder = folder.absolute()
        self._block_size = block_size
        self._detached = detached  # the nodes outlive this process and its terminal

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        return f"hdfs://{HOST}:{self.port('NameNode')}"

    def port(self, node: str) -> int:
        return json.loads((self._folder / "ports.json").read_text())[node]

    def start(self) -> None:
        """Starts the nodes that are not running, and waits until files can be written."""
        try:
            if not (self._folder / "ports.json").exists():
                self._create()
            launched = {node: self._launch(node) for node in NODES if not self._pid(node)}
            ready = {"NameNode": "RPC up at", "DataNode": "Successfully sent block report"}
            for node, process in launched.items():
                self._await(node, process, ready[node])
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Ends both nodes and deletes what they held."""
        for node in NODES:
            self.kill(node)
        for name in ("name", "data"):
            shutil.rmtree(self._folder / name, ignore_errors=True)
        (self._folder / "ports.json").unlink(missing_ok=True)

    def signal(self, node: str, number: int) -> None:
        if pid := self._pid(node):
            os.kill(pid, number)

    def kill(self, node: str) -> None:
        self.signal(node, signal.SIGKILL)
        while self._pid(node):
            time.sleep(0.01)

    def _create(self) -> None:
        with socket.create_server((HOST, 0)) as one, socket.create_server((HOST, 0)) as two:
            ports = {"NameNode": one.getsockname()[1], "DataNode": two.getsockname()[1]}
        settings = {
            "fs.defaultFS": f"hdfs://{HOST}:{ports['NameNode']}",
            "dfs.datanode.address": f"{HOST}:{ports['DataNode']}",
            "dfs.datanode.hostname": PROXY_HOST,
            "dfs.datanode.http.address": f"{HOST}:0",
            "dfs.datanode.ipc.address": f"{HOST}:0",
            "dfs.namenode.http-address": f"{HOST}:0",
            "dfs.namenode.name.dir": (self._folder / "name").as_uri(),
            "dfs.datanode.data.dir": (self._folder / "data").as_uri(),
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.namenode.safemode.threshold-pct": 0,
            "dfs.webhdfs.enabled": "false",
            "dfs.blocksize": self._block_size,
            "dfs.replication": 1,
            "dfs.heartbeat.interval": 1,
            "ipc.client.connect.retry.interval": 100,
        }
        write_settings(self._folder, settings)
        for pages in ("hdfs", "datanode", "static"):  # the nodes insist on web servers
            (self._folder / "webapps" / pages).mkdir(parents=True, exist_ok=True)
        (self._folder / "log4j.properties").write_text(LOG_SETTINGS)
        if self._launch("NameNode", "-format", "-force").wait():
            raise RuntimeError(f"Formatting failed; see {self._folder}/NameNode.log")
        (self._folder / "ports.json").write_text(json.dumps(ports))

    def _launch(self, node: str, *arguments: str) -> subprocess.Popen[bytes]:
        java = [f"{hadoop.java_home()}/bin/java", "-Xmx512m", "-XX:+UseSerialGC"]
        java += ["-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
        java += ["-cp", f"{self._folder}:{hadoop.server_jars()}/*"]
        command = [*java, f"org.apache.hadoop.hdfs.server.{NODES[node]}", *arguments]
        with open(self._folder / f"{node}.log", "w") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=self._detached,
            )
        (self._folder / f"{node}.pid").write_text(str(process.pid))
        return process

    def _await(self, node: str, process: subprocess.Popen[bytes], line: str) -> None:
        log = self._folder / f"{node}.log"
        for _ in range(2400):
            if line in log.read_text():
                return
            if process.poll() is not None:
                break
            time.sleep(0.05)
        raise RuntimeError(f"The {node} did not start; see {log}")

    def _pid(self, node: str) -> int | None:
        """Of a running node. An old number may belong to another program by now."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            pid = int((self._folder / f"{node}.pid").read_text())
            if f"{self._folder}:" in Path(f"/proc/{pid}/cmdline").read_text():
                return pid
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description="HDFS on loopback.")
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("folder", type=Path, help="for its data, settings and logs")
    args = parser.parse_args()
    cluster = Cluster(args.folder, detached=True)
    if args.action == "stop":
        cluster.stop()
        return
    try:
        cluster.start()
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        raise SystemExit(str(error)) from None
    print(cluster.url)


if __name__ == "__main__":
    main()
