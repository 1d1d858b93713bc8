"""What the name and the sampled values of one column say about it."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from light.data.formats import arrow_types, cells, text_types
from light.data.formats.cells import is_text
from light.data.formats.text import all_match

ID_WORDS = "id ids uid key code hash type cat cate category class genre brand zip sku segment tag"
NUMBER_WORDS = (
    "count counts cnt num total sum mean avg price cost bid amount age year score rate ratio ctr "
    "length len size seconds secs minutes days hours duration distance views clicks rating"
)
THING_WORDS = "user customer item ad movie product advertiser campaign shop query"
CLOCK_WORDS = "timestamp timestamps datetime unixtime"
TIME_WORDS = f"{CLOCK_WORDS} ts time times date day hour dt ds at epoch"
FEW_VALUES = 64
EPOCH_SECONDS = (631_152_000, 2_208_988_800)  # 1990 to 2040
SERIAL_DAYS = (32_874, 51_136)  # the same, as spreadsheets count
LONGEST_LOG = 5 * 365 * 86_400  # seconds
EXACT_FLOAT32, EXACT_FLOAT64 = 2**24, 2**53
# 0.5, 1,234.5, (2.25), 12 %, $3
WRITTEN_AMOUNT = r"^[-+(−]?([$€£¥] ?-?\d[\d,.]*|\d[\d, \x{a0}]*[.,]\d+[-)]?|\d[\d,.]* ?[%€])$"
PACKED_DATES = {8: ("%Y%m%d", "%y%m%d%H"), 10: ("%Y%m%d%H",), 14: ("%Y%m%d%H%M%S",)}


def words(name: str) -> list[str]:
    """Splits `userId`, `user_id` and `User ID` alike, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


@dataclass
class Column:
    """One column of the sample."""

    name: str
    cells: pa.Array

    @property
    def is_list(self) -> bool:
        return arrow_types.is_list(self.cells.type)

    @property
    def is_nested(self) -> bool:
        return pa.types.is_nested(self.values.type)

    def named(self, vocabulary: str) -> bool:
        """Whether a word of the column's name is one of these."""
        return not set(words(self.name)).isdisjoint(vocabulary.split())

    def ends_in(self, vocabulary: str) -> bool:
        """Whether the last word of the column's name is one of these."""
        return not set(words(self.name)[-1:]).isdisjoint(vocabulary.split())

    @property
    def share_filled(self) -> float:
        """Of the rows, those with a value or a list."""
        missing = (self.cells if self.is_list else self.values).null_count
        return 1 - missing / max(len(self.cells), 1)

    @cached_property
    def lengths(self) -> np.ndarray:
        return pc.list_value_length(self.cells).fill_null(0).to_numpy()

    @cached_property
    def values(self) -> pa.Array:
        """The cells, or the entries of all lists, with null for every spelling of missing.

        Text that spells numbers is those numbers.
        """
        values = arrow_types.plain(self.cells.flatten() if self.is_list else self.cells)
        if pa.types.is_nested(values.type):
            return values
        if pa.types.is_decimal(values.type):
            values = arrow_types.conform(values, arrow_types.Wanted(self.name, "ID"), "")
        if is_text(values.type):
            values = self._spelt(pc.if_else(pc.equal(pc.binary_length(values), 0), None, values))
        if pa.types.is_floating(values.type):
            values = values.cast(pa.float64())
            return pc.if_else(pc.is_nan(values), None, values)
        if pa.types.is_int64(values.type):
            return pc.if_else(pc.equal(values, np.iinfo(np.int64).min), None, values)
        return values

    def _spelt(self, values: pa.Array) -> pa.Array:
        text = cells.as_text(values)
        if text is not None and not self.holds_versions:
            numbers, bad = cells.to_numbers(text)
            there = pc.if_else(np.isnan(numbers), None, text)
            if not bad.any() and there.null_count < len(there):
                spelt = text_types.typed(self.name, there)
                if not is_text(spelt.type):
                    return spelt
        return values.cast(pa.large_binary())

    @cached_property
    def holds_versions(self) -> bool:
        text = cells.as_text(self.cells.flatten() if self.is_list else self.cells)
        return text is not None and text_types.are_versions(self.name, text)

    def comparable(self, other: "Column") -> tuple[pa.Array, pa.Array]:
        """The `distinct` values of both, in one type."""
        ours, theirs = self.distinct, other.distinct
        if ours.type == theirs.type:
            return ours, theirs
        if self.numbers is not None and other.numbers is not None:
            return pa.array(self.numbers), pa.array(other.numbers)
        return _as_bytes(ours), _as_bytes(theirs)

    def overlap(self, other: "Column") -> float:
        """The share of the values of each that the other has too, whichever is less."""
        ours, theirs = self.comparable(other)
        return min(
            np.average(pc.is_in(a, b).to_numpy(zero_copy_only=False), weights=column.counts)
            for a, b, column in ((ours, theirs, self), (theirs, ours, other))
        )

    @cached_property
    def _tally(self) -> pa.StructArray:
        tally = self.values.drop_null().value_counts()
        return tally.take(pc.sort_indices(tally.field("values")))

    @property
    def distinct(self) -> pa.Array:
        """The values that occur, sorted."""
        return self._tally.field("values")

    @property
    def counts(self) -> np.ndarray:
        """How often each of `distinct` occurs."""
        return self._tally.field("counts").to_numpy()

    @cached_property
    def codes(self) -> np.ndarray:
        """Each of `values` as its place in `distinct`, or -1 where it is missing."""
        return pc.index_in(self.values, self.distinct).fill_null(-1).to_numpy()

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """`distinct` as floats, or None for strings."""
        if is_text(self.values.type):
            return None
        return self.distinct.to_numpy(zero_copy_only=False).astype(np.float64)

    @property
    def has_fractions(self) -> bool:
        return self.numbers is not None and bool((self.numbers != np.floor(self.numbers)).any())

    @cached_property
    def is_time(self) -> bool:
        """Whether it holds absolute times, which never recur when the model is served."""
        kind = self.values.type
        if pa.types.is_temporal(kind):
            return pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        if self.numbers is None:
            text = cells.as_text(self.distinct)
            return text is not None and all_match(text, text_types.WRITTEN_TIME)
        numbers = self.numbers[self.numbers > 0] if self.numbers[0] >= -1 else self.numbers
        if not len(numbers):  # 0 and -1 mean "never"
            return False
        if self.ends_in(CLOCK_WORDS) and len(numbers) > FEW_VALUES:
            return True
        low, high = EPOCH_SECONDS
        units = [u for u in (1, 1e3, 1e6, 1e9) if low * u <= numbers[0] and numbers[-1] < high * u]
        if self.named(TIME_WORDS) and not self._is_named_id:
            serial = SERIAL_DAYS[0] <= numbers[0] and numbers[-1] < SERIAL_DAYS[1]
            return bool(units) or serial or _are_packed_dates(numbers)
        if not units or self._is_named_id or self.named(f"{ID_WORDS} {THING_WORDS}"):
            return False
        # Ids of ten digits come back again and again, or lie further apart than a log's times.
        changes = (np.diff(self.codes) != 0).sum()
        is_new = len(numbers) > max(changes / 2, FEW_VALUES)
        return bool((is_new or self.is_list) and np.ptp(numbers) < LONGEST_LOG * units[0])

    @property
    def _is_named_id(self) -> bool:
        return self.name.lower().endswith(("id", "ids")) and not self.ends_in(NUMBER_WORDS)

    @cached_property
    def is_number(self) -> bool:
        """Whether its values are more likely amounts than ids. See also `may_be_both`."""
        numbers = self.numbers
        if numbers is None:
            return False
        if (
            pa.types.is_boolean(self.values.type)
            or self.has_fractions
            or self.ends_in(NUMBER_WORDS)
        ):
            return True
        if self._is_named_id or self.named(ID_WORDS) or self.ends_in(THING_WORDS):
            return False
        if self.named(NUMBER_WORDS):
            return True
        # pandas turns ids with gaps into floats; other floats may yet hold a fraction.
        is_float, is_many = pa.types.is_floating(self.values.type), len(numbers) > FEW_VALUES
        if is_float and not (self.values.null_count and is_many):
            return True
        return not self.is_list and is_many and self._spreads_like_amounts()

    @cached_property
    def may_be_both(self) -> bool:
        """Whether it holds whole numbers, which could be ids or amounts."""
        if self.is_list or self.ends_in("id") or len(self.distinct) <= 2:
            return False
        if self.numbers is not None:
            return not self.has_fractions and np.abs(self.numbers).max() < EXACT_FLOAT64
        text = cells.as_text(self.distinct)  # numbers beside a word or two, such as "guest"
        whole = (
            0
            if text is None
            else pc.match_substring_regex(text, r"^(0|-?[1-9]\d{0,14})$").true_count
        )
        return whole > max(FEW_VALUES, len(self.distinct) - 3)

    @property
    def is_rounded(self) -> bool:
        """Whether it holds ids that have passed through a float, and so lost their last digits."""
        if not pa.types.is_floating(self.values.type) or self.has_fractions:
            return False
        sizes = np.abs(self.numbers)  # type: ignore[arg-type]
        is_huge = np.median(sizes) >= EXACT_FLOAT64 and not self.named(NUMBER_WORDS)
        return bool(is_huge or (not self.is_number and sizes.max() >= EXACT_FLOAT64))

    @cached_property
    def stray_text(self) -> str | None:
        """If it holds amounts that were stored as text, a value that shows why."""
        if self.is_list or self.numbers is not None or self.named(f"{ID_WORDS} version ver os"):
            return None
        texts = pa.array([value.decode(errors="replace") for value in self.distinct.to_pylist()])
        amounts = pc.match_substring_regex(texts, WRITTEN_AMOUNT)
        if 2 * pc.sum(amounts).as_py() < len(texts):
            return None
        odd = texts.filter(pc.invert(pc.match_substring_regex(texts, r"^-?\d+(\.\d+)?$")))
        return odd[0].as_py() if len(odd) else None

    def _spreads_like_amounts(self) -> bool:
        """Ids fill their range evenly, and the count of one says nothing of the next one's."""
        numbers = self.numbers
        assert numbers is not None
        if np.abs(numbers).max() >= EXACT_FLOAT32:
            return False
        even = np.linspace(0, 1, len(numbers))
        if (
            np.abs((numbers - numbers[0]) / np.ptp(numbers) - even).max()
            > 0.1 + 1.5 / len(even) ** 0.5
        ):
            return True
        counts = np.log(self.counts) - np.log(self.counts).mean()
        return bool(counts[1:] @ counts[:-1] > 0.5 * (counts @ counts))


def _as_bytes(values: pa.Array) -> pa.Array:
    if not is_text(values.type):
        values = values.cast(pa.int64(), safe=False).cast(pa.string())
    return values.cast(pa.large_binary())


def _are_packed_dates(numbers: np.ndarray) -> bool:
    """Whether the numbers read like 20270102."""
    for pattern in PACKED_DATES.get(len(f"{numbers[0]:.0f}"), ()):
        try:
            years = [datetime.strptime(f"{number:.0f}", pattern).year for number in numbers[:1000]]
        except ValueError:
            continue
        if min(years) >= 1990 and max(years) < 2040:
            return True
    return False
