"""The one list of files that a run reads, and whether they are still what they were."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from pydantic import BaseModel

from light.data import list_files
from light.data.stores import File, open_file
from light.job import Data

# Checkpoints hold the checksums, so the bytes that these two choose must never change.
CHECKED_BYTES = 512 << 20
"""A log up to this size is checked whole. Of a larger one, about this much is read."""
BLOCK_BYTES = 64 << 10

_FILES_AT_ONCE = 16  # hides the time that a remote store takes to answer
_READ_BYTES = 4 << 20


class Listing(BaseModel):
    """The training and validation files, as the run found them when it began."""

    train: list[File]
    valid: list[File]
    checksums: list[str]
    """Of `files`. They cover content only, so a file may be touched, or copied away and back."""
    seen: list[str] = []
    """The training files that the weights had been trained on before the run began."""

    @classmethod
    def of(cls, train: list[File], valid: list[File]) -> "Listing":
        return cls(train=train, valid=valid, checksums=_checksums(train + valid))

    @classmethod
    def empty(cls) -> "Listing":
        return cls(train=[], valid=[], checksums=[])

    @property
    def files(self) -> list[File]:
        return self.train + self.valid

    @property
    def unseen(self) -> list[File]:
        seen = set(self.seen)
        return [file for file in self.train if file.url not in seen]

    def changes(self, now: Sequence[File]) -> Iterator[str]:
        """A sentence on each listed file that is not among those found `now`, as it was."""
        sizes = {file.url: file.size for file in now}
        if changed := [file for file in self.files if sizes.get(file.url) != file.size]:
            for file in changed:
                yield f"{file.url} was {'rewritten' if file.url in sizes else 'removed'}"
            return
        for file, old, new in zip(self.files, self.checksums, _checksums(self.files), strict=True):
            if old != new:
                yield f"{file.url} was rewritten"


def list_log(data: Data) -> tuple[list[File], list[File]]:
    """The training files and the validation files that are there now."""
    return list_files(data.train), list_files(data.valid) if data.valid else []


def _checksums(files: Sequence[File]) -> list[str]:
    total = max(sum(file.size for file in files), 1)
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        return list(pool.map(lambda f: _checksum(f, f.size * CHECKED_BYTES // total), files))


def _checksum(file: File, wanted_bytes: int) -> str:
    """Of all the file, or of evenly spaced blocks from its first byte to its last.

    A gzip file ends in a checksum of all its content, and Parquet in the size of every chunk.
    """
    blocks = max(wanted_bytes // BLOCK_BYTES, 2)
    if file.size <= max(wanted_bytes, blocks * BLOCK_BYTES):
        length, starts = _READ_BYTES, list(range(0, file.size, _READ_BYTES))
    else:
        length = BLOCK_BYTES
        starts = [(file.size - length) * block // (blocks - 1) for block in range(blocks)]
    checksum = hashlib.sha256()
    with open_file(file) as stream:
        for start in starts:
            stream.seek(start)
            checksum.update(stream.read(min(length, file.size - start)) or b"")
    return checksum.hexdigest()[:16]
