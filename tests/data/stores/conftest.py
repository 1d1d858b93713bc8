import logging
import os
import posixpath
import threading
from dataclasses import dataclass

import boto3
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

from light.data.stores import File, filesystem, urls
from testbed import hdfs
from testbed.proxy import Proxy


@dataclass
class Folder:
    """A place for files. Those of a remote store come through `proxy`."""

    url: str
    proxy: Proxy | None = None

    def write(self, name, data):
        url = f"{self.url}/{name}"
        files, path = filesystem(url)
        files.create_dir(posixpath.dirname(path))
        with files.open_output_stream(path, compression=None) as stream:
            stream.write(data)
        return File(url, len(data))

    def tamper(self, after, fault):
        """Each connection meets `fault` once it has carried `after` bytes. Returns the faults."""
        faults = []

        def new_gate():
            carried = 0

            def gate(size):
                nonlocal carried
                carried += size
                if carried > after:
                    faults.append(carried)
                    fault()

            return gate

        self.proxy.new_gate = new_gate
        self.proxy.drop_connections()
        return faults

    def hang_up(self):
        raise ConnectionResetError


@pytest.fixture(scope="package")
def cluster(jdk, tmp_path_factory):
    with hdfs.Cluster(tmp_path_factory.mktemp("hdfs"), block_size=2 << 20) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def hdfs_folder(cluster, tmp_path_factory):
    settings = {"fs.defaultFS": cluster.url, "dfs.replication": 1, "dfs.blocksize": 2 << 20}
    folder = hdfs.write_settings(tmp_path_factory.mktemp("conf"), settings | hdfs.USE_PROXY)
    port = cluster.port("DataNode")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HADOOP_CONF_DIR", str(folder))
        client = "hdfs" if "HADOOP_HOME" in os.environ else "py::hdfs-native"
        assert filesystem(cluster.url)[0].type_name == client
        with Proxy((hdfs.HOST, port), (hdfs.PROXY_HOST, port)) as proxy:
            yield Folder(f"{cluster.url}/logs", proxy)


@pytest.fixture(scope="package")
def s3_folder():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with Proxy(server.get_host_and_port()) as proxy, pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{proxy.port}",
            "NO_PROXY": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        urls._connect.cache_clear()  # another package's tests may have had a server of their own
        boto3.client("s3").create_bucket(Bucket="bucket")
        yield Folder("s3://bucket/logs", proxy)
    server.stop()


@pytest.fixture(scope="package")
def local_folder(tmp_path_factory):
    return Folder(str(tmp_path_factory.mktemp("logs")))


@pytest.fixture(params=["local", "hdfs", "s3"])
def store(request):
    return request.getfixturevalue(f"{request.param}_folder")


@pytest.fixture(params=["hdfs", "s3"])
def remote(request):
    """A store whose proxy a test may tamper with."""
    folder = request.getfixturevalue(f"{request.param}_folder")
    new_gate = folder.proxy.new_gate
    yield folder
    folder.proxy.new_gate = new_gate
    folder.proxy.drop_connections()


@pytest.fixture(scope="session")
def data():
    """Several HDFS blocks of it."""
    return np.random.default_rng(0).bytes(5_000_003)


@pytest.fixture
def freeze():
    thaw = threading.Event()
    yield thaw.wait
    thaw.set()
