"""Light's own feature specs, which take a column in whatever type it was stored."""

from dataclasses import dataclass
from numbers import Integral

from light.errors import InputError

REQUEST_SPLITS = "light/request_splits"
"""The key of a batch's int64 [requests + 1] row splits, present when `shared` is given."""

POSITION = "light/position"
"""The key of the reader's place after a batch, present with `positions=True`."""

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


@dataclass(frozen=True)
class Hashed:
    """Ids as int64 buckets, equal to those of `to_hash_bucket_fast(as_string(id), buckets)`.

    The shape is [batch], or with `length` [batch, length]: a list's last `length` ids, then
    padding. `ragged` leaves the padding out, and without `length` keeps whole lists. Padding and
    missing ids are -1.
    """

    buckets: int
    length: int | None = None
    ragged: bool = False

    def __post_init__(self) -> None:
        check_count("buckets", self.buckets, 1)
        _check_length(self.length)


@dataclass(frozen=True)
class Number:
    """Any numbers or booleans as float32, shaped as in `Hashed`. Padding and missing are NaN."""

    length: int | None = None
    ragged: bool = False

    def __post_init__(self) -> None:
        _check_length(self.length)


@dataclass(frozen=True)
class Label:
    """0 or 1 as float32 [batch], from integers, floats or booleans. All else is an error."""
