import os
import signal
import subprocess
import sys
import threading
import time

import hdfs_native
import pytest

from light.data.stores import open_file


def test_dropped_connections_lose_and_double_nothing(remote, data):
    file = remote.write("dropped", data)
    faults = remote.tamper(1_700_000, remote.hang_up)
    with open_file(file) as stream:
        assert stream.read() == data
    assert faults


def test_a_hung_connection_is_replaced_and_never_touches_the_buffer(remote, data):
    file, thaw = remote.write("hung", data), threading.Event()
    faults = remote.tamper(300_000, lambda: len(faults) > 1 or thaw.wait())
    buffer = bytearray(1 << 20)
    with open_file(file, timeout=3) as stream:
        stream.readinto(buffer)
        assert buffer == data[: 1 << 20]
        stream.readinto(buffer)
        thaw.set()
        time.sleep(0.2)
        assert buffer == data[1 << 20 : 2 << 20]


def test_a_slow_store_is_not_a_frozen_one(remote, data):
    file = remote.write("slow", data[:1_500_000])
    remote.proxy.new_gate = lambda: lambda size: time.sleep(size / 600_000)
    remote.proxy.drop_connections()
    with open_file(file, timeout=2) as stream:
        assert stream.read() == data[:1_500_000]


def test_a_frozen_store_is_an_error_that_names_the_file(remote, data, freeze):
    file = remote.write("frozen", data)
    remote.tamper(0, freeze)
    message = f"{file.url}, byte 0: the store sent nothing for 0.5 s"
    with open_file(file, timeout=0.5) as stream, pytest.raises(TimeoutError, match=message):
        stream.read()


def test_a_cancelled_read_does_not_wait(remote, data, freeze):
    file = remote.write("cancelled", data)
    faults = remote.tamper(0, freeze)
    stream = open_file(file, timeout=1000, cancelled=lambda: bool(faults))
    with stream, pytest.raises(OSError, match="cancelled"):
        stream.read()


READ = """
import signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
from light.data.stores import File, open_file
stream = open_file(File(sys.argv[1], 1000), timeout=1000)
threading.Thread(target=open_file(File(sys.argv[1], 1000), timeout=1000).read, daemon=True).start()
try:
    stream.read()
except KeyboardInterrupt:
    sys.exit(42)
"""


def test_ctrl_c_ends_a_process_whose_store_is_frozen(remote, data, freeze):
    file = remote.write("interrupted", data)
    faults = remote.tamper(0, freeze)
    with subprocess.Popen([sys.executable, "-c", READ, file.url]) as process:
        while len(faults) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(15) == 42
        finally:
            process.kill()


def test_a_restarted_hdfs_datanode(cluster, hdfs_folder, data):
    with open_file(hdfs_folder.write("restarted", data)) as stream:
        start = stream.read(1_000_000)
        cluster.kill("DataNode")
        restart = threading.Thread(target=cluster.start)
        restart.start()
        assert start + stream.read() == data
        restart.join()


def test_a_frozen_hdfs_datanode(cluster, hdfs_folder, data):
    with open_file(hdfs_folder.write("stopped", data), timeout=1) as stream:
        cluster.signal("DataNode", signal.SIGSTOP)
        try:
            with pytest.raises(TimeoutError, match="/logs/stopped, byte 0"):
                stream.read()
        finally:
            cluster.signal("DataNode", signal.SIGCONT)
        assert stream.read() == data


def test_a_forbidden_hdfs_file_is_not_retried(cluster, hdfs_folder):
    file = hdfs_folder.write("private", b"secret")
    hdfs_native.Client(cluster.url).set_permission("/logs/private", 0o600)
    code = f"from light.data.stores import *; open_file({file}, timeout=1000).read()"
    stranger = os.environ | {"HADOOP_USER_NAME": "stranger"}
    result = subprocess.run(
        [sys.executable, "-c", code], env=stranger, capture_output=True, timeout=60
    )
    assert f"PermissionError: {file.url}: " in result.stderr.decode()
