"""From a path or URL to the pyarrow file system that holds it."""

import os
import re
from functools import cache
from typing import NamedTuple, TypeAlias
from urllib.parse import parse_qsl

from pyarrow import fs

from light.data.stores import hdfs
from light.data.stores.calls import skip_s3_cleanup
from light.errors import InputError

AnyPath: TypeAlias = str | os.PathLike[str]
"""A local path or a URL."""

_HADOOP_SCHEMES = ("hdfs", "viewfs")
_OBJECT_SCHEMES = ("s3", "gs")

# Not urllib: "?" is a wildcard here, and "#" and "%" are ordinary in the names of partitions.
_URL = re.compile(
    r"(?P<scheme>[a-zA-Z][a-zA-Z0-9+]*)://(?P<host>[^/]*?)(?P<path>/.*?)?"
    r"(?P<options>\?(?:(?:endpoint_override|region|scheme)=[^&]*&?)+)?",
    re.DOTALL,
)


class Store(NamedTuple):
    """What the URLs of one disk, cluster or bucket share. All is empty for the local disk."""

    scheme: str = ""
    host: str = ""
    options: str = ""

    @property
    def holds_objects(self) -> bool:
        return self.scheme in _OBJECT_SCHEMES

    @property
    def is_hadoop(self) -> bool:
        return self.scheme in _HADOOP_SCHEMES

    def url(self, path: str) -> str:
        if self.holds_objects:
            return f"{self.scheme}://{path}{self.options}"
        return f"{self.scheme}://{self.host}{path}" if self.scheme else path


def locate(url: AnyPath) -> tuple[Store, str]:
    """Splits a URL into its store and the path that pyarrow knows there, with no connection."""
    text = os.fspath(url)
    match = _URL.fullmatch(text)
    if not match:
        return Store(), os.path.abspath(os.path.expanduser(text))
    scheme, host = match["scheme"].lower(), match["host"]
    path = re.sub("/+", "/", match["path"] or "").rstrip("/")
    if "@" in host or (scheme in _OBJECT_SCHEMES and ":" in host):
        raise InputError(
            f"A {scheme}:// URL cannot hold a user or a secret, since URLs are logged and stored. "
            "Put them in the environment."
        )
    if scheme == "file":
        return Store(), os.path.abspath(path or "/" if host in ("", "localhost") else host + path)
    if scheme in _HADOOP_SCHEMES:
        if not re.fullmatch(r"(\[.*\]|[^:]*)(:\d+)?", host):
            raise InputError(f'{text}: "{host}" is not a host with a port number.')
        return Store(scheme, host), path or "/"
    if scheme in _OBJECT_SCHEMES:
        return Store(scheme, host, match["options"] or ""), host + path
    raise InputError(f"{text}: Light reads paths, hdfs://, viewfs://, s3:// and gs:// only.")


def connect(store: Store) -> fs.FileSystem:
    """One client a store for the whole process: clients keep connections and are thread-safe."""
    return _connect(store, os.getpid())


@cache
def _connect(store: Store, process: int) -> fs.FileSystem:
    """A forked child needs clients of its own, and must neither use nor close its parent's."""
    if not store.scheme:
        return fs.LocalFileSystem()
    if store.is_hadoop:
        return hdfs.connect(store.scheme, store.host)
    if store.scheme == "s3":
        return _connect_s3(store.host, **dict(parse_qsl(store.options[1:])))
    return fs.FileSystem.from_uri(store.url(store.host))[0]


def _connect_s3(
    bucket: str, endpoint_override: str = "", region: str = "", scheme: str = "https"
) -> fs.FileSystem:
    """Not `from_uri`, whose client waits for ever and long repeats a failed request."""
    # In a forked child, the clean-up at exit would join the parent's threads, and may crash.
    os.register_at_fork(after_in_child=skip_s3_cleanup)
    variables = (os.environ.get(name) for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"))
    endpoint = endpoint_override or next(filter(None, variables), None)
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or (None if endpoint else fs.resolve_s3_region(bucket)),
        scheme=scheme,
        request_timeout=15,  # seconds of silence
        retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=3),
    )


def filesystem(url: AnyPath) -> tuple[fs.FileSystem, str]:
    """The file system of a path or URL, and the path within it."""
    store, path = locate(url)
    return connect(store), path
