"""Tells a file on which the score has collapsed from one that is merely a little worse."""

import math
from collections.abc import Sequence

from light.train.online.progress import Progress, Reading

WINDOW = 8
"""The last so many files tell what is usual."""
AUC_DROP = 0.05
"""The least that counts, where half the usual lead over chance is less."""
ODDS_FACTOR = 3.0
SURE = 3.5
"""In standard errors: a sound file is that far off by chance once in some thousands."""


def judge(progress: Progress, reading: Reading, delivery: str, patience: int) -> str | None:
    """Returns why the file must be set aside, or None to admit it, and notes either in `progress`.

    Once `patience` deliveries in a row have been set aside, a collapse like one of theirs is the
    new normal. Rows of one class never are: they mean that the labels are lost.
    """
    signs = _signs(reading, progress.usual) if progress.usual else []
    if sure := [text for text, errors in signs if errors > SURE]:
        earlier = [other for name, other in progress.collapses.items() if name != delivery]
        lasts = len(earlier) >= patience and any(not _signs(reading, [e]) for e in earlier)
        if not lasts or reading.click_rate in (0, 1):
            if 0 < reading.click_rate < 1:
                progress.collapses[delivery] = reading
            return " and ".join(sure)
        progress.usual, progress.collapses = [], {}
    elif not signs:  # a file too small to tell does not show that all is well again
        progress.collapses = {}
    progress.usual = [*progress.usual, reading][-WINDOW:]
    return None


def _signs(reading: Reading, usual: Sequence[Reading]) -> list[tuple[str, float]]:
    """Each sign of a collapse in words, with its size in standard errors."""
    signs = []
    rows = sum(earlier.rows for earlier in usual)
    clicks = sum(earlier.rows * earlier.click_rate for earlier in usual)
    rate, found = (clicks + 0.5) / (rows + 1), reading.click_rate
    odds = rate / (1 - rate)
    if not odds / ODDS_FACTOR * (1 - found) < found < odds * ODDS_FACTOR * (1 - found):
        pooled = (rate * rows + found * reading.rows) / (rows + reading.rows)
        error = math.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / reading.rows))
        text = f"its click rate is {found:.2%} where {rate:.2%} is usual"
        signs.append((text, abs(found - rate) / error))

    if reading.auc is not None:
        known = [(earlier.auc, _precision(earlier)) for earlier in usual if earlier.auc is not None]
        precision = sum(weight for _, weight in known)
        auc = sum(value * weight for value, weight in known) / precision if known else 0.5
        if auc - reading.auc > max((auc - 0.5) / 2, AUC_DROP):
            error = math.sqrt(1 / _precision(reading) + (1 / precision if known else 0))
            text = f"its AUC is {reading.auc:.3f} where {auc:.3f} was expected"
            signs.append((text, (auc - reading.auc) / error))
    return signs


def _precision(reading: Reading) -> float:
    """One over the variance of the AUC of random scores on such rows."""
    return 12 * reading.rows * reading.click_rate * (1 - reading.click_rate)
