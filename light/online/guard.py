"""Tells rows on which the score has collapsed from those that are merely a little worse."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from light.online import deliveries
from light.train.following import Case, Former, Progress, Reading

WINDOW = 8
"""The last so many readings tell what is usual."""
FULL_READING = 50
"""Small files share a reading until it has about so many clicks."""
AUC_DROP = 0.05
"""An AUC has collapsed if it lost half of its usual lead over 0.5, and at least this much."""
ODDS_FACTOR = 3.0
"""A click rate has collapsed if its odds changed by this factor. A day's hours differ by less."""
SURE = 3.5
"""In standard errors: a sound file is that far off by chance once in some thousands."""
LEAST_ERROR_CLICKS = 2
"""The least standard error, in clicks. Otherwise one rare click could condemn a small file."""
LIKELY = 1.5
"""In standard errors: enough to wait for more rows, or to set aside a collapsed delivery's part."""
FIRST_PATIENCE = 2
"""The patience while only the first file says what is usual, since that may be the faulty one."""
MOSTLY_CLICKS = 0.6
"""A higher click rate suggests flipped labels."""
FORMERS = 2
"""How many changes are remembered: a fault may turn into another before it is mended."""


class Verdict(NamedTuple):
    """If they are neither sound nor collapsed, the rows wait in `progress.doubtful`."""

    sound: Sequence[Case] = ()
    collapsed: Sequence[Case] = ()
    reason: str = ""
    """Why those must be set aside, or else why `usual` has changed."""
    cleared: Sequence[Case] = ()
    """Set aside earlier, and sound by what is usual now."""


def judge(
    progress: Progress,
    case: Case,
    patience: int,
    served: Callable[[], str | None] = lambda: None,
    auc_under: Callable[[str], float | None] = lambda version: None,
) -> Verdict:
    """Judges new rows, with any of their delivery that wait, and notes the result in `progress`.

    `served` names the version being served, and `auc_under` scores the rows with a version.
    """
    ids = deliveries.numbers([c.origin for c in (*progress.suspects, *progress.doubtful, case)])
    earlier: dict[int, list[Reading]] = {}
    for number, suspect in zip(ids, progress.suspects, strict=False):
        earlier.setdefault(number, []).append(suspect.reading)
    siblings = earlier.pop(ids[-1], [])
    together = not progress.doubtful or ids[-2] == ids[-1]
    cases = [*progress.doubtful, case] if together else [case]
    reading, usual = pooled([c.reading for c in cases]), progress.usual

    reason = collapse(reading, usual, LIKELY if siblings else SURE)
    verdict = Verdict(collapsed=cases, reason=reason)
    if reason and 0 < reading.click_rate < 1:
        if (index := _former_like(progress, reading, auc_under)) is not None:
            del progress.former[index:]
            verdict = _change(progress, cases, "The log is as it was before its change")
        elif progress.unconfirmed and _first_was_bad(reading, usual):
            verdict = _change(progress, cases, "The first file had faulty labels, it seems")
        elif _lasts(progress, reading, [pooled(r) for r in earlier.values()], patience):
            if not progress.unconfirmed:
                progress.former = [*progress.former, Former(usual, served())][-FORMERS:]
            verdict = _change(progress, cases, "The change has lasted, so it is taken as real")
    elif not reason:
        may_be_bad = siblings and not collapse(pooled(siblings), [reading])
        waits = may_be_bad or collapse(reading, usual, LIKELY)
        verdict = Verdict(sound=[] if waits else cases)

    unjudged = [] if together else progress.doubtful
    progress.doubtful = [] if verdict.sound or verdict.collapsed else cases
    progress.suspects += verdict.collapsed
    _admit(progress, [*unjudged, *verdict.sound])
    return verdict._replace(sound=[*unjudged, *verdict.sound])


def end_doubt(progress: Progress) -> Verdict:
    """No more has come, so the rows that waited count as sound."""
    cases, progress.doubtful = progress.doubtful, []
    _admit(progress, cases)
    return Verdict(sound=cases)


def pooled(readings: Sequence[Reading]) -> Reading:
    rows = sum(reading.rows for reading in readings)
    clicks = sum(reading.rows * reading.click_rate for reading in readings)
    known = [(r.auc, _precision(r)) for r in readings if r.auc is not None]
    precision = sum(weight for _, weight in known)
    auc = sum(value * weight for value, weight in known) / precision if precision else None
    return Reading(rows, clicks / rows, auc)


def _admit(progress: Progress, cases: Sequence[Case]) -> None:
    if not cases:
        return
    reading, usual = pooled([case.reading for case in cases]), progress.usual
    differs = progress.suspects and collapse(progress.suspects[-1].reading, [reading], LIKELY)
    if differs and not _signs(reading, usual):
        progress.suspects = []  # rows too few to tell do not show that all is well again
    if usual and _precision(usual[-1]) < 12 * FULL_READING:
        reading, usual = pooled([usual[-1], reading]), usual[:-1]
    progress.usual = [*usual, reading][-WINDOW:]
    progress.unconfirmed &= not usual


def _change(progress: Progress, cases: list[Case], reason: str) -> Verdict:
    """These rows are what is usual now, and the suspects are judged by that."""
    reading = pooled([case.reading for case in cases])
    cleared = [s for s in progress.suspects if not collapse(s.reading, [reading])]
    progress.usual, progress.suspects, progress.unconfirmed = [], [], False
    return Verdict(sound=cases, reason=reason, cleared=cleared)


def _lasts(progress: Progress, reading: Reading, earlier: list[Reading], patience: int) -> bool:
    """Whether a change is real. A delivery with only clicks, or none, is always set aside."""
    earlier = [other for other in earlier if 0 < other.click_rate < 1]
    enough = min(patience, FIRST_PATIENCE) if progress.unconfirmed else patience
    return len(earlier) >= enough and any(not _signs(reading, [other]) for other in earlier)


def _first_was_bad(reading: Reading, usual: Sequence[Reading]) -> bool:
    """Whether the first file was the faulty one: faults lose or flip clicks, and seldom add any."""
    first, is_inverted = pooled(usual), reading.auc is not None and reading.auc < 0.5
    if first.click_rate > MOSTLY_CLICKS:
        return is_inverted and reading.click_rate < 0.5
    return not is_inverted and first.click_rate * 2 < reading.click_rate < MOSTLY_CLICKS


def _former_like(
    progress: Progress, reading: Reading, auc_under: Callable[[str], float | None]
) -> int | None:
    """The index of the remembered change before which the log scored like this, if any.

    The weights have learnt the change, so the AUC is measured with the version from before it.
    """
    by_rate = reading._replace(auc=None)
    for index, (usual, version) in enumerate(progress.former):
        if not _signs(by_rate, usual):
            auc = auc_under(version) if version else None
            told_apart = auc is not None or _signs(by_rate, progress.usual)
            if told_apart and not _signs(reading._replace(auc=auc), usual):
                return index
    return None


def collapse(reading: Reading, usual: Sequence[Reading], errors: float = SURE) -> str:
    """The signs of a collapse that are larger than so many standard errors, in words."""
    return " and ".join(text for text, size in _signs(reading, usual) if size > errors)


def _signs(reading: Reading, usual: Sequence[Reading]) -> list[tuple[str, float]]:
    """Each sign of a collapse in words, with its size in standard errors."""
    if not usual:
        return []
    signs, (rows, rate, auc) = [], pooled(usual)
    rate, found = (rows * rate + 0.5) / (rows + 1), reading.click_rate
    odds = rate / (1 - rate)
    if not odds / ODDS_FACTOR * (1 - found) < found < odds * ODDS_FACTOR * (1 - found):
        both = (rate * rows + found * reading.rows) / (rows + reading.rows)
        error = math.sqrt(both * (1 - both) * (1 / rows + 1 / reading.rows))
        text = f"its click rate is {found:.2%} where {rate:.2%} is usual"
        error = max(error, LEAST_ERROR_CLICKS / reading.rows)
        signs.append((text, abs(found - rate) / error))

    if reading.auc is not None:
        precision = sum(_precision(earlier) for earlier in usual if earlier.auc is not None)
        auc = 0.5 if auc is None else auc
        if auc - reading.auc > max((auc - 0.5) / 2, AUC_DROP):
            error = math.sqrt(1 / _precision(reading) + (1 / precision if precision else 0))
            text = f"its AUC is {reading.auc:.3f} where {auc:.3f} was expected"
            signs.append((text, (auc - reading.auc) / error))
    return signs


def _precision(reading: Reading) -> float:
    """One over the variance of the AUC of random scores on such rows."""
    return 12 * reading.rows * reading.click_rate * (1 - reading.click_rate)
