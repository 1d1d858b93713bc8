"""What the name and the sampled values of one column say about it."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from light.data.tables import is_list

ID_WORDS = "id ids uid key code hash type cat cate category class genre brand zip sku segment tag"
NUMBER_WORDS = (
    "count counts cnt num total sum mean avg price cost bid amount age year score rate ratio ctr "
    "length len size seconds secs minutes days hours duration distance views clicks rating"
)
CLOCK_WORDS = "timestamp timestamps ts datetime unixtime"
SPAN_WORDS = "since diff delta gap age hour weekday dow"
TIME_WORDS = f"{CLOCK_WORDS} time times date day hour dt ds at epoch"
FEW_VALUES = 64
EPOCH_SECONDS = (631_152_000, 2_208_988_800)  # 1990 to 2040
WRITTEN_DATE = r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ].*)?$"
# 0.5, 1,234.5, (2.25), 12 %, $3
WRITTEN_AMOUNT = r"^[-+(−]?([$€£¥] ?-?\d[\d,.]*|\d[\d, \x{a0}]*[.,]\d+[-)]?|\d[\d,.]* ?[%€])$"
PACKED_DATES = {8: ("%Y%m%d", "%y%m%d%H"), 10: ("%Y%m%d%H",), 14: ("%Y%m%d%H%M%S",)}


def words(name: str) -> list[str]:
    """Splits `userId`, `user_id` and `User ID` alike, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def is_text(kind: pa.DataType) -> bool:
    """Whether a column of this type, or each entry of a list of this type, is a string."""
    while is_list(kind) or pa.types.is_dictionary(kind):
        kind = kind.value_type
    return "string" in str(kind) or "binary" in str(kind)


@dataclass
class Column:
    """One column of the sample."""

    name: str
    cells: pa.Array

    @property
    def is_list(self) -> bool:
        return is_list(self.cells.type)

    def named(self, vocabulary: str) -> bool:
        """Whether a word of the column's name is one of these."""
        return not set(words(self.name)).isdisjoint(vocabulary.split())

    @cached_property
    def lengths(self) -> np.ndarray:
        return pc.list_value_length(self.cells).fill_null(0).to_numpy()

    @cached_property
    def values(self) -> pa.Array:
        """The cells, or the entries of all lists, with null for every spelling of missing."""
        values = self.cells.flatten() if self.is_list else self.cells
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if pa.types.is_nested(values.type):
            return values
        if is_text(values.type):
            values = values.cast(pa.large_binary())
            return pc.if_else(pc.equal(values, b""), None, values)
        if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
            values = values.cast(pa.float64())
            return pc.if_else(pc.is_nan(values), None, values)
        if pa.types.is_int64(values.type):
            return pc.if_else(pc.equal(values, np.iinfo(np.int64).min), None, values)
        return values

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
        if self.name.lower() == "time" or (self.named(CLOCK_WORDS) and not self.named(SPAN_WORDS)):
            return True
        if (
            self.numbers is None
            and pc.all(pc.match_substring_regex(self.distinct, WRITTEN_DATE)).as_py()
        ):
            return True
        if self.named(ID_WORDS) and not self.named(TIME_WORDS):
            return False
        try:
            numbers = self.distinct.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid:
            return False
        numbers = numbers[numbers > 0] if numbers[0] >= -1 else numbers  # 0 and -1 mean "never"
        if not len(numbers):
            return False
        low, high = EPOCH_SECONDS
        if any(
            low <= numbers[0] / unit and numbers[-1] / unit < high for unit in (1, 1e3, 1e6, 1e9)
        ):
            return True
        return self.named(TIME_WORDS) and _are_packed_dates(numbers)

    @cached_property
    def is_number(self) -> bool:
        """Whether its values are amounts, as opposed to ids."""
        numbers = self.numbers
        if numbers is None:
            return False
        if pa.types.is_boolean(self.values.type) or self.has_fractions:
            return True
        is_float = pa.types.is_floating(self.values.type)
        if is_float and np.abs(numbers).max() > 2**53:
            return True
        last_word = words(self.name)[-1:]
        if last_word and last_word[0] in NUMBER_WORDS.split():
            return True
        if self.named(ID_WORDS) or self.name.lower().endswith("id"):
            return False
        if self.named(NUMBER_WORDS) or self.named("n"):
            return True
        if self.named("user customer item ad movie product advertiser campaign shop query"):
            return False
        # pandas turns ids with gaps into floats; other floats may yet hold a fraction.
        if is_float and not (self.values.null_count and len(numbers) > FEW_VALUES):
            return True
        return not self.is_list and len(numbers) > FEW_VALUES and self._spreads_like_amounts()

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
        return (odd if len(odd) else texts)[0].as_py()

    def _spreads_like_amounts(self) -> bool:
        """Ids fill their range evenly, and the count of one says nothing of the next one's."""
        numbers = self.numbers
        assert numbers is not None
        if np.median(np.abs(numbers)) > 2**24:
            return False
        even = np.linspace(0, 1, len(numbers))
        if np.abs((numbers - numbers[0]) / np.ptp(numbers) - even).max() > 0.3:
            return True
        counts = np.log(self.counts) - np.log(self.counts).mean()
        return bool(counts[1:] @ counts[:-1] > 0.5 * (counts @ counts))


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
