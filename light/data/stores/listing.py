"""From paths, folders, globs and URLs to the files that they mean."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import fs

from light.data.stores import paths, table_formats
from light.data.stores.calls import CallThread
from light.data.stores.files import File
from light.data.stores.hdfs import require_namenode
from light.data.stores.remote import describe
from light.data.stores.urls import AnyPath, Store, connect, locate
from light.errors import InputError

Files: TypeAlias = AnyPath | Iterable[AnyPath | File]

_HIDDEN = ("_", ".")
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".inprogress", "._copying_")
_WILDCARD = re.compile(r"[*?\[{]")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")


def is_data(name: str) -> bool:
    """Whether a file or folder of this name is part of a log: not hidden, and not being copied."""
    return not name.startswith(_HIDDEN) and not name.lower().endswith(_UNFINISHED)


def list_files(files: Files, *, timeout: float = 60.0) -> list[File]:
    """The files of each entry, sorted, and the entries in the order given.

    A folder stands for all that is below it. Folders and wildcards leave out the names that
    `is_data` refuses. An entry with no file is an InputError, and so is a store that fails, or does
    not answer a request within `timeout` seconds. A `File` that was listed before is kept.

    Of a Delta table, only the files that its log names count. Other table formats are refused.
    """
    entries = _entries(files)
    if len(entries) > 1:  # a shell's `logs/*` names _SUCCESS and unfinished files in full
        entries = [e for e in entries if isinstance(e, File) or is_data(paths.name(e))] or entries
    found: list[File] = []
    searches: dict[Store, _Search] = {}
    with closing(CallThread()) as thread:
        for entry in entries:
            if isinstance(entry, File):
                found.append(entry)
                continue
            store, path = locate(entry)
            search = _Search(store, lambda request: thread.call(request, timeout))
            try:
                found += searches.setdefault(store, search).find(path, entry)
            except TimeoutError:
                raise InputError(f"{entry}: the store sent nothing for {timeout:g} s.") from None
            except (OSError, RuntimeError, pa.ArrowException) as error:
                raise InputError(f"Cannot list {entry}: {describe(error)}") from error
    found = [file for file in found if file.size or is_data(os.path.basename(file.url))]
    if not found:
        raise InputError("No data file was given, or none that still counts in its table.")
    return found


def table_around(url: str, *, timeout: float = 60.0) -> tuple[str, str] | None:
    """The URL and the format of the table, such as Delta, that this file lies in."""
    store, path = locate(url)
    with closing(CallThread()) as thread:
        search = _Search(store, lambda request: thread.call(request, timeout))
        search.tables = table_formats.tables_in([path])
        search.look_above(posixpath.dirname(path))
    around = (table for table in search.tables if path.startswith(f"{table}/"))
    return next(((store.url(table), search.tables[table]) for table in around), None)


def common_folder(files: Files) -> str:
    """The deepest folder that all these entries name, with a final "/"."""
    located = [locate(e.url if isinstance(e, File) else e)[1] for e in _entries(files)]
    return posixpath.commonpath([f"/{split_pattern(path)[0]}" for path in located]) + "/"


def _entries(files: Files) -> list[AnyPath | File]:
    entries = [files] if isinstance(files, str | os.PathLike) else list(files)
    for entry in entries:
        if not isinstance(entry, str | os.PathLike | File) or entry == "":
            raise InputError(f"Expected a path, folder, glob or URL, but got {entry!r}.")
    return list(entries)


class _Search:
    """Walks one store, and enters only the folders that can hold a match."""

    def __init__(self, store: Store, call: Callable[[Callable[[], Any]], Any]) -> None:
        self._store = store
        self._call = call
        self.tables: dict[str, str] = {}  # their formats, by folder
        self._live: dict[str, set[str]] = {}
        self._asked: set[str] = set()  # the folders that were looked at for a table's log

    def find(self, path: str, entry: object) -> list[File]:
        root, parts = split_pattern(path)
        info = self._info(root)
        matches = [] if info.type == fs.FileType.NotFound else list(self._match(info, parts))
        sizes = {file.path: file.size for match in matches for file in self._files(match)}
        if not sizes:
            if self._store.is_hadoop:
                require_namenode(self._info("/"))
            raise InputError(f"No file matches {entry}.")
        self.look_above(root if info.type == fs.FileType.Directory else posixpath.dirname(root))
        for folder in self.tables:
            self._keep_live(folder, sizes, [m.path for m in matches if not m.is_file])
        return [File(self._store.url(path), sizes[path]) for path in sorted(sizes)]

    def look_above(self, folder: str) -> None:
        """A partition, or a file that is named alone, may be part of a table too."""
        while folder.strip("/") and folder not in self._asked:
            self._asked.add(folder)
            with suppress(PermissionError):
                logs = self._info([f"{folder}/{name}" for name in table_formats.LOG_FOLDERS])
                for log in logs:
                    if log.type == fs.FileType.Directory:
                        self._children(log)
            if not re.search("=|^data$", posixpath.basename(folder)):
                return
            folder = posixpath.dirname(folder)

    def _keep_live(self, table: str, sizes: dict[str, int], whole_folders: list[str]) -> None:
        inside = [path for path in sizes if path.startswith(f"{table}/")]
        if inside and table not in self._live:
            self._live[table] = table_formats.live_files(self._store, table, self.tables[table])
        live, below = self._live.get(table, set()), tuple(f"{path}/" for path in whole_folders)
        for path in set(inside) - live:
            del sizes[path]
        if lost := below and [path for path in live - sizes.keys() if path.startswith(below)]:
            raise FileNotFoundError(f"{min(lost)} is in the log of its Delta table, but is gone")

    def _match(self, info: fs.FileInfo, parts: list[str]) -> Iterator[fs.FileInfo]:
        if not parts:
            yield info
        elif info.type == fs.FileType.Directory:
            part, *rest = parts
            children = self._children(info)
            if part == "**":
                yield from self._match(info, rest)
                children, rest = _glob(children, "*") if rest else [], parts
            else:
                children = [c for c in children if c.base_name == part] or _glob(children, part)
            for child in children:
                yield from self._match(child, rest)

    def _files(self, info: fs.FileInfo) -> Iterator[fs.FileInfo]:
        if info.type == fs.FileType.File:
            yield info
        elif info.type != fs.FileType.Directory:
            raise OSError(f"{info.path} is a broken link, a pipe or a device")
        elif self._store.holds_objects:  # one request lists a thousand keys, however deep
            for child in self._children(info, recursive=True):
                if child.is_file and all(map(is_data, child.path[len(info.path) :].split("/"))):
                    yield child
        else:
            for child in self._children(info):
                if is_data(child.base_name):
                    yield from self._files(child)

    def _children(self, folder: fs.FileInfo, recursive: bool = False) -> list[fs.FileInfo]:
        if self._store.scheme:
            children = self._info(fs.FileSelector(folder.path, recursive=recursive))
        else:  # a selector would pass over broken links in silence
            children = self._info([entry.path for entry in os.scandir(folder.path)])
        self.tables |= table_formats.tables_in(child.path for child in children)
        return children

    def _info(self, query: str | list[str] | fs.FileSelector) -> Any:
        def request() -> Any:
            return connect(self._store).get_file_info(query)

        return self._call(request) if self._store.scheme else request()


def split_pattern(path: str) -> tuple[str, list[str]]:
    """The part of a path before its first wildcard, and the patterns for the names below that."""
    if not (wildcard := _WILDCARD.search(path)):
        return path, []
    root = path[: max(path.rfind("/", 0, wildcard.start()), 0)]
    return root or "/", path[len(root) + 1 :].split("/")


def fits(name: str, pattern: str) -> bool:
    """Whether a name fits a shell pattern, which may hold choices like {a,b}."""
    if choice := _CHOICE.search(pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        return any(fits(name, before + word + after) for word in choice[1].split(","))
    return fnmatchcase(name, pattern) and (is_data(name) or not is_data(pattern))


def _glob(infos: list[fs.FileInfo], pattern: str) -> list[fs.FileInfo]:
    return [info for info in infos if fits(info.base_name, pattern)]
