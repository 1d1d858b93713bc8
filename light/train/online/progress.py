"""What a checkpoint holds about a run that follows its log."""

from typing import NamedTuple

from pydantic import BaseModel


class Arrival(NamedTuple):
    """A finished file, as it was found."""

    url: str
    size: int
    mtime_ns: int | None

    @property
    def edition(self) -> str:
        """Changes when the file is replaced, written to or touched."""
        return f"{self.url}\n{self.size}\n{self.mtime_ns}"


class Reading(NamedTuple):
    """How a file scored before it was learnt from."""

    rows: float
    """So many rows of equal weight would tell as much."""
    click_rate: float
    auc: float | None


class Progress(BaseModel):
    learnt: int = 0
    set_aside: int = 0
    last_file: Arrival | None = None
    """The last one learnt from."""
    admitted: list[Arrival] = []
    """Scored and found sound, but not yet learnt to the end. The first may be under way."""
    usual: list[Reading] = []
    """Of the last files admitted."""
    collapses: dict[str, Reading] = {}
    """The deliveries whose score collapsed, since the last one that scored as usual."""
    published_steps: int = 0
    """The step whose weights were last published."""
