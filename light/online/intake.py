"""Finds the rows that are new in the log, and notes in the seen files what became of them."""

import io
import posixpath
import time
from typing import NamedTuple

from light.data.stores import File, open_file
from light.data.stores.listing import table_around
from light.errors import InputError
from light.job import Follow, Job
from light.logs.seen_files import BLANK, Content, Record, SeenFiles, entry
from light.logs.shards import UNSTARTED
from light.online import deliveries, watcher
from light.online.growing import Rows
from light.online.journal import Journal
from light.online.pieces import Pieces
from light.online.watcher import Watcher
from light.train.following import Arrival, Origin, Piece, Progress

QUIET_POLLS = 5
"""A file that stays the same for so many polls may be finished."""
STALE_POLLS = 150
"""After so many, its writer has probably given up."""
MISSING_KEPT = 1000
"""Pieces whose file went missing. They are in every checkpoint, so their number is capped."""


class Found(NamedTuple):
    """New rows, not yet among the seen files."""

    file: Arrival
    piece: Piece
    record: Record
    is_final: bool
    """False while the file may be unfinished, so that more bytes could mend a fault."""

    @property
    def can_grow(self) -> bool:
        return self.record.end >= 0


class Intake:
    def __init__(
        self, job: Job, seen: SeenFiles, progress: Progress, pieces: Pieces, journal: Journal
    ) -> None:
        self._seen, self._progress = seen, progress
        self._pieces, self._journal = pieces, journal
        self._marked = (job.follow or Follow()).success_marker
        self._watcher = Watcher(
            job.data.train, self._marked, lambda file: seen.knows(file.edition), journal.trouble
        )
        self.waiting: dict[str, int] = {}
        """The files to look at, and when each was found."""
        self._unfinished: dict[str, tuple[Arrival, int]] = {}  # with the polls that left it alone
        self._plain_folders: set[str] = set()  # as of this poll
        self._first_poll = 0

    def poll(self) -> None:
        urls, now = self._watcher.poll(), time.time_ns()
        self._first_poll, self._plain_folders = self._first_poll or now, set()
        for url, (file, polls) in self._unfinished.items():
            self._unfinished[url] = file, polls + 1
            urls += [url] if polls + 1 in (QUIET_POLLS, STALE_POLLS) else []
        for url in urls:
            self.waiting.setdefault(url, now)

    def origin(self, file: Arrival) -> Origin:
        """The files that one _SUCCESS releases are one delivery, whenever they were written."""
        if self._marked or file.mtime_ns is None:
            folder = deliveries.label(posixpath.dirname(file.url) + "/")
            return Origin(folder, self.waiting[file.url] / 1e9)
        return Origin(deliveries.label(file.url), file.mtime_ns / 1e9)

    def look(self, url: str) -> Found | None:
        file = watcher.arrival(url)
        if url in self._unfinished and self._unfinished[url][0] != file:
            del self._unfinished[url]
        if file is None or self._seen.knows(file.edition):
            return None
        self._refuse_table(url)
        with open_file(File(url, file.size)) as stream:
            try:
                return self._look(file, stream)
            except InputError as error:
                self._give_up(file, str(error))
                return None

    def look_again(self, url: str) -> None:
        """Queues a file that was refused, though it has not changed."""
        for record in self._seen.with_hash(entry(url)):
            if record.digest == BLANK:
                self._seen.remove(record)
                self._withdraw(url)
        self.waiting.setdefault(url, time.time_ns())

    def take(self, found: Found) -> None:
        """Notes the rows as dealt with, so that a copy of them is not learnt again."""
        self._seen.add(found.record)
        if found.record.edition == BLANK:
            self._unfinished.setdefault(found.file.url, (found.file, 0))
        else:
            self._unfinished.pop(found.file.url, None)

    def refuse(self, found: Found, reason: str) -> None:
        """Sets aside rows that cannot be learnt, or waits. The file's later rows may be sound."""
        if not found.is_final:
            self._wait(found.file, reason, STALE_POLLS if found.piece.start else QUIET_POLLS)
        elif not found.can_grow:
            self._give_up(found.file, reason)
        else:
            self.take(found)
            self.set_aside(found.piece, reason)

    def set_aside(self, piece: Piece, reason: str) -> None:
        self._report(piece.url, reason)
        for record in self._before(piece):
            if record.aside:
                self._seen.remove(record)
        self._mark(piece, aside=True)

    def clear(self, piece: Piece) -> None:
        """Undoes `set_aside`."""
        if self._is_aside(piece.url):
            self._mark(piece, aside=False)
            self._withdraw(piece.url)

    def learnt(self, piece: Piece) -> None:
        """Drops the record of the file's earlier piece, so that a growing file has just one."""
        if not piece.digest:  # format 1 admitted it, and knew files by their paths
            self._seen.add_bare(piece.url)
        for record in self._before(piece):
            self._seen.remove(record)
        if not piece.start and not self._is_aside(piece.url):
            self._journal.withdraw(piece.url)  # a run that was killed may have reported it

    def lost(self, piece: Piece) -> None:
        if not piece.digest and piece.resume and piece.resume[1] != UNSTARTED:
            self._seen.add_bare(piece.url)  # format 1 began it, and it must not begin again
        self._report(piece.url, "it was changed or removed before all of it was learnt")
        self._progress.missing = [*self._progress.missing, piece][-MISSING_KEPT:]

    def _refuse_table(self, url: str) -> None:
        """A table writes old rows to new files whenever it compacts, updates or deletes."""
        if (folder := posixpath.dirname(url)) in self._plain_folders:
            return
        if table := table_around(url, timeout=watcher.TIMEOUT_SECONDS):
            raise InputError(
                f"{table[0]} is a table in {table[1]} format, which --follow cannot follow: its "
                "new files may hold old rows. Follow plain files, or train each day on that "
                "day's rows with --init-from."
            )
        self._plain_folders.add(folder)

    def _look(self, file: Arrival, stream: io.RawIOBase) -> Found | None:
        content, seen = Content(stream), self._seen
        whole = content.record(File(*file[:2]))._replace(edition=entry(file.edition))
        # Format 1 knew files by path. A file that came after this run began is another one.
        is_old = (
            self.waiting[file.url] == self._first_poll or (file.mtime_ns or 0) < self._first_poll
        )
        if seen.take_bare(file.url) and is_old:
            seen.add(whole)
            return None
        self._reopen(file, content)
        known = seen.longest_start(content, whole) if file.size else None
        if known and known.name != whole.name:
            self._follow_move(known, file.url)
        if known and known.size == file.size and (known.edition != BLANK or known.end < 0):
            self._note_again(known, whole)
            return None

        rows = self._pieces.rows(file.url, stream)
        if not rows.can_grow:
            if known:
                raise InputError("it has grown, and its format cannot be read from the middle")
            stream.seek(max(file.size - 4, 0))
            return Found(file, Piece(*file, whole.digest.hex()), whole, stream.read() == b"PAR1")
        if seen.has_longer(whole, known) and self._awaits_copy(file, whole):
            return None
        return self._new_rows(file, rows, content, known)

    def _new_rows(
        self, file: Arrival, rows: Rows, content: Content, known: Record | None
    ) -> Found | None:
        start = known.end if known else 0
        if known and start < 0:
            with open_file(File(file.url, known.size)) as stream:
                start = self._pieces.rows(file.url, stream).unpacked_size()
        end, total, closed = rows.extent(start)
        is_over = self._polls(file) >= (QUIET_POLLS if closed else STALE_POLLS)
        is_last_line = end == start < total and is_over
        end = total if is_last_line else end
        size, is_all = file.size if rows.codec else end, closed and end == total
        record = content.record(File(file.url, size))
        record = record._replace(end=end, edition=entry(file.edition) if is_all else BLANK)
        if end == start:
            if known and is_all:
                self._note_again(known, record)
            elif known:
                self._wait(file, "it is cut short; its whole rows were taken", STALE_POLLS)
            else:
                self._wait(file, "it has no whole rows", QUIET_POLLS)
            return None
        as_stored = not start and (is_all or not rows.codec)
        follows = known.digest.hex() if known else ""
        piece = Piece(file.url, size, file.mtime_ns, record.digest.hex(), start, end, follows)
        piece = piece._replace(end=None) if as_stored else piece
        if is_last_line and known and known.aside:  # too little to judge: set aside as well
            self.take(Found(file, piece, record._replace(aside=True), True))
            suspects = self._progress.suspects
            suspects += [c._replace(piece=piece) for c in suspects if c.piece.digest == follows]
            return None
        return Found(file, piece, record, is_final=not is_last_line)

    def _awaits_copy(self, file: Arrival, whole: Record) -> bool:
        """Waits for a file that looks like half a copy. One that shares only a few bytes with
        the longer file may do so by chance, and is learnt if it stops growing."""
        if whole.long_head == BLANK and self._polls(file) >= STALE_POLLS:
            return False
        self._wait(file, "it starts with the rows of a longer file that was learnt", STALE_POLLS)
        return True

    def _reopen(self, file: Arrival, content: Content) -> None:
        """Lets a set-aside file be judged again if it was touched or replaced, not if it grew."""
        for record in self._seen.with_hash(entry(file.url)):
            touched = record.size == file.size and record.edition != BLANK
            if record.aside and (touched or not content.starts_with(record, file.size)):
                for same in {record, *self._seen.with_hash(record.digest)}:
                    if same.aside:
                        self._seen.remove(same)
                self._withdraw(file.url)
                if record.digest != BLANK:
                    suspects = self._progress.suspects
                    suspects[:] = [case for case in suspects if case.piece.source != file.url]

    def _note_again(self, known: Record, now: Record) -> None:
        if known.name == now.name:
            self._seen.remove(known)
        self._seen.add(now._replace(end=known.end, aside=known.aside))

    def _follow_move(self, known: Record, url: str) -> None:
        """Pieces that are yet to be learnt are read from where their bytes are now."""
        names = {record.name for record in self._seen.with_hash(known.digest)}

        def moved(piece: Piece) -> Piece:
            there = piece._replace(moved_to=url)
            if entry(piece.url) not in names or self._pieces.is_there(piece):
                return piece
            return there if self._pieces.is_there(there) else piece

        progress = self._progress
        for cases in (progress.suspects, progress.doubtful):
            cases[:] = [case._replace(piece=moved(case.piece)) for case in cases]
        progress.admitted[:] = map(moved, progress.admitted)
        for piece in list(progress.missing):
            if (there := moved(piece)) != piece:
                progress.missing.remove(piece)
                progress.admitted.append(there)
                self._withdraw(piece.url)

    def _polls(self, file: Arrival) -> int:
        return self._unfinished.get(file.url, (file, 0))[1]

    def _wait(self, file: Arrival, reason: str, polls: int) -> None:
        """Gives the file so many polls to change."""
        if self._polls(file) >= polls:
            self._give_up(file, reason)
        else:
            self._unfinished.setdefault(file.url, (file, 0))

    def _give_up(self, file: Arrival, reason: str) -> None:
        """Sets aside what is new in the file, until the file changes."""
        self._report(file.url, reason)
        self._seen.add(Record(entry(file.url), entry(file.edition), aside=True))
        self._unfinished.pop(file.url, None)

    def _records(self, digest: str, piece: Piece) -> list[Record]:
        names = entry(piece.url), entry(piece.source)
        return [r for r in self._seen.with_hash(bytes.fromhex(digest)) if r.name in names]

    def _before(self, piece: Piece) -> list[Record]:
        return [r for r in self._records(piece.follows, piece) if r.end != piece.end]

    def _mark(self, piece: Piece, aside: bool) -> None:
        for record in self._records(piece.digest, piece):
            if piece.end not in (None, record.end):
                continue
            self._seen.remove(record)
            self._seen.add(record._replace(aside=aside))

    def _is_aside(self, url: str) -> bool:
        return any(record.aside for record in self._seen.with_hash(entry(url)))

    def _report(self, url: str, reason: str) -> None:
        self._progress.set_aside += not self._is_aside(url)
        self._journal.set_aside(url, reason)

    def _withdraw(self, url: str) -> None:
        if not self._is_aside(url):
            self._progress.set_aside = max(self._progress.set_aside - 1, 0)
            self._journal.withdraw(url)
