"""What a checkpoint holds about a run that follows its log."""

from typing import NamedTuple

from pydantic import BaseModel

from light.logs.shards import Shard


class Arrival(NamedTuple):
    """A file, as it was found."""

    url: str
    size: int
    mtime_ns: int | None

    @property
    def edition(self) -> str:
        """Changes when the file is replaced, written to or touched."""
        return f"{self.url}\n{self.size}\n{self.mtime_ns}"


class Piece(NamedTuple):
    """The rows that were new in a file at one look. Format 1 stored only the first three fields."""

    url: str
    size: int
    """The rows lie within so many of the file's stored bytes."""
    mtime_ns: int | None
    digest: str = ""
    """Of those bytes, in hex."""
    start: int = 0
    end: int | None = None
    """Offsets in the unpacked content. With no `end`, the bytes are read as they are stored."""
    follows: str = ""
    """The digest of the file's piece before this one."""
    rows: int = 0
    moved_to: str = ""
    resume: tuple[int, Shard] | None = None
    """The seed and how far it had been read, if the file went missing while it was learnt."""

    @property
    def source(self) -> str:
        return self.moved_to or self.url


class Reading(NamedTuple):
    """How rows scored before they were learnt from."""

    rows: float
    """The effective number: so many rows of equal weight would tell as much."""
    click_rate: float
    auc: float | None


class Origin(NamedTuple):
    """What tells the deliveries of files apart."""

    label: str
    seconds: float


class Case(NamedTuple):
    """A piece, with all that it is judged by."""

    piece: Piece
    reading: Reading
    origin: Origin


class Former(NamedTuple):
    """What was usual before a change, and the version that was then being served."""

    usual: list[Reading]
    version: str | None


class Progress(BaseModel):
    learnt: int = 0
    set_aside: int = 0
    last_file: Piece | None = None
    """The last one learnt from."""
    admitted: list[Piece] = []
    """Scored and found sound, but not yet learnt to the end. The first may be under way."""
    missing: list[Piece] = []
    """Admitted, but then gone. They may turn up under another name."""
    usual: list[Reading] = []
    """Of the last files admitted."""
    unconfirmed: bool = False
    """Whether `usual` rests on a new model's first file alone."""
    former: list[Former] = []
    doubtful: list[Case] = []
    """Too small to judge alone. They wait for more of their delivery."""
    suspects: list[Case] = []
    """Those set aside for a collapsed score since the last sound one."""
    fit_files: int | None = None
    """For a new model, how many files were large enough to fit the scaling of numbers to."""
    fits: list[list[float]] = []
    """The scalers' weights, as fitted to each of the last such files."""
    published_steps: int = 0
    """The step whose weights were last published."""
