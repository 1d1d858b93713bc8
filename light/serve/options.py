"""A server's settings. `light serve --help` describes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

CHANNEL_OPTIONS = [
    ("grpc.lb_policy_name", "round_robin"),  # over all addresses of a name
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_receive_message_length", -1),
]
"""For every channel to a server."""


@dataclass(frozen=True)
class Options:
    folder: Path
    name: str = "light"
    host: str = "127.0.0.1"
    port: int = 8500
    rest_port: int = 8501
    poll: float = 1
    redis: str | None = None
    redis_timeout: float = 0.02
    cache_size: int = 10_000
    cache_ttl: float = 60
    role: Literal["all", "front", "model"] = "all"
    replicas: Sequence[str] = ()
    part_size: int = 512
    max_candidates: int = 10_000
    max_body_mb: int = 16
    max_requests: int = 128
    timeout: float = 30
    read_timeout: float = 10
    idle_timeout: float = 75  # outlasts the 60 s for which many load balancers keep a connection

    @property
    def max_body(self) -> int:
        """In bytes. Protocol buffers end at 2 GB."""
        return min(self.max_body_mb << 20, 2**31 - 1)
