"""Reads a column of text in one file as the numbers, ids or lists that are wanted of it."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from light._native import core
from light.data.formats import cells
from light.data.formats.arrow_types import Wanted
from light.data.formats.cells import BadValueError
from light.errors import InputError

_WORDS = {"true": "1", "false": "0"} | dict.fromkeys(
    ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"]
)
NUMBER = r"^[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?$|^[-+]?inf(inity)?$"
VERSION = r"^v?\d+\.(\d*[1-9]|\d+\.)"  # 13.1 and 4.0.2, but not 123.0
_INEXACT = r"^-?(\d*\.\d+(e[-+]?\d+)?|\d(\.\d+)?e[-+]\d+)$"


class TextColumn:
    """One column of one file. Its first rows settle how all of them are read.

    `decimal` tells the decimal mark that the file shows, if it shows one.
    """

    def __init__(
        self,
        url: str,
        first_rows: pa.Array,
        delimiter: str = ",",
        decimal: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._url, self._first_rows = url, first_rows
        self._delimiter, self._decimal = delimiter, decimal
        self._first_ids: pa.Array | None = None

    def read(self, text: pa.Array, wanted: Wanted, first_row: int) -> pa.Array:
        lists = None
        try:
            if not (wanted.listed or wanted.sequence):
                return self._values(self._in_plain_notation(text, wanted), wanted)
            lists = cells.split(text, wanted.lists)
            values = self._values(lists.values, wanted)
            return pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())
        except BadValueError as error:
            index, cause = error.args
            row = index if lists is None else pc.list_parent_indices(lists)[index].as_py()
            place = f"{self._url}, row {first_row + row + 1}"
            raise InputError(f'{place}: "{wanted.name}" {cause}.') from None

    def cell_form(self, wanted: Wanted) -> core.CellForm:
        """A form in which core can split further cells, if they have it, to what `read` gives."""
        form = core.CellForm
        if wanted.listed or wanted.sequence or wanted.value in ("BYTES", "KEY", "LABEL"):
            return form.TEXT
        if wanted.verbatim:
            return form.VERBATIM_ID if wanted.value == "ID" else form.TEXT
        if wanted.lenient or self._mark != "":  # a lenient id is compared with `padding` as text
            return form.TEXT
        if wanted.value != "ID":
            return form.INTEGER if wanted.value == "INT64" else form.NUMBER
        if self._first_ids is None:
            return form.DIGITS_ID
        forms = {whole_numbers: form.WHOLE_ID, cells.without_zero_fractions: form.ID}
        return forms.get(self._ids, form.VERBATIM_ID)

    def _values(self, text: pa.Array, wanted: Wanted) -> pa.Array:
        """Core reads numbers and labels from text itself."""
        if wanted.value == "FLOAT":
            with suppress(pa.ArrowInvalid):  # plain numbers are read sooner so
                if not pc.is_nan(plain := text.cast(pa.float64())).true_count:
                    return plain
            numbers, bad = cells.to_numbers(text)
            _refuse(text, _index(bad), "which is no number")
            return pa.array(numbers, mask=np.isnan(numbers))
        if wanted.value == "INT64":
            return _integers(whole_numbers(text), text)
        if wanted.value != "ID" or wanted.verbatim or _digits(text):
            return text
        self._first_ids = text if self._first_ids is None else self._first_ids
        return self._ids(text)

    @cached_property
    def _ids(self) -> Callable[[pa.Array], pa.Array]:
        return id_reading(self._first_ids)

    def _in_plain_notation(self, text: pa.Array, wanted: Wanted) -> pa.Array:
        """With a decimal point, and no mark between thousands."""
        if wanted.value in ("BYTES", "KEY") or wanted.verbatim or (mark := self._mark) == "":
            return text
        if mark is None:
            cause = 'whose "." may stand before decimals or between thousands. Set data.decimal'
            _refuse(text, first_match(text, r"\."), f'{cause} to "." or ","')
            return text
        thousands = "," if mark == "." else "."
        plain = pc.replace_substring(pc.replace_substring(text, thousands, ""), ",", ".")
        fits = pc.match_substring_regex(text, _written_with(mark))
        return pc.if_else(fits, plain, text)

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark of numbers that need rewriting; "" if none do, None if it is unclear."""
        stored = cells.stored_bytes(self._first_rows)
        has_mark = b"." in stored or b"," in stored  # far quicker than the pattern
        if not (has_mark and any_match(self._first_rows, r"\d[.,]\d")):
            return ""
        numbers = cleaned(self._first_rows)
        if not all_match(numbers, r"^-?[1-9]\d{0,2}([.,]\d{3})?$|^0$"):
            mark = decimal_mark(numbers)
            if mark == ",":  # where commas separate the columns, "1,5" is a list
                return mark if self._delimiter != "," or self._decimal() == "," else ""
            return "." if mark and any_match(numbers, ",") else ""
        # Each is like 24.660 or 1,500. Three digits on both sides could also be a list of ids.
        if not any_match(numbers, r"^-?\d\d?[.,]|[.,]0|\."):
            return ""
        # Spreadsheets separate columns with ";" exactly when they write a decimal comma.
        is_unclear = self._delimiter == ";" and not any_match(numbers, ",")
        return self._decimal() or (None if is_unclear else "")


def decimal_mark(numbers: pa.Array) -> str | None:
    """The decimal mark, if these are numbers and one of them can be read in only one way."""
    for mark, thousands in (r"\.", ","), (",", r"\."):
        certain = (
            rf"{mark}(\d\d?|\d{{4,}})$|^-?(0|\d{{4,}}){mark}|{thousands}.*{mark}"
            rf"|^-?\d\d?({thousands}\d{{3}}){{2,}}$"
        )
        if any_match(numbers, certain) and all_match(numbers, _written_with(mark[-1])):
            return mark[-1]
    return None


def _written_with(mark: str) -> str:
    thousands = ("," if mark == "." else ".") + " \xa0\u202f"
    return rf"^ *-?(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{mark}]\d+)? *$"


def id_reading(first_rows: pa.Array) -> Callable[[pa.Array], pa.Array]:
    """How ids are read in a column that starts with these."""
    parts = _head_first(first_rows)
    if _may_be_numbers(first_rows) and all(all_match(cleaned(part), NUMBER) for part in parts):
        return whole_numbers
    has_versions = b"." in cells.stored_bytes(first_rows) and any_match(first_rows, VERSION)
    return (lambda text: text) if has_versions else cells.without_zero_fractions


def _may_be_numbers(text: pa.Array) -> bool:
    """Rules out most columns of ids by a few cells, sooner than pyarrow compiles one pattern."""
    stored = text[:8].cast(pa.binary()).to_pylist()
    few = (cell.strip().lower().decode(errors="replace") for cell in stored if cell)
    return all(cell in _WORDS or re.search(NUMBER, cell) for cell in few)


def whole_numbers(text: pa.Array) -> pa.Array:
    """Ids in a column of numbers: 123.0 is 123, and NaN is missing."""
    if _digits(text):
        return text
    whole = cells.without_zero_fractions(cleaned(text))
    _refuse(text, first_match(whole, _INEXACT), "a fraction or a float too large to be exact")
    # Any other text keeps its letter case.
    return pc.if_else(pc.match_substring_regex(whole, r"^-?\d+$"), whole, text)


def cleaned(text: pa.Array) -> pa.Array:
    """In lower case and trimmed, with the words for null, true and false replaced."""
    text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
    word = pc.index_in(text, pa.array(_WORDS))
    return pc.if_else(word.is_valid(), pa.array(_WORDS.values()).take(word), text)


def _integers(whole: pa.Array, text: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return whole.cast(pa.int64())
    good, bad = 0, len(whole)  # pyarrow does not say where, so bisect
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            whole[good:middle].cast(pa.int64())
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    raise BadValueError(good, f'holds "{text[good]}", which is no integer')


def _refuse(text: pa.Array, index: int, cause: str) -> None:
    if index >= 0:
        raise BadValueError(index, f'holds "{text[index]}", {cause}')


def _index(flags: np.ndarray) -> int:
    return int(flags.argmax()) if flags.any() else -1


def _digits(text: pa.Array) -> bool:
    """Far quicker than a pattern. In these arrays an empty cell is null."""
    stored = cells.stored_bytes(text)
    return not stored or stored.isdigit()


def first_match(text: pa.Array, pattern: str) -> int:
    """The index of the first match, or -1."""
    return pc.index(pc.match_substring_regex(text, pattern), True).as_py()


def any_match(text: pa.Array, pattern: str) -> bool:
    return any(pc.match_substring_regex(part, pattern).true_count for part in _head_first(text))


def all_match(text: pa.Array, pattern: str) -> bool:
    return not any(
        pc.match_substring_regex(part, pattern).false_count for part in _head_first(text)
    )


def _head_first(text: pa.Array) -> list[pa.Array]:
    """A few cells mostly settle the question."""
    return [text[:32], text[32:]] if len(text) > 1000 else [text]
