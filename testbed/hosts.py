"""Two hosts on one machine: network namespaces with a cable between them, and no way out."""

import subprocess
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

INTERFACE = "eth0"


class Host(NamedTuple):
    """Its address is also its host name."""

    namespace: str
    address: str

    def command(self, *command: str) -> list[str]:
        """`command`, as run on this host."""
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', self.address]
        return ["ip", "netns", "exec", self.namespace, *named, *command]

    def ip(self, *arguments: str) -> None:
        _ip("-n", self.namespace, *arguments)


@contextmanager
def two_hosts() -> Iterator[tuple[Host, Host]]:
    """Needs root and iproute2."""
    token = uuid.uuid4().hex[:8]
    first, second = (Host(f"light-{token}-{n}", f"10.99.0.{n}") for n in (1, 2))
    with ExitStack() as stack:
        for host in (first, second):
            _ip("netns", "add", host.namespace)
            stack.callback(_ip, "netns", "delete", host.namespace)
        first.ip(
            "link", "add", INTERFACE, "type", "veth", "peer", INTERFACE, "netns", second.namespace
        )
        for host in (first, second):
            host.ip("address", "add", f"{host.address}/24", "dev", INTERFACE)
            for link in ("lo", INTERFACE):
                host.ip("link", "set", link, "up")
        yield first, second


def _ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True, capture_output=True)
