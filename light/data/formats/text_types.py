"""Tells from a sample what a column of text holds: lists, numbers or ids."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from light.data.formats import cells
from light.data.formats.cells import BadValueError, ListFormat
from light.data.formats.text import NUMBER, VERSION, all_match, any_match, cleaned, id_reading

_WRAPPED = (
    r"(?s)^\s*(\[.*\]|\{[^:]*\}|(WrappedArray|ArraySeq|ArrayBuffer|List)\(.*\)|\(.*,.*\)|\(\))\s*$"
)
_SPACED_THOUSANDS = r"^-?([1-9]\d{0,2}([ \x{a0}\x{202f}]\d{3})*|0)(\.\d+)?$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WRITTEN_TIME = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([T ,].*)?$"
    rf"|^([a-z]+,? )?({_MONTH}\.? \d\d?\w*,? .*\d{{4}}|\d\d?\w*\.?[-/ ]{_MONTH}\.?[-/ ,]+\d{{2,4}})"
    r"([ ,:].*)?$"
)
_MOSTLY, _SOME = 0.9, 0.05  # shares of cells
_FEW_VERSIONS = 300  # more distinct values than this are amounts, however they are spelt


def typed(name: str, text: pa.Array) -> pa.Array:
    """Text with no type of its own, as the integers, floats or ids that it stands for."""
    if are_versions(name, text):
        return text
    with suppress(BadValueError):
        ids = id_reading(text)(text)
        if all_match(ids, r"^(0|-?[1-9]\d*)$"):
            with suppress(pa.ArrowInvalid):  # too long for int64
                return ids.cast(pa.int64())
        is_number = all_match(cleaned(ids), NUMBER) and not all_match(ids, r"^-?\d+$")
        if not is_number and not all_match(text, _SPACED_THOUSANDS):
            return ids
    numbers = cells.to_numbers(text)[0]
    return pa.array(numbers, mask=np.isnan(numbers))


def are_versions(name: str, text: pa.Array) -> bool:
    """Whether it holds ids in which 13.10 is not 13.1, and 14.0 is not 14."""
    if not any_match(text, r"^v?\d+\.\d"):
        return False
    if re.search(r"version|(^|[^a-z])ver$", name, re.IGNORECASE):
        return True
    distinct = text.drop_null().unique()
    dotted = distinct.filter(pc.match_substring_regex(distinct, VERSION))
    numbers, bad = cells.to_numbers(dotted)
    return bool(bad.any()) or len(np.unique(numbers)) < len(dotted) <= _FEW_VERSIONS


def list_format(text: pa.Array) -> ListFormat | None:
    """How the column holds lists, if it does."""
    text = text.drop_null().unique()
    if len(text) > 1:
        text = text.filter(pc.not_equal(text, "[]"))
    if not len(text) or not any_match(text, r"[^\w.]|_") or _is_one_value(text):
        return None
    wrapped = _share(text, _WRAPPED) >= _MOSTLY
    if wrapped and any_match(text, "[,'\"]"):
        separator = ","
    else:
        marks = (mark for mark in "\x02|^;, \t\n#~/&+:_-" if _separates(mark, text))
        separator = next(marks, "," if wrapped else "")
    if not separator:
        return None
    entries = cells.split(text, ListFormat(separator), checked=False).values
    weights = _share(entries, r".:-?[\d.]+(e-?\d+)?$") >= _MOSTLY
    return ListFormat(separator, weights and any_match(entries, r":\d*\.\d+$"))


def _is_one_value(text: pa.Array) -> bool:
    """Whether it holds times, or amounts such as 24 660, which only look like lists.

    Three-digit ids look the same, so some amount must show a shorter first group, a group that
    starts with 0, or a decimal point.
    """
    if all_match(text, WRITTEN_TIME):
        return True
    amounts = r"^[-+(−]?[$€£¥]? ?([1-9]\d{0,2}([ ,\x{a0}]\d{3})*|0)(\.\d+)?( ?[%€)])?$"
    return _share(text, amounts) >= _MOSTLY and any_match(text, r"^\D*\d\d?\D\d|\d\D0|\.")


def _separates(mark: str, text: pa.Array) -> bool:
    """Whether `mark` separates list entries. One that is common in text needs more evidence."""
    counts = pc.count_substring(text, mark).to_numpy() + 1
    if mark == "\x02" or (counts > 1).mean() < _SOME:
        return mark == "\x02" and counts.max() > 1
    if mark in "|^":
        return True
    entries = pc.utf8_trim_whitespace(pc.split_pattern(text, mark).values)
    lengths, mean = len(np.unique(counts)), counts.mean()
    if mark in ";,":
        plain = _share(entries, r"^\S*$") >= _MOSTLY
        return mean >= 3 or (plain and lengths > 1)
    like_ids = _share(entries, r"\d") >= _MOSTLY and mean >= 1.5
    if mark in " \t\n":
        return (like_ids and (lengths > 1 or mean >= 3)) or (lengths > 1 and mean >= 6)
    return like_ids and (lengths >= 4 or mean >= 10)


def _share(text: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0.0
