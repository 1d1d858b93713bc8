"""The options that `read`, `arrays` and `records` share."""

import os
from dataclasses import dataclass, field
from typing import Any

from light.data.formats.delimited import Csv
from light.data.specs import check_count
from light.errors import InputError

FORMATS = ("tfrecord", "parquet", "csv", "orc", "arrow", "jsonl")


def _cores() -> int:
    return min(len(os.sched_getaffinity(0)), 8)


@dataclass(frozen=True, kw_only=True)
class Options:
    """How files are read. docs/reading.md describes each option."""

    format: str | Csv | None = None
    shuffle_buffer: int = 0
    seed: int = 0
    epochs: int | None = 1
    passes: int | None = None
    shard: tuple[int, int] | None = None
    subset: tuple[float, float] = (0.0, 1.0)
    group_by: str | None = None
    cycle_length: int = 4
    buffer_size: int | None = None
    buffers: int | None = None
    threads: int = field(default_factory=_cores)
    deterministic: bool = True
    drop_remainder: bool = False
    on_corrupt: str = "raise"
    max_record_size: int = 256 << 20
    timeout: float = 60.0
    start: bytes = b""

    def __post_init__(self) -> None:
        check_count("shuffle_buffer", self.shuffle_buffer, 0, 2**31)
        check_count("seed", self.seed, -(2**63), 2**64 - 1)
        check_count("cycle_length", self.cycle_length, 1, 1024)
        check_count("threads", self.threads, 1, 1024)
        check_count("max_record_size", self.max_record_size, 1, 2**31 - 1)
        if self.epochs is not None:
            check_count("epochs", self.epochs, 0)
        if self.passes is not None:
            check_count("passes", self.passes, 1, 1024)
        if self.buffers is not None:
            check_count("buffers", self.buffers, 1, 1024)
        if self.buffer_size is not None:
            check_count("buffer_size", self.buffer_size, 1, 2**31)
        if self.shard is not None:
            index, count = _pair("shard", self.shard, "(index, count)")
            check_count("The count of shard", count, 1, 2**31)
            check_count("The index of shard", index, 0, count - 1)
        low, high = _pair("subset", self.subset, "(low, high)")
        if not 0 <= low < high <= 1:
            raise InputError(f"subset needs 0 <= low < high <= 1, but is {self.subset}.")
        if self.on_corrupt not in ("raise", "skip"):
            raise InputError(f'on_corrupt must be "raise" or "skip", but is {self.on_corrupt!r}.')
        if not (self.format in (None, *FORMATS) or isinstance(self.format, Csv)):
            raise InputError(f"format must be one of {', '.join(FORMATS)}, but is {self.format!r}.")
        if not self.timeout > 0:
            raise InputError(f"timeout must be above 0, but is {self.timeout}.")


def _pair(name: str, value: Any, form: str) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InputError(f"{name} must be {form}, but is {value!r}.")
    return value[0], value[1]
