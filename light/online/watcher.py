"""Finds the files that appear or change under some paths, folders, globs or URLs."""

import posixpath
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pyarrow import fs

from light.data.stores import paths
from light.data.stores.listing import fits, split_pattern
from light.data.stores.urls import Store, locate
from light.train.following import Arrival

SUCCESS = "_SUCCESS"
TIMEOUT_SECONDS = 20
"""For one question to a store. After that the poll ends, and a later one asks again."""
LOOKS = 100
"""A poll looks at so many of the folders that changed last, and in turn at as many others."""
LOCAL_TURNS = 10
"""Files are looked at in the same way. On a disk that costs less, so more take their turn."""
SETTLE_SECONDS = 2.0
"""A folder's time may be this coarse, so for this long a second change may not show in it."""

Patterns = frozenset[tuple[str, ...]]
"""The ways in which names below a folder can still match. The empty one takes all that is there."""


def arrival(url: str) -> Arrival | None:
    """The file as it is now; None if it is gone."""
    found = paths.info(url, TIMEOUT_SECONDS)
    return Arrival(url, found.size, found.mtime_ns) if found.is_file else None


@dataclass(eq=False)
class _Folder:
    store: Store
    path: str
    patterns: Patterns
    parent: "_Folder | None" = None
    names: set[str] = field(default_factory=set)
    """The entries that need no second look."""
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    mtime_ns: int | None = None
    changed_at: float = 0.0
    settled: bool = False
    """Whether any further change will show in `mtime_ns`."""

    @property
    def url(self) -> str:
        return self.store.url(self.path)


class Watcher:
    """Lists a folder again only when its time has changed, and asks about new names only.

    Writing to a file does not change its folder's time, so files are looked at too.

    `is_known` tells the files that are of no interest. `complain` gets each error of a store; what
    could not be seen is looked for again in a later poll.
    """

    def __init__(
        self,
        entries: list[str],
        success_marker: bool,
        is_known: Callable[[Arrival], bool],
        complain: Callable[[OSError], None],
    ) -> None:
        self._success_marker, self._is_known, self._complain = success_marker, is_known, complain
        self._roots = []
        for store, path in map(locate, entries):
            root, parts = split_pattern(path)
            self._roots.append(_Folder(store, root, frozenset([tuple(parts)])))
        self._by_change: OrderedDict[_Folder, None] = OrderedDict()
        self._in_turn: OrderedDict[_Folder, None] = OrderedDict()
        self._files: OrderedDict[str, Arrival] = OrderedDict()  # by their last change
        self._files_in_turn: OrderedDict[str, _Folder] = OrderedDict()
        self._turns = LOOKS * (1 if any(root.store.scheme for root in self._roots) else LOCAL_TURNS)
        self._changed: dict[str, Arrival] = {}

    def poll(self) -> list[str]:
        """The URLs of the files that are new or have changed, in the order of their names."""
        lively = islice(reversed(self._by_change), LOOKS)
        try:
            for folder in dict.fromkeys(
                [*self._roots, *lively, *_take_turns(self._in_turn, LOOKS)]
            ):
                self._look(folder)
            last = islice(reversed(self._files), LOOKS)
            for url in dict.fromkeys([*last, *_take_turns(self._files_in_turn, self._turns)]):
                if url not in self._changed:
                    self._look_at_file(url)
        except OSError as error:
            self._complain(error)
        changed, self._changed = self._changed, {}
        for file in sorted(changed.values(), key=lambda file: file.mtime_ns or 0):
            self._files[file.url] = file
            self._files.move_to_end(file.url)
        urls = [url for url, file in changed.items() if not self._is_known(file)]
        return sorted(urls, key=_natural_order)

    def _look_at_file(self, url: str) -> None:
        folder, name = self._files_in_turn[url], paths.name(url)
        if folder.store.holds_objects and folder.url != url and name in folder.names:
            return  # such a folder has no time, so it is listed at each look
        try:
            if file := arrival(url):
                self._see(file)
            else:  # it may be back before its folder is listed
                self._files.pop(url, None)
                del self._files_in_turn[url]
                folder.names.discard(name)
        except TimeoutError:
            raise
        except OSError as error:
            self._complain(error)

    def _see(self, file: Arrival) -> None:
        before = self._files.get(file.url)
        if before != file and (not before or self._is_marked(file.url)):
            self._changed[file.url] = file

    def _add(self, folder: _Folder, path: str, found: fs.FileInfo) -> None:
        url = folder.store.url(path)
        self._files_in_turn[url] = folder
        self._see(Arrival(url, found.size, found.mtime_ns))

    def _look(self, folder: _Folder) -> None:
        try:
            found = paths.info(folder.url, TIMEOUT_SECONDS)
            if found.type == fs.FileType.Directory:
                self._list_if_changed(folder, found.mtime_ns)
            elif folder.parent:
                self._drop(folder)
            elif found.is_file and not folder.names and self._is_marked(folder.url):
                folder.names.add(found.base_name)  # the job names this one file
                self._add(folder, folder.path, found)
        except TimeoutError:
            raise  # or each further folder would take as long
        except OSError as error:
            self._complain(error)

    def _is_marked(self, url: str) -> bool:
        marker = paths.join(paths.parent(url), SUCCESS)
        return not self._success_marker or paths.info(marker, TIMEOUT_SECONDS).is_file

    def _list_if_changed(self, folder: _Folder, mtime_ns: int | None) -> None:
        now = time.monotonic()
        if mtime_ns != folder.mtime_ns:
            folder.mtime_ns, folder.changed_at, folder.settled = mtime_ns, now, False
            self._note_change(folder)
        if not folder.settled:
            self._list(folder)
            folder.settled = mtime_ns is not None and now - folder.changed_at >= SETTLE_SECONDS

    def _list(self, folder: _Folder) -> None:
        store, children = folder.store, paths.children(folder.url, TIMEOUT_SECONDS)
        finished = SUCCESS in children or not self._success_marker
        folder.names &= children.keys()
        for listed in filter(None, children.values()):  # a remote listing shows changes for free
            if (url := store.url(listed.path)) in self._files:
                self._see(Arrival(url, listed.size, listed.mtime_ns))
        for name in sorted(children.keys() - folder.names):
            path = posixpath.join(folder.path, name)
            patterns = frozenset(rest for p in folder.patterns for rest in _after(p, name))
            if patterns:
                found = children[name] or paths.info(store.url(path), TIMEOUT_SECONDS)
                if found.type == fs.FileType.Directory:
                    self._enter(_Folder(store, path, patterns, folder), name)
                elif not (found.is_file and finished):
                    continue
                elif any(set(pattern) <= {"**"} for pattern in patterns):
                    self._add(folder, path, found)
            folder.names.add(name)

    def _enter(self, folder: _Folder, name: str) -> None:
        assert folder.parent
        folder = folder.parent.folders.setdefault(name, folder)
        self._in_turn[folder] = None
        self._look(folder)

    def _note_change(self, folder: _Folder) -> None:
        """The folders above count as changed too, since its successor will appear in them."""
        while folder.parent:
            self._by_change[folder] = None
            self._by_change.move_to_end(folder)
            folder = folder.parent

    def _drop(self, folder: _Folder) -> None:
        assert folder.parent
        name = posixpath.basename(folder.path)
        self._by_change.pop(folder, None)
        self._in_turn.pop(folder, None)
        folder.parent.folders.pop(name, None)
        folder.parent.names.discard(name)
        folder.parent.settled = False


def _after(pattern: tuple[str, ...], name: str) -> Iterator[tuple[str, ...]]:
    """What is left of a pattern below `name`, in each way that the name fits it."""
    first, rest = pattern[0] if pattern else "*", pattern[1:]
    if first == "**":
        yield from _after(rest, name)
        first, rest = "*", pattern
    if fits(name, first) or name == first:
        yield rest


def _take_turns(queue: OrderedDict[Any, Any], count: int) -> list[Any]:
    chosen = list(islice(queue, count))
    for item in chosen:
        queue.move_to_end(item)
    return chosen


def _natural_order(url: str) -> list[Any]:
    """Puts part-9 before part-10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]+)", url))]
