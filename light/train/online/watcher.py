"""Finds the finished files that appear under some paths, folders, globs or URLs."""

import posixpath
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pyarrow import fs

from light.data.stores.listing import fits, split_pattern
from light.data.stores.urls import Store, locate
from light.train.online import lookups
from light.train.online.progress import Arrival

SUCCESS = "_SUCCESS"
LOOKS = 100
"""A poll looks at so many of the folders that changed last, and in turn at as many others."""
SETTLE_SECONDS = 2.0
"""A folder's time may be this coarse, so for this long a second change may not show in it."""

Patterns = frozenset[tuple[str, ...]]
"""The ways in which names below a folder can still match. The empty one takes all that is there."""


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


class Watcher:
    """Lists a folder again only when its time has changed, and asks about new names only.

    `is_known` tells the URLs that are of no interest. `complain` gets each error of a store; what
    could not be seen is looked for again in a later poll.
    """

    def __init__(
        self,
        entries: list[str],
        success_marker: bool,
        is_known: Callable[[str], bool],
        complain: Callable[[OSError], None],
    ) -> None:
        self._success_marker, self._is_known, self._complain = success_marker, is_known, complain
        self._roots = []
        for store, path in map(locate, entries):
            root, parts = split_pattern(path)
            self._roots.append(_Folder(store, root, frozenset([tuple(parts)])))
        self._by_change: OrderedDict[_Folder, None] = OrderedDict()
        self._in_turn: OrderedDict[_Folder, None] = OrderedDict()
        self._suspended: OrderedDict[Arrival, None] = OrderedDict()
        self._found: set[str] = set()

    def poll(self) -> list[str]:
        """The URLs of the files that are new since the last poll, in the order of their names."""
        lively = islice(reversed(self._by_change), LOOKS)
        try:
            for folder in dict.fromkeys([*self._roots, *lively, *_take_turns(self._in_turn)]):
                self._look(folder)
            for file in _take_turns(self._suspended):
                if (now := lookups.arrival(file.url)) != file:
                    del self._suspended[file]
                    self._found.update([file.url] if now else [])
        except OSError as error:
            self._complain(error)
        found, self._found = self._found, set()
        return sorted(found, key=_natural_order)

    def suspend(self, file: Arrival) -> None:
        """Has a later poll return the file again if it changes."""
        self._suspended[file] = None

    def _look(self, folder: _Folder) -> None:
        try:
            found = lookups.info(folder.store, folder.path)
            if found.type == fs.FileType.Directory:
                self._list_if_changed(folder, found.mtime_ns)
            elif folder.parent:
                self._forget(folder)
            elif found.is_file and not folder.names and self._is_marked(folder):
                folder.names.add(found.base_name)  # the job names this one file
                self._found.add(folder.store.url(folder.path))
        except TimeoutError:
            raise  # or each further folder would take as long
        except OSError as error:
            self._complain(error)

    def _is_marked(self, file: _Folder) -> bool:
        marker = posixpath.join(posixpath.dirname(file.path), SUCCESS)
        return not self._success_marker or lookups.info(file.store, marker).is_file

    def _list_if_changed(self, folder: _Folder, mtime_ns: int | None) -> None:
        now = time.monotonic()
        if mtime_ns != folder.mtime_ns:
            folder.mtime_ns, folder.changed_at, folder.settled = mtime_ns, now, False
            self._note_change(folder)
        if not folder.settled:
            self._list(folder)
            folder.settled = mtime_ns is not None and now - folder.changed_at >= SETTLE_SECONDS

    def _list(self, folder: _Folder) -> None:
        store, children = folder.store, lookups.children(folder.store, folder.path)
        finished = SUCCESS in children or not self._success_marker
        folder.names &= children.keys()
        for name in sorted(children.keys() - folder.names):
            path = posixpath.join(folder.path, name)
            patterns = frozenset(rest for p in folder.patterns for rest in _after(p, name))
            if patterns and not self._is_known(store.url(path)):
                found = children[name] or lookups.info(store, path)
                if found.type == fs.FileType.Directory:
                    self._enter(_Folder(store, path, patterns, folder), name)
                elif not (found.is_file and finished):
                    continue
                elif any(set(pattern) <= {"**"} for pattern in patterns):
                    self._found.add(store.url(path))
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

    def _forget(self, folder: _Folder) -> None:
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


def _take_turns(queue: OrderedDict[Any, None]) -> list[Any]:
    chosen = list(islice(queue, LOOKS))
    for item in chosen:
        queue.move_to_end(item)
    return chosen


def _natural_order(url: str) -> list[Any]:
    """Puts part-9 before part-10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]+)", url))]
