"""The last look at a model before it is exported: is it calibrated, and not too good to be true?"""

import logging
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NoReturn

import numpy as np

from light.errors import InputError
from light.logs.metrics import Metrics
from light.logs.scoring import Batch, Evaluator, Scored
from light.train import causes
from light.train.loop import Loop
from light.train.second_model import SecondModel

log = logging.getLogger(__name__)

ODDS_FACTOR = 1.7
"""A mean score is far from the click rate if their odds differ by more. Sound runs stay within
about 1.3, and those that end on a long stretch of one class are off by 2 to 100."""
SURE = 4.0
"""In standard errors: chance goes that far once in 15,000 times."""
HONEST_AUC = 0.99
"""Sound tasks stay below this on unseen rows. The easiest public one, Frappe, reaches 0.987."""
PERFECT_AUC = 0.995
ENOUGH = 400
"""So many rows of the rarer class tell those two AUCs apart, and fix a click rate to 5%."""
FEWEST = 20
"""Fewer rows of the rarer class may all rank rightly by luck."""
LARGER_SAMPLE = 20
"""At most so many times the usual sample are scored, when that has too few clicks to tell."""


def check_model(loop: Loop, on_eval: Metrics | None) -> None:
    """Raises an InputError that names the likely cause. Every worker calls it, after `run`."""
    expected = loop.job.train.expect or []
    rows, share = loop.sample, loop.sample_share
    own = loop.evaluator.metrics(rows, like_training=True)
    calibration = Calibration.of(rows, loop.job.data.negative_rate)
    doubtful = calibration.is_far or not _is_honest(own)
    if doubtful and _rarer(own) < ENOUGH and share < 1:
        share = min(share * min(ENOUGH / max(_rarer(own), 1), LARGER_SAMPLE), 1.0)
        rows = loop.evaluator.score(loop.evaluator.batches(loop.files.train, True, share))
        own = loop.evaluator.metrics(rows, like_training=True)
        calibration = Calibration.of(rows, loop.job.data.negative_rate)

    if "perfect" not in expected:  # first, since a leak can spoil calibration too
        for unseen in _unseen_rows(loop, on_eval, own, share):
            if is_perfect(unseen.metrics):
                _refuse(
                    loop,
                    "perfect",
                    f"{unseen.subject} has an AUC of {unseen.metrics.auc:.4f} on "
                    f"{unseen.metrics.rows:,} {unseen.name}, which is too good to be true.",
                    causes.of_perfection(unseen.evaluator, unseen.batches),
                )
    if "uncalibrated" not in expected and calibration.is_far and calibration.errors > SURE:
        _refuse(
            loop,
            "uncalibrated",
            f"Its mean score on {len(rows.labels):,} of its own training rows is "
            f"{calibration.mean_score:.3g}, but their click rate is {calibration.click_rate:.3g}.",
            causes.of_miscalibration(loop.state, rows.labels),
        )


class Calibration(NamedTuple):
    """In the log as training saw it: with its weights, and without the non-clicks it dropped."""

    mean_score: float
    click_rate: float
    errors: float
    """How many standard errors lie between the two."""

    @classmethod
    def of(cls, rows: Scored, negative_rate: float) -> "Calibration":
        weights, scores = rows.weights.astype(np.float64), rows.scores.astype(np.float64)
        if not weights.sum() > 0:
            return cls(0.5, 0.5, 0.0)
        scores = scores / (scores + (1 - scores) * negative_rate)
        mean, rate = (float(np.average(x, weights=weights)) for x in (scores, rows.labels))
        # Chance lies in the number of rows of the rarer class, each of which has its usual weight.
        rarer = (rows.labels > 0) == (rate < 0.5)
        own = weights[rarer]
        unit = own @ own / own.sum() if own.any() else weights.max()
        found, due = own.sum() / unit, (mean if rate < 0.5 else 1 - mean) * weights.sum() / unit
        # The square root of a Poisson count has a standard error of a half, at any size.
        return cls(mean, rate, 2 * abs(math.sqrt(found + 3 / 8) - math.sqrt(due + 3 / 8)))

    @property
    def is_far(self) -> bool:
        odds = self.mean_score * (1 - self.click_rate), self.click_rate * (1 - self.mean_score)
        return max(odds) > ODDS_FACTOR * min(odds)


def is_perfect(metrics: Metrics) -> bool:
    """The fewer the rows of the rarer class, the nearer to 1 the AUC must be."""
    rarer = _rarer(metrics)
    if metrics.auc is None or rarer < FEWEST:
        return False
    return 1 - metrics.auc <= (1 - PERFECT_AUC) * min(rarer / ENOUGH, 1)


class _Unseen(NamedTuple):
    """How a model did on rows that it was not trained on."""

    subject: str
    name: str
    metrics: Metrics
    evaluator: Evaluator
    batches: Iterable[Batch]


def _unseen_rows(
    loop: Loop, on_eval: Metrics | None, own: Metrics | None, share: float
) -> Iterator[_Unseen]:
    """The run's own measurements, and if they leave it open, those of a second model.

    `own` is of a `share` of the training rows.
    """
    state, files, evaluator = loop.state, loop.files, loop.evaluator
    on_valid, trained = state.epochs[state.best_epoch - 1].valid, set(files.train)
    measured = []
    if on_valid and not files.valid:
        batches = evaluator.batches(files.unseen, True, state.setup.held_back)
        measured.append(_Unseen("It", "held-back rows", on_valid, evaluator, batches))
    apart = ("valid", on_valid, files.valid), ("eval", on_eval, loop.eval_files)
    for name, metrics, own_files in apart:
        if metrics and own_files and trained.isdisjoint(own_files):
            batches = evaluator.batches(own_files, like_training=False)
            measured.append(_Unseen("It", f"{name} rows", metrics, evaluator, batches))
    yield from measured

    settled = any(_is_honest(m.metrics) or _rarer(m.metrics) >= ENOUGH for m in measured)
    rarer = _rarer(own) / share  # in the whole log
    if settled or own is None or (own.auc or 0) < PERFECT_AUC or rarer < 2 * FEWEST:
        return
    if loop.group.is_chief:
        log.info(
            f"The AUC on its own training rows is {own.auc:.4f}. Training a second model without "
            "some of them, to tell memorised rows from a column that gives the label away."
        )
    second = SecondModel(loop, rarer, ENOUGH)
    for loss, metrics in second.epochs():
        subject, name = "A second model", "rows that were kept from it"
        yield _Unseen(subject, name, metrics, second.loop.evaluator, second.held_back())
        if _is_honest(metrics) and loss < metrics.log_loss / 2:
            return  # it has begun to memorise


def _is_honest(metrics: Metrics | None) -> bool:
    return metrics is not None and metrics.auc is not None and metrics.auc < HONEST_AUC


def _rarer(metrics: Metrics | None) -> int:
    """The number of clicks or of non-clicks, whichever is lower."""
    return min(metrics.clicks, metrics.rows - metrics.clicks) if metrics and metrics.clicks else 0


def _refuse(loop: Loop, result: str, finding: str, cause: str) -> None:
    def fail() -> NoReturn:
        raise InputError(
            f"The model was not exported. {finding}\n{cause}\nIf this is expected, set "
            f"train.expect to [{result}] in the job, or add --expect {result}. The same command "
            "then exports from the checkpoint."
        )

    loop.group.broadcast(None, fail)
