import os
import subprocess
import sys
from pathlib import Path

import pytest

from light.data.stores import list_files
from light.errors import InputError
from testbed import hadoop


@pytest.mark.usefixtures("jdk")
def test_all_again_with_the_java_client():
    """In a process of its own, because a JVM cannot be unloaded."""
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).parent, "--ignore", __file__]
    site = os.environ | hadoop.client_environment()
    result = subprocess.run([*command, "-k", "hdfs"], env=site, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_with_no_client_the_error_says_what_to_install(monkeypatch):
    monkeypatch.delenv("HADOOP_HOME", raising=False)
    monkeypatch.delitem(sys.modules, "light.data.stores.hdfs_native", raising=False)
    monkeypatch.setitem(sys.modules, "hdfs_native", None)
    with pytest.raises(InputError, match=r"pip install 'light-tf\[hdfs\]'"):
        list_files("hdfs://127.0.0.1:1/logs")
