"""csrc/bindings/python/. The headers in csrc/ describe these types."""

from enum import Enum, auto
from typing import Any, Self

import numpy as np

_Strings = tuple[np.ndarray, np.ndarray]
SHORTENED: str
FEATURE_LIST: int

class Error(Exception):
    code: Code

class Code(Enum):
    CANCELLED = auto()
    INVALID_ARGUMENT = auto()
    NOT_FOUND = auto()
    PERMISSION_DENIED = auto()
    INTERNAL = auto()
    UNAVAILABLE = auto()
    DATA_LOSS = auto()

class Source(Enum):
    RECORDS = auto()
    EXAMPLES = auto()
    TABLES = auto()

class Value(Enum):
    INT64 = auto()
    FLOAT = auto()
    BYTES = auto()
    ID = auto()
    NUMBER = auto()
    LABEL = auto()

class Layout(Enum):
    FIXED = auto()
    PADDED = auto()
    RAGGED = auto()

class Split:
    url: str
    size: int
    first: int
    last: int
    def __init__(self, url: str, size: int, file: int, /) -> None: ...
    def share(self, first: int, last: int, /) -> Split: ...
    def set_folders(self, example: bytes, /) -> None: ...

class Column:
    name: str
    value: Value
    layout: Layout
    width: int
    keep: int
    buckets: int
    fill: list[bytes]
    sequence: bool
    sequence_required: bool
    sequence_keep: int
    sequence_padded: bool
    shared: bool
    or_sequence: bool
    separators: str
    weighted: bool
    verbatim: bool
    padding: str
    lenient: bool
    non_click: int

class Plan:
    source: Source
    splits: list[Split]
    fetch_options: str
    fetch_shares: bool
    columns: list[Column]
    aligned: list[list[int]]
    group_by: str
    subset_first: int
    subset_last: int
    request_splits: bool
    places: bool
    batch_size: int
    drop_remainder: bool
    shuffle_buffer: int
    seed: int
    epochs: int
    passes: int
    part: int
    parts: int
    streams: int
    deterministic: bool
    order_id: int
    start: bytes
    buffer_size: int
    buffers: int
    most_buffers: int
    threads: int
    skip_corrupt: bool
    only_examples: bool
    max_record_size: int
    def check_start(self) -> None: ...
    def serialize(self) -> bytes: ...

class Reader:
    def __init__(self, plan: Plan, /) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> list[Any]: ...
    def position(self) -> bytes: ...
    def close(self) -> None: ...

class Columns:
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...

class Physical(Enum):
    INT32 = auto()
    INT64 = auto()
    FLOAT = auto()
    DOUBLE = auto()
    BYTE_ARRAY = auto()

class ColumnShape:
    def __init__(
        self, physical: Physical, nullable: bool, is_list: bool, nullable_list: bool, /
    ) -> None: ...

class PageHeader:
    @staticmethod
    def parse(data: object, offset: int, /) -> PageHeader | None: ...
    def fields(self) -> tuple[int, int, int, int, bool, int | None]: ...

class RowGroup:
    def __init__(self, shapes: list[ColumnShape], values: list[int], /) -> None: ...
    def start(self, rows: int, /) -> int | None: ...
    def add_page(self, header: PageHeader, levels: object, body: object, /) -> int | None: ...
    def take(self, is_last: bool, /) -> Columns: ...

class CellForm(Enum):
    TEXT = auto()
    NUMBER = auto()
    INTEGER = auto()
    VERBATIM_ID = auto()
    ID = auto()
    WHOLE_ID = auto()
    DIGITS_ID = auto()

class CsvSplitter:
    def __init__(self, delimiter: str, width: int, names: list[str], /) -> None: ...
    def split(
        self, block: bytes | memoryview, requests: list[tuple[int, CellForm]], /
    ) -> Columns | list[int]: ...

class BufferView:
    def __buffer__(self, flags: int, /) -> memoryview: ...

class File:
    split: Split
    row: int
    offset: int

class FetchQueue:
    options: str
    def next_file(self) -> File | None: ...
    def room(self) -> BufferView: ...
    def commit(self, size: int, /) -> None: ...
    def put_table(self, batch: object, first_row: int, /) -> None: ...
    def end_file(self) -> None: ...
    def fail(self, code: Code, message: str, /) -> None: ...
    def cancelled(self) -> bool: ...
    def cancel(self) -> None: ...

class Warning:
    message: str
    def logged(self) -> None: ...

class InterruptCheck:
    def confirm(self) -> None: ...

def next_fetch_request() -> FetchQueue | Warning | InterruptCheck: ...
def end_fetch_requests() -> None: ...
def starts_with_record(head: bytes, /) -> bool: ...
def inflated_size(member: bytes, /) -> int: ...
def read_counters() -> list[int]: ...
def count_fetch(size: int, nanoseconds: int, /) -> None: ...
def count_inflate(nanoseconds: int, /) -> None: ...
def feature_types(records: _Strings, /) -> dict[str, set[int]]: ...
def split_cells(
    cells: _Strings, separators: str, weighted: bool, /
) -> tuple[np.ndarray, _Strings, int]: ...
def without_zero_fractions(ids: _Strings, /) -> _Strings: ...
def to_numbers(cells: _Strings, labels: bool, /) -> tuple[np.ndarray, np.ndarray]: ...
def decode_examples(
    plan: Plan, split: Split, records: _Strings, numbers: np.ndarray, offsets: np.ndarray, /
) -> list[Any]: ...
def crc32c(data: np.ndarray, earlier: int, /) -> int: ...

class RowStart:
    def __init__(self, low: float, high: float, seed: int, /) -> None: ...

class TableConfig:
    def __init__(self, min_count: int, max_rows: int, threshold: int, /) -> None: ...

class KeyedTables:
    id: int
    def __init__(self, configs: list[TableConfig], dim: int, /) -> None: ...
    def rows_and_bytes(self) -> list[tuple[int, int]]: ...
    def reset_optimizer(self, copies: int, /) -> None: ...
    def set_start(self, start: RowStart, /) -> None: ...
    def set_optimizer(self, copies: int, familiar: float, /) -> None: ...
    def decay_rare_rows(self) -> None: ...
    def cap_squares(self) -> None: ...
    def begin_pass(self) -> None: ...
    def begin_snapshot(self) -> None: ...
    def next_chunk(self) -> bytes: ...
    def end_snapshot(self) -> None: ...
    def clear(self) -> None: ...
    def load_chunk(self, chunk: bytes, /) -> None: ...
    def hash_of(self, table: int, /) -> tuple[np.ndarray, np.ndarray]: ...
    def keys(self, table: int, rows: np.ndarray, /) -> np.ndarray: ...
    def weights(self, table: int, rows: np.ndarray, /) -> np.ndarray: ...
