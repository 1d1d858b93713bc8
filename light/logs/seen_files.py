"""Remembers the files that a run has dealt with by their content, in 64 bytes a file.

Stored, the seen files are records and bare entries, one after another, so those of two runs join as
bytes do. Bare entries come from format 1: the hash of a learnt file's path, or of a set-aside
file's edition (its path, size and time).
"""

import hashlib
import io
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from light.data.stores import File, open_file

ENTRY_BYTES = 8
BLANK = bytes(ENTRY_BYTES)
HEADS = (512, 64 << 10)
"""A file's start is hashed up to so many bytes past its first line, which may be a header."""
PROBES, PROBE_BYTES = 8, 64 << 10
"""A digest covers a small file whole. Of a large one it covers both ends and blocks between."""
SEALED = (b"PAR1", b"ORC", b"ARROW1")
"""Formats that end in a footer. They do not grow, and files that differ often start alike."""

_MARKS = (b"\xfflearnt\xff", b"\xffaside\xff\xff")
_RECORD = struct.Struct("<8s8s8s8s8s8sqq")
_RECENT = 4  # of the contents that one name has had, so many may be the start of its next
_THREADS = 16  # they wait for the store


def entry(name: str) -> bytes:
    return _hash(name.encode(errors="surrogateescape"))


def entries(stored: bytes) -> set[bytes]:
    """Among them is the entry of each file's path."""
    return {stored[start : start + ENTRY_BYTES] for start in range(0, len(stored), ENTRY_BYTES)}


class Record(NamedTuple):
    """The first `size` bytes of a file. With a blank digest, only its edition is known."""

    name: bytes
    edition: bytes = BLANK
    """Blank unless the file had nothing more. With it, the file need not be opened again."""
    digest: bytes = BLANK
    short_head: bytes = BLANK
    long_head: bytes = BLANK
    size: int = 0
    end: int = -1
    """Where the rows that were dealt with end, once unpacked; -1 for all in `size` bytes."""
    aside: bool = False


class Content:
    """Hashes the first so many bytes of an open file."""

    def __init__(self, stream: io.RawIOBase) -> None:
        self._stream, self._start = stream, stream.read(PROBES * PROBE_BYTES) or b""

    def digest(self, size: int) -> bytes:
        if size <= PROBES * PROBE_BYTES:
            return _hash(self._start[:size])
        parts = [str(size).encode()]
        for probe in range(PROBES):
            self._stream.seek((size - PROBE_BYTES) * probe // (PROBES - 1))
            parts.append(self._stream.read(PROBE_BYTES) or b"")
        return _hash(b"".join(parts))

    def heads(self, size: int) -> list[bytes]:
        """One for each of HEADS; blank if the bytes do not reach so far."""
        line = 0 if self._start.startswith(SEALED) else self._start.find(b"\n") + 1
        size = min(size, len(self._start))
        return [_hash(self._start[: line + n]) if 0 < line <= size - n else BLANK for n in HEADS]

    def record(self, file: File) -> Record:
        short, long = self.heads(file.size)
        return Record(entry(file.url), BLANK, self.digest(file.size), short, long, file.size)

    def starts_with(self, record: Record, size: int) -> bool:
        return 0 < record.size <= size and self.digest(record.size) == record.digest


def of_files(files: Sequence[File]) -> bytes:
    """The seen files of a run that trains on these files. It reads at most 1 MiB of each."""

    def pack(file: File) -> bytes:
        with open_file(file) as stream:
            return _pack(Content(stream).record(file))

    with ThreadPoolExecutor(_THREADS) as pool:
        return b"".join(pool.map(pack, files))


class SeenFiles:
    """The stored bytes, open for look-ups and changes."""

    def __init__(self, stored: bytes = b"") -> None:
        self._packed: dict[Record | bytes, bytes] = {}
        self._index: dict[bytes, list[Record]] = {}
        offset = 0
        while word := stored[offset : offset + ENTRY_BYTES]:
            if word in _MARKS:
                self.add(
                    Record._make([*_RECORD.unpack_from(stored, offset)[1:], word == _MARKS[1]])
                )
            else:
                self._packed[word] = word
            offset += _RECORD.size if word in _MARKS else ENTRY_BYTES
        self._bytes: bytes | None = None

    def __bytes__(self) -> bytes:
        if self._bytes is None:
            self._bytes = b"".join(self._packed.values())
        return self._bytes

    def add(self, record: Record) -> None:
        if record not in self._packed:
            self._packed[record], self._bytes = _pack(record), None
            for key in _keys(record):
                self._index.setdefault(key, []).append(record)

    def remove(self, record: Record) -> None:
        del self._packed[record]
        self._bytes = None
        for key in _keys(record):
            self._index[key].remove(record)
            if not self._index[key]:
                del self._index[key]

    def with_hash(self, key: bytes) -> list[Record]:
        """The records with this name, edition, digest or head, oldest first."""
        return list(self._index.get(key, ()))

    def knows(self, edition: str) -> bool:
        key = entry(edition)
        return key in self._index or key in self._packed

    def add_bare(self, url: str) -> None:
        self._packed[entry(url)], self._bytes = entry(url), None

    def take_bare(self, url: str) -> bool:
        """Removes the bare entry of this path, and tells whether there was one."""
        if found := entry(url) in self._packed:
            del self._packed[entry(url)]
            self._bytes = None
        return found

    def longest_start(self, content: Content, whole: Record) -> Record | None:
        """The most that is known of a file's content, from its start. `whole` describes it."""
        if same := self.with_hash(whole.digest):
            return max(same, key=lambda record: (record.end < 0, record.end, not record.aside))
        candidates = self.with_hash(whole.name)[-_RECENT:] + self.with_hash(whole.long_head)
        candidates += [r for r in self.with_hash(whole.short_head) if r.long_head == BLANK]
        candidates.sort(key=lambda record: (record.size, record.end), reverse=True)
        return next((r for r in candidates if content.starts_with(r, whole.size)), None)

    def has_longer(self, whole: Record, known: Record | None) -> bool:
        """Whether a file starts like a longer one that was learnt, as a copy under way does."""
        head = whole.short_head if whole.long_head == BLANK else whole.long_head
        if known and known in self.with_hash(whole.name)[-1:] and head in known:
            return False  # it goes on from its own rows
        return any(r.size > whole.size and not r.aside for r in self.with_hash(head))


def _keys(record: Record) -> set[bytes]:
    return {record.name, record.edition, record.digest, record.short_head, record.long_head} - {
        BLANK
    }


def _pack(record: Record) -> bytes:
    return _RECORD.pack(_MARKS[record.aside], *record[:-1])


def _hash(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=ENTRY_BYTES).digest()
