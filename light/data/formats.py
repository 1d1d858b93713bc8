"""Tells the format of files from their first bytes."""

import re
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress

from light._native import core
from light.data import delimited
from light.data.stores import File, open_file

_FILES_TRIED = 8
_HEAD = 64 << 10


def inflated(head: bytes, most: int) -> tuple[bytes, int]:
    """The start of a file that may be gzip or zlib, and how many of its bytes that took."""
    inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)
    if not core.starts_with_record(head[:12]):
        with suppress(zlib.error):
            content = inflater.decompress(head, most)
            return content, len(head) - len(inflater.unconsumed_tail) - len(inflater.unused_data)
    return head, len(head)


def detect(files: Sequence[File], columns: Collection[str], timeout: float) -> str:
    """The format of the first file that has one.

    The others must have it too. Files of no known format count as TFRecord, whose reader then
    says what is wrong with them.
    """
    for file in [file for file in files if file.size][:_FILES_TRIED]:
        with open_file(file, timeout=timeout) as stream:
            if format := _format_of(
                file.url.rpartition("/")[2], stream.read(_HEAD) or b"", columns
            ):
                return format
    return "tfrecord"


def _format_of(name: str, head: bytes, columns: Collection[str]) -> str | None:
    content = inflated(head, _HEAD)[0]
    if core.starts_with_record(content[:12]):
        return "tfrecord"
    if head.startswith(b"PAR1") or name.lower().endswith(".parquet"):
        return "parquet"
    if re.search(r"\.[ct]sv(\.\w+)?$", name, re.IGNORECASE):
        return "csv"
    if "tfrec" not in name.lower() and delimited.has_header(content, columns):
        return "csv"
    return None
