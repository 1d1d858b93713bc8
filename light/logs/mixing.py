"""Decides how widely to shuffle a log whose click rate changes along it."""

import math

import numpy as np
from pydantic import BaseModel

from light.job import Train

WINDOW_BYTES = 512 << 20
"""Of undecoded rows in one window. A reader holds two."""
_ROW_OVERHEAD = 100  # bytes with which the reader keeps track of a row
_STRETCH = 25_000  # rows that one stream gives to a window of the default size
_CHANCE = 6.0  # standard errors
# Mixing reads the log several times an epoch. Each pair is a factor by which the odds of a click
# are off in some stretch, and the most readings that it is worth. The hours of a day differ by up
# to the first factor. Beyond the second, an unmixed model ends up wrong.
_MOST_PASSES = ((1.5, 4), (3.0, 64))


class Mixing(BaseModel):
    """The reader's options for a shuffle in which each window is drawn from the whole log."""

    rows: int
    window: int
    """Rows that one worker shuffles at a time."""

    def options(self, share: float) -> dict[str, int]:
        """For a reader of this share of the rows."""
        passes = min(math.ceil(self.rows * share / self.window), _MOST_PASSES[-1][1])
        # With room to spare, since rows that spill over would all come from the log's end.
        return {"passes": passes, "shuffle_buffer": min(2 * self.window, 2**31)}


def plan_mixing(stretches: np.ndarray, rows: int, row_bytes: float, train: Train) -> Mixing | None:
    """None for a log that the usual shuffle mixes well enough."""
    if not train.shuffle_buffer:
        return None
    window = train.shuffle_buffer
    if window >= Train().shuffle_buffer:  # a smaller one was chosen to save memory
        window = max(window, int(WINDOW_BYTES / (row_bytes + _ROW_OVERHEAD)))
    unevenness = _unevenness(stretches)
    is_severe = unevenness >= _MOST_PASSES[-1][0]
    if is_severe or any(
        unevenness >= odds and rows <= most * window for odds, most in _MOST_PASSES
    ):
        return Mixing(rows=rows, window=window)
    return None


def _unevenness(stretches: np.ndarray) -> float:
    """The greatest factor by which the odds of a click in a stretch are off, beyond chance."""
    total, rate = stretches[:, 0].sum(), stretches[:, 1].sum() / stretches[:, 0].sum()
    worst, size = 1.0, min(_STRETCH, total / 8)
    while size < total:  # rare clicks show only in long stretches
        bins = (np.cumsum(stretches[:, 0]) - stretches[:, 0]) // size
        rows, clicks = (np.bincount(bins.astype(int), counts) for counts in stretches.T)
        beyond = (
            np.abs(clicks - rate * rows) > _CHANCE * np.sqrt(rows * rate * (1 - rate)) + _CHANCE
        )
        odds = (clicks + 0.5) / (rows - clicks + 0.5) * (1 - rate) / rate
        worst = max(worst, np.exp(np.abs(np.log(odds[beyond])).max(initial=0)))
        size *= 4
    return worst
