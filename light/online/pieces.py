"""Gives the reader a piece of a file as if it were a whole file."""

import io
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import tensorflow as tf

from light.data.stores import File, open_file
from light.data.stores.urls import locate
from light.errors import InputError
from light.job import Job
from light.logs.seen_files import Content
from light.online import watcher
from light.online.growing import Bookmarks, Rows
from light.train.following import Piece

T = TypeVar("T")


class GoneError(Exception):
    """A piece's file was removed, renamed or rewritten."""


class Pieces:
    """A piece at the start of its file is read there. Any other is copied to `folder` first."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._folder = job, folder
        self._copies: dict[Piece, Path] = {}
        self._bookmarks = Bookmarks()

    def rows(self, url: str, stream: io.RawIOBase) -> Rows:
        return Rows(self._job, url, stream, self._bookmarks)

    def is_there(self, piece: Piece) -> bool:
        """Whether the file still starts with the piece's bytes. It may have grown."""
        now = watcher.arrival(piece.source)
        if now is None or now.size < piece.size:
            return False
        if now == piece[:3]:
            return True
        with open_file(File(now.url, piece.size)) as stream:
            return Content(stream).digest(piece.size).hex() == piece.digest

    def file(self, piece: Piece) -> File:
        if piece not in self._copies and not self.is_there(piece):
            raise GoneError
        if piece.end is None and not piece.moved_to and piece not in self._copies:
            return File(piece.url, piece.size)
        return self._copy(piece)

    def use(self, piece: Piece, action: Callable[[File], T]) -> T:
        """Runs `action` on the piece. An InputError from here means that the rows are at fault.

        The action may fail because the file has grown by half a row, or because the store failed.
        So it is tried again: on a copy if the file has changed, or else once the store has given
        all of the file.
        """
        file = self.file(piece)
        try:
            return action(file)
        except (OSError, InputError, tf.errors.OpError):
            if file.url != piece.url:
                raise
        if not self.is_there(piece):
            raise GoneError
        if watcher.arrival(piece.url) != piece[:3]:
            return action(self._copy(piece))
        with open_file(file) as stream:
            while stream.read(16 << 20):
                pass
        return action(file)

    def explain(self, piece: Piece, message: str) -> str:
        """An error's message, with the file's name in place of its copy's."""
        if piece not in self._copies:
            return message
        part = f" (counting from byte {piece.start})" if piece.start else ""
        return message.replace(str(self._copies[piece]), piece.url + part)

    def clear(self) -> None:
        if self._copies:
            shutil.rmtree(self._folder)
        self._copies = {}

    def _copy(self, piece: Piece) -> File:
        """It keeps the names of the folders above, which may be columns, and the file's own."""
        if piece not in self._copies:
            name = locate(piece.url)[1].lstrip("/")
            if piece.end is not None:
                name = re.sub(r"\.(gz|zst|bz2|lz4)$", "", name)
            path = self._folder / str(len(self._copies)) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_file(File(piece.source, piece.size)) as stream, path.open("wb") as target:
                if piece.end is None:
                    shutil.copyfileobj(stream, target)
                else:
                    self.rows(piece.source, stream).copy(piece.start, piece.end, target)
            self._copies[piece] = path
        return File(str(self._copies[piece]), self._copies[piece].stat().st_size)
