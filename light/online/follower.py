"""Scores the log's new rows, learns from the sound ones, and publishes what proves itself."""

import logging
import math
from contextlib import suppress
from itertools import islice
from pathlib import Path

import tensorflow as tf

from light.data.faults import plain_message
from light.data.stores import File, list_files, paths
from light.errors import InputError
from light.job import Follow
from light.logs.metrics import Metrics
from light.logs.scoring import Batch, Evaluator, Scored, score
from light.logs.seen_files import SeenFiles
from light.logs.shards import UNSTARTED, Pass
from light.online import begin, deliveries, guard, watcher
from light.online.file_trainer import FileTrainer
from light.online.intake import QUIET_POLLS, Found, Intake
from light.online.journal import Journal
from light.online.pieces import GoneError, Pieces
from light.online.publisher import Publisher, is_no_worse
from light.online.scoring import (
    STORE_ERRORS,
    EmptyError,
    MismatchError,
    UnusableError,
    batches,
    examine,
    reading_of,
)
from light.train.following import Case, Piece, Progress
from light.train.preemption import Preempted
from light.train.state import State
from light.train.trainer import Trainer

log = logging.getLogger(__name__)

FILES_A_POLL = 100
"""A backlog is taken in parts of this size, and a version may be published after each."""
COMPARED_SHARE = 0.1
"""Of a poll's files, the newest so many decide on a new version."""
VOUCHING_ROWS = 1000
"""The fewest new rows of a growing file that decide on a version. With fewer, chance would."""
FIRST_DELIVERIES = 3
"""The fewest whose median click rate is sound even if one of them is faulty."""


class Follower:
    """Takes a run forward by one `poll` at a time.

    What became of each file is in the same checkpoint as the weights, so after a crash a file is
    either in both or in neither.
    """

    def __init__(self, trainer: Trainer, output: str, journal: Journal, scratch: Path) -> None:
        self.job = job = trainer.job
        self.trainer, self.step, self.preemption = trainer, trainer.step, trainer.preemption
        self.settings, self._journal = job.follow or Follow(), journal
        self._publisher = Publisher(paths.join(output, "model"), self.settings.keep)
        self._pieces = Pieces(job, scratch / "pieces")
        self._file_trainer: FileTrainer | None = None  # until the run has begun
        self._early: set[str] = set()  # files that could not start the model, but may follow
        self._mismatch: MismatchError | None = None
        self._newest: dict[Piece, Scored] = {}  # scored before learning, to decide on a version
        self._too_few: dict[str, tuple[Piece, Scored]] = {}
        self._doubt_polls = 0

        if state := begin.from_checkpoint(trainer):
            journal.saved(state)
        state = state or begin.from_run(trainer)
        if not state and job.data.eval:
            list_files(job.data.eval)  # a wrong name is told now, and not with each version
        self.progress = (state and state.following) or Progress(unconfirmed=True, fit_files=0)
        self._seen = SeenFiles(state.seen_files if state else b"")
        self._intake = Intake(job, self._seen, self.progress, self._pieces, journal)
        if state:
            self._begin(state)

    @property
    def state(self) -> State:
        return self.trainer.state

    def poll(self) -> bool:
        """Deals with the rows that have arrived. Returns whether to go on at once with more.

        When a store fails, the next poll takes up the work where this one left it.
        """
        try:
            return self._poll()
        except (OSError, *STORE_ERRORS) as error:
            self._journal.trouble(error)
            with suppress(OSError):
                self.save()
            return False
        finally:
            self._pieces.clear()
            self._journal.flush()

    def save(self) -> None:
        if self._file_trainer:
            self._file_trainer.save()

    def check_stop(self) -> None:
        if self.preemption.requested:
            raise Preempted

    def _poll(self) -> bool:
        self._learn()
        self._intake.poll()
        waiting = self._intake.waiting
        before, urls = len(waiting), list(islice(waiting, FILES_A_POLL))
        if self._file_trainer is None and not self.progress.usual:
            with suppress(OSError, UnusableError):  # `_admit` reports each file's fault
                self._expect_median_click_rate()
        older = len(urls) - math.ceil(len(urls) * COMPARED_SHARE)
        for index, url in enumerate(urls):
            self.check_stop()
            self._admit(url, vouches=index >= older)
            if index < older:
                self._learn()
        if self._file_trainer is None and self._mismatch:
            raise self._mismatch  # no file has suited the job yet, so the job is likely wrong
        self._doubt_polls += 1
        if self._doubt_polls > QUIET_POLLS:
            self._carry_out(guard.end_doubt(self.progress))
        self._learn()
        self._publish_first()
        goes_on = before > len(urls) and len(waiting) < before
        # Many renamed files teach nothing, so one checkpoint after the last of them is enough.
        if not (goes_on and self._file_trainer and self._file_trainer.is_saved):
            self.save()
        return goes_on

    def _begin(self, state: State) -> None:
        state.following, self.job = self.progress, state.job
        self._file_trainer = FileTrainer(
            self.trainer.begin(lambda: state), self._journal, self._seen
        )

    def _expect_median_click_rate(self) -> None:
        """With a backlog, a new model expects the median click rate of its first deliveries."""
        files = list(filter(None, map(watcher.arrival, islice(self._intake.waiting, FILES_A_POLL))))
        firsts: dict[int, File] = {}
        for number, file in zip(
            deliveries.numbers(list(map(self._intake.origin, files))), files, strict=True
        ):
            firsts.setdefault(number, File(file.url, file.size))
        if len(firsts) >= FIRST_DELIVERIES:
            readings = [
                reading_of(examine(self.job, first, self._columns(), self._score), None)
                for first in list(firsts.values())[:FIRST_DELIVERIES]
            ]
            median = sorted(readings, key=lambda reading: reading.click_rate)[FIRST_DELIVERIES // 2]
            self.progress.usual = [median] if 0 < median.click_rate < 1 else []

    def _admit(self, url: str, vouches: bool) -> None:
        """Scores what is new in a file, and queues it for learning if it is sound."""
        waiting = self._intake.waiting
        try:
            found = self._intake.look(url)
            if found and (rows := self._examine(found)):
                piece = found.piece._replace(rows=len(rows.labels))
                if self._judge(found._replace(piece=piece), rows) and vouches:
                    self._vouch(piece, rows)
        except GoneError:
            pass  # the watcher tells if it is back
        except (OSError, *STORE_ERRORS) as error:
            self._journal.trouble(error)
            waiting[url] = waiting.pop(url)
            return
        del waiting[url]

    def _vouch(self, piece: Piece, rows: Scored) -> None:
        """Keeps scores from before learning, to decide on a version. A growing file's add up."""
        earlier, scored = self._too_few.pop(piece.url, (None, rows))
        if earlier and earlier.digest == piece.follows:
            piece, rows = piece._replace(start=earlier.start), Scored.joined([scored, rows])
        if piece.start and len(rows.labels) < VOUCHING_ROWS:
            self._too_few[piece.url] = piece, rows
        else:
            self._newest[piece] = rows

    def _examine(self, found: Found) -> Scored | None:
        """The rows' scores, if they can be learnt from. The first such rows start a new model."""
        piece, columns = found.piece, self._columns(found.piece.start)
        try:
            if self._file_trainer is None:  # a first state settles the log's notation
                self.job = self.trainer.job
                with suppress(InputError, tf.errors.OpError):  # `examine` tells whose fault it is
                    self.job = self._first_state(piece).job
            rows = self._pieces.use(piece, lambda f: examine(self.job, f, columns, self._score))
            if self._file_trainer is None:
                self._start_on(piece, rows)
            return rows
        except InputError as error:
            reason = self._pieces.explain(piece, str(error))
            if isinstance(error, MismatchError) and found.is_final:
                self._mismatch = MismatchError(reason)
            if isinstance(error, EmptyError) and piece.start and found.is_final:
                self._intake.take(found)  # blank lines, or the end of a row that was learnt
                self._intake.learnt(piece)
            elif isinstance(error, UnusableError):
                self._intake.refuse(found, reason)
            else:  # with more rows, the model may start on them all
                self._intake.refuse(found._replace(is_final=not found.can_grow), reason)
            return None

    def _start_on(self, piece: Piece, rows: Scored) -> None:
        if reason := guard.collapse(reading_of(rows, None), self.progress.usual):
            raise UnusableError(reason)
        self._early |= set() if rows.labels.all() else {piece.url}
        if rows.metrics(self.job).auc is None:
            raise InputError("a new model cannot start on rows that are all of one class")
        self._begin(self._first_state(piece))
        for url in sorted(self._early - {piece.url}):
            self._intake.look_again(url)

    def _first_state(self, piece: Piece) -> State:
        return self._pieces.use(piece, lambda f: begin.from_file(self.trainer, f.url))

    def _columns(self, start: int = 0) -> list[str]:
        """Those that a file must have. A few rows from its middle may well lack a feature."""
        data = self.job.data
        features = self.state.setup.columns.complete if self._file_trainer else self.job.features
        return [
            *filter(None, (data.label, data.request, data.weight)),
            *(() if start else features),
        ]

    def _score(self, file: File) -> Scored:
        """Reads what training will, so it meets any damage first."""

        def scorer(features: Batch, splits: tf.Tensor) -> tf.Tensor:
            self.check_stop()
            return self.trainer.scorer(features, splits)

        with self.step.averaged():
            return score(self.job, scorer, batches(self.job, file))

    def _judge(self, found: Found, rows: Scored) -> bool:
        """Whether the rows are sound."""
        piece, metrics = found.piece, rows.metrics(self.job)
        reading = reading_of(rows, metrics.auc if self.step.optimizer.steps > 0 else None)
        case = Case(piece, reading, self._intake.origin(found.file))
        verdict = guard.judge(
            self.progress,
            case,
            self.settings.patience,
            self._publisher.served_name,
            lambda version: self._publisher.auc_of(version, self._pieces.file(piece)),
        )
        self._journal.scored(piece, metrics, self.state)
        self._intake.take(found)
        self._carry_out(verdict)
        self._doubt_polls = 0
        return case in verdict.sound

    def _carry_out(self, verdict: guard.Verdict) -> None:
        if verdict.reason and not verdict.collapsed:
            log.info(f"{verdict.reason}. Set-aside files like this one are learnt too.")
        for case in verdict.collapsed:
            self._intake.set_aside(case.piece, verdict.reason)
        for case in verdict.cleared:
            self._intake.clear(case.piece)
        self.progress.admitted += [case.piece for case in (*verdict.cleared, *verdict.sound)]

    def _learn(self) -> None:
        """Learns from the admitted rows, after they have decided on a new version."""
        self._publish_if_no_worse()
        progress = self.progress
        while self._file_trainer and progress.admitted:
            piece, state = progress.admitted[0], self.state
            seed, shard = piece.resume or (progress.learnt, UNSTARTED)
            current = state.current_pass = state.current_pass or Pass(shards=[shard])
            try:
                if not current.has_begun and begin.wants_fit(progress, piece.rows):
                    with suppress(InputError):  # a file that could not start a model is no guide
                        self._pieces.use(piece, lambda f: begin.refit(self.trainer, f.url))
                self._file_trainer.learn(self._pieces.file(piece), seed)
            except GoneError:
                self._intake.lost(piece._replace(resume=(seed, current.shards[0])))
            else:
                self._intake.learnt(piece)
                progress.learnt, progress.last_file = progress.learnt + (not piece.start), piece
            state.current_pass = None
            del progress.admitted[0]
            self._pieces.clear()

    def _publish_if_no_worse(self) -> None:
        """Publishes the weights if they are no worse on the newest rows, which none has seen."""
        while self._newest and self._has_news() and self._publisher.servable():
            try:
                if own := self._winning_metrics():
                    self._publish(next(iter(self._newest)), "recent", own)
                break
            except GoneError:
                self._newest = {p: s for p, s in self._newest.items() if self._pieces.is_there(p)}
        self._newest = {}

    def _winning_metrics(self) -> Metrics | None:
        own = Scored.joined(list(self._newest.values())).metrics(self.job)
        if own.auc is None:
            return None
        files = [self._pieces.file(piece) for piece in self._newest]
        try:
            candidates = self._publisher.measure_candidates(files, self.check_stop)
        except (InputError, tf.errors.OpError) as error:
            if not all(map(self._pieces.is_there, self._newest)):
                raise GoneError from error
            if isinstance(error, STORE_ERRORS):
                raise
            log.info(
                f"The version being served could not score the new rows: {plain_message(error)}"
            )
            return None
        for name, theirs in candidates.items():
            if not is_no_worse(own, theirs):
                kept, new = theirs.summary("its"), own.summary("the new weights'")
                log.info(f"Version {name} stays: {kept}; {new}")
                return None
        return own

    def _has_news(self) -> bool:
        return self.state.steps != self.progress.published_steps

    def _publish_first(self) -> None:
        """If no version can be served, the weights are published without a comparison."""
        piece = self.progress.last_file
        if piece and self._has_news() and not self._publisher.servable():
            with suppress(GoneError):  # the next file will do
                self._publish(
                    piece, "train", self._pieces.use(piece, self._score).metrics(self.job)
                )

    def _publish(self, sound: Piece, rows_name: str, metrics: Metrics) -> None:
        assert self._file_trainer
        # Or after a crash, this version would be compared on rows that it has already learnt.
        if not self._file_trainer.is_saved:
            self.save()
        with self.step.averaged():
            if on_eval := self._on_eval():
                rows_name, metrics = "eval", on_eval
            version = self._publisher.publish(
                self.step.model, self.state, lambda check: self._pieces.use(sound, check)
            )
        self.progress.published_steps, self._too_few = self.state.steps, {}
        self._journal.published(version, rows_name, metrics)
        self._publisher.prune([former.version for former in self.progress.former])

    def _on_eval(self) -> Metrics | None:
        """Eval metrics are only reported, so a version is published even if they fail."""
        files, evaluator = self.job.data.eval, Evaluator(self.job, self.trainer.scorer)
        try:
            return evaluator.measure(files, like_training=False) if files else None
        except (OSError, InputError, tf.errors.OpError) as error:
            self._journal.trouble(error)
            return None
