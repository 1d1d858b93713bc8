"""Light's own feature specs, which take a column in whatever type it was stored."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral

from light.errors import InputError

REQUEST_SPLITS = "light/request_splits"
"""The key of a batch's int64 [requests + 1] row splits, present when `shared` is given."""

POSITION = "light/position"
"""The key of the reader's position after a batch, present with `positions=True`."""

FILE, ROW = "light/file", "light/row"
"""The keys of each row's file, as an index into `list_files`, and its number there from 0."""

KEYS = 2**63 - 1
"""An id's key is its bucket among so many."""

LONGEST_LIST = 1 << 24


def check_count(name: str, value: object, least: int, most: int = 2**63 - 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, but is {value!r}.")
    if not least <= int(value) <= most:
        bound = f"at least {least}" if int(value) < least else f"at most {most}"
        raise InputError(f"{name} must be {bound}, but is {value}.")


def _check_length(length: int | None) -> None:
    if length is not None:
        check_count("length", length, 1, LONGEST_LIST)


def _check_separator(separator: str | None) -> None:
    if separator is not None and not (separator and separator.isascii()):
        raise InputError(f"separator must be ASCII characters, but is {separator!r}.")


@dataclass(frozen=True)
class Hashed:
    """Ids as int64 buckets, equal to those of `to_hash_bucket_fast(as_string(id), buckets)`.

    The shape is [batch], or with `length` [batch, length]: a list's last `length` ids, then
    padding. `ragged` leaves the padding out, and without `length` keeps whole lists. Padding and
    missing ids are -1. With `buckets=None` it gives keys for a keyed table: buckets among 2^63 - 1.
    """

    buckets: int | None
    length: int | None = None
    ragged: bool = False
    _: KW_ONLY
    column: str | None = None
    """The column to read, if it is not called as the feature is."""
    separator: str | None = None
    """What stands between the entries of a list that is stored as text."""
    weighted: bool = False
    """Whether those entries are written `id:weight`. The weight is left out."""
    verbatim: bool = False
    """Whether ids in text are taken as written, as versions are: 14.0 is not 14."""
    padding: int | str | None = None
    """An id that counts as missing."""
    lenient: bool = False
    """Takes the column as float32 numbers, of which only the exact whole ones are ids."""

    def __post_init__(self) -> None:
        if self.buckets is not None:
            check_count("buckets", self.buckets, 1)
        _check_separator(self.separator)
        _check_length(self.length)


@dataclass(frozen=True)
class Number:
    """Any numbers or booleans as float32, shaped as in `Hashed`. Padding and missing are NaN."""

    length: int | None = None
    ragged: bool = False
    _: KW_ONLY
    column: str | None = None
    separator: str | None = None
    lenient: bool = False
    """Takes text that is no number as missing."""

    def __post_init__(self) -> None:
        _check_separator(self.separator)
        _check_length(self.length)


@dataclass(frozen=True)
class Label:
    """0 or 1 as float32 [batch], from numbers, booleans, or words such as "yes" and "no".

    With `non_click=-1` it takes -1 and 1 instead. All else is an error.
    """

    non_click: int = 0

    def __post_init__(self) -> None:
        check_count("non_click", self.non_click, -1, 0)
