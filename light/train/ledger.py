"""Remembers which files a run has dealt with, in eight bytes a file."""

import hashlib
from collections.abc import Sequence

from light.data.stores import File

ENTRY_BYTES = 8


def entry(name: str) -> bytes:
    """A ledger is such entries, one after another."""
    return hashlib.blake2b(name.encode(errors="surrogateescape"), digest_size=ENTRY_BYTES).digest()


def of_files(files: Sequence[File]) -> bytes:
    """The ledger of a run that trains on these files."""
    return b"".join(entry(file.url) for file in files)


def entries(ledger: bytes) -> set[bytes]:
    return {ledger[start : start + ENTRY_BYTES] for start in range(0, len(ledger), ENTRY_BYTES)}
