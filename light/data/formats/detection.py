"""Tells the format of files from their first bytes."""

import re
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress

import pyarrow as pa

from light._native import core
from light.data.formats import arrow_types, delimited, lines
from light.data.stores import File, open_file
from light.errors import InputError

_FILES_TRIED = 8
_HEAD = 64 << 10
_MAGIC = {b"PAR1": "parquet", b"ORC": "orc", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow"}
_ENDINGS = {"parquet": r"parquet", "csv": r"[ct]sv(\.\w+)?", "jsonl": r"(jsonl?|ndjson)(\.\w+)?"}
_NOT_READ = {
    "a zip archive or an Excel workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Avro": rb"Obj\x01",
    "a Hadoop SequenceFile": rb"SEQ[\x04-\x06]",
    "Feather version 1": rb"FEA1",
    "a pickle": rb"\x80[\x02-\x05][\x95c}\](]",
    "a NumPy array": rb"\x93NUMPY",
    "a tar archive": rb"(?s).{257}ustar",
    "compressed with xz": rb"\xfd7zXZ",
    "UTF-16 text, not UTF-8": rb"\xff\xfe.\x00|\xfe\xff\x00",
    "one JSON array, not JSON Lines": rb'\s*\[\s*\{\s*"',
    "libsvm or libffm text": rb"[-+]?[\d.]+( +(qid|\d+)(:[-+.\de]+){1,2})+ *\r?\n",
    "compressed in Hadoop's blocks of snappy, lz4 or lzo": rb"(?s)\x00...\x00..[^\x00]|\x89LZO",
}


def inflated(head: bytes, most: int) -> tuple[bytes, int]:
    """The start of a file that may be compressed, and how many of its bytes that took."""
    if core.starts_with_record(head[:12]):
        return head, len(head)
    if (codec := lines.codec_of(head)) not in (None, "gzip"):
        parts, stream = [], pa.input_stream(pa.BufferReader(head), codec)
        with suppress(OSError):  # it ends in mid-block
            while part := stream.read(16 << 10):
                parts.append(part)
                if len(parts) << 14 >= 64 * most:
                    break
        return b"".join(parts), len(head)
    inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)
    with suppress(zlib.error):
        content = inflater.decompress(head, most)
        return content, len(head) - len(inflater.unconsumed_tail) - len(inflater.unused_data)
    return head, len(head)


def detect(files: Sequence[File], columns: Collection[str], timeout: float) -> str:
    """The format of the first file that shows one beyond doubt, or else of one that looks like CSV.

    The others must have it too. Files of no known format count as TFRecord, whose reader then
    says what is wrong with them.
    """
    guess, refusal = None, None
    for file in [file for file in files if file.size][:_FILES_TRIED]:
        name = file.url.rpartition("/")[2].lower()
        with open_file(file, timeout=timeout) as stream:
            head = stream.read(_HEAD) or b""
            if lines.codec_of(head) not in (None, "gzip"):  # these unpack a whole block at a time
                head += stream.read(4 << 20) or b""
        content = inflated(head, _HEAD)[0][:_HEAD]
        if format := _proven(content):
            return format
        if other := next((k for k, sign in _NOT_READ.items() if re.match(sign, content)), None):
            refusal = refusal or f"{file.url} is {other}"
        elif format := next((f for f, e in _ENDINGS.items() if re.search(rf"\.{e}$", name)), None):
            return format
        elif "tfrec" not in name:
            header = delimited.header_of(content)
            if any(arrow_types.find(column, header) for column in columns):
                return "csv"
            guess = "csv" if len(header) > 1 else guess
    if refusal:
        raise InputError(
            f"{refusal}, which Light does not read. It reads Parquet, ORC, Arrow, TFRecord, CSV "
            "and JSON Lines; the last three may be compressed with gzip, zstd or bz2."
        )
    return guess or "tfrecord"


def _proven(content: bytes) -> str | None:
    if core.starts_with_record(content[:12]):
        return "tfrecord"
    if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"[^\n]*":', content):
        return "jsonl"
    is_text = b"\0" not in content and content.isascii()  # a header may start with ORC
    return next((f for m, f in _MAGIC.items() if content.startswith(m) and not is_text), None)
