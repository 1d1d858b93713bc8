"""Infers the features of a job from a sample of its log."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from light.data.formats import arrow_types
from light.errors import InputError, suggestion
from light.job.file import Overrides, validate
from light.job.inference.leaks import refuse_leaks
from light.job.inference.lists import sequence_groups, similar_column
from light.job.inference.notation import non_click, notation
from light.job.inference.padding import without_padding
from light.job.inference.traits import Column
from light.job.schema import Data, Job

USER_WORDS = "user userid uid member customer visitor viewer account gender age occupation"
CONTEXT_WORDS = "hour weekday weekend dow day month query device os browser platform geo country"
AD_WORDS = "ad item itemid product movie creative campaign advertiser adgroup category cate brand"
BIAS_WORDS = "slot position pos"
REQUEST_WORDS = "request req impression auction pageview pv search trace"
MIN_EVIDENCE = 20
ROW_NUMBER = r"__index_level_\d+__|Unnamed: \d+(\.\d+)?|index|level_0"  # as pandas calls it
SPARK_VECTOR = ("type", "size", "indices", "values")


@dataclass
class Inference:
    job: Job
    left_out: dict[str, str] = field(default_factory=dict)
    """The columns that are not features, each with its reason."""


def infer(
    sample: pa.Table,
    data: Data,
    ignore: Collection[str] = (),
    overrides: Overrides | None = None,
) -> Inference:
    """The job for a log of which `sample` shows runs of adjacent rows."""
    columns = {name: Column(name, sample[name].combine_chunks()) for name in sample.column_names}
    roles = [name for name in (data.label, data.request, data.weight) if name]
    ignored = {n for n in columns for name in ignore if n == name or n.startswith(f"{name}.")}
    for name in [*roles, *ignore]:
        if name not in columns and not any(other.startswith(f"{name}.") for other in ignored):
            raise InputError(f'The log has no column "{name}". {suggestion(name, columns)}')
    labels = _labels(columns[data.label])
    same_request = _repeats(columns[data.request]) if data.request else np.zeros(0, bool)

    left_out = {
        name: reason
        for name, column in columns.items()
        if name not in roles
        and (reason := "ignored" if name in ignored else _unusable(column, columns))
    }
    usable = {name: c for name, c in columns.items() if name not in roles and name not in left_out}
    _refuse_damaged_values(usable)
    written = {name: notation(sample.field(name), c, True) for name, c in usable.items()}
    usable = without_padding(
        usable, {n: keys["padding"] for n, keys in written.items() if "padding" in keys}
    )

    user = data.user or _user_column(usable)
    groups = {name: _group(c, same_request, usable.get(user or "")) for name, c in usable.items()}
    ad_ids = [
        c for c in usable.values() if groups[c.name] == "ad" and (c.may_be_both or not c.is_number)
    ]
    ad_ids.sort(key=lambda column: column.is_list)
    lists = [c for c in usable.values() if c.is_list]
    likes = {c.name: like for c in lists if (like := similar_column(c, ad_ids))}
    groups |= sequence_groups(lists, groups, likes, by_evidence=same_request.sum() >= MIN_EVIDENCE)
    # An ad's list may lend its table, so it borrows none unless that is a single id's.
    likes = {
        name: like
        for name, like in likes.items()
        if groups[like] == "ad" and not (usable[like].is_list and groups[name] == "ad")
    }
    likes = {name: likes.get(like, like) for name, like in likes.items()}

    if "perfect" not in ((overrides or {}).get("train", {}).get("expect") or ()):
        refuse_leaks(usable, likes, (labels == 1).astype(float), data.label)

    features: dict[str, dict[str, Any]] = {}
    feature: dict[str, Any]
    for name, column in usable.items():
        sharers = [column, *(usable[other] for other in likes if likes[other] == name)]
        is_id = not column.is_number or name in likes or len(sharers) > 1
        if column.is_list and not is_id and groups[name] not in ("history", "organic"):
            left_out[name] = "a list of numbers outside the history and the organic results"
            continue
        feature = features[name] = {"group": groups[name], "kind": "number"}
        if is_id:
            feature["kind"] = "ids" if column.is_list else "id"
        if column.may_be_both and len(sharers) == 1 and name != user and groups[name] != "bias":
            feature["both"] = True
        if name in likes:
            feature["like"] = likes[name]
        feature |= {k: v for k, v in written[name].items() if is_id or k == "separator"}
    if not features:
        reasons = "".join(f'\n  "{name}": {reason}' for name, reason in left_out.items())
        raise InputError(f"The log has no column that could be a feature.{reasons}")

    matched = [usable[like] for name, like in likes.items() if groups[name] == "history"]
    category = min(matched, key=lambda c: (c.is_list, len(c.distinct))).name if matched else None
    fields = {
        "data": data.model_dump() | {"user": user, "non_click": non_click(labels)},
        "features": features,
        "model": {"category": category},
    }
    return Inference(validate(fields, overrides, source="The inferred job"), left_out)


def _labels(column: Column) -> np.ndarray:
    """The reader names the file and record of a bad label; here it only must not mislead."""
    if column.is_list or column.is_nested:
        raise InputError(f'The label "{column.name}" holds {column.cells.type}, not 0 or 1.')
    return arrow_types.to_numbers(column.cells, labels=True)


def _unusable(column: Column, others: Collection[str]) -> str | None:
    struct = column.name.rpartition(".")[0]
    if all(f"{struct}.{field}" in others for field in SPARK_VECTOR):
        return f'a part of the Spark vector "{struct}"; store its numbers as columns'
    if column.is_nested:
        return "nested values"
    if column.values.null_count == len(column.values):
        return "empty in the sample"
    if re.fullmatch(ROW_NUMBER, column.name) and pa.types.is_integer(column.values.type):
        return "the number of a row"
    if column.is_time:
        return "an absolute time"
    kind = column.values.type
    if pa.types.is_temporal(kind):
        return f"of type {kind}"
    if column.is_list or column.named(f"{USER_WORDS} {AD_WORDS}"):
        return None
    if column.named(REQUEST_WORDS) and column.ends_in("id uuid key"):
        return "the id of a request or a row; --request groups rows by it"
    if len(column.distinct) == len(column.cells) >= 1000:
        counts_up = (np.diff(column.codes) > 0).all() and not column.has_fractions
        if counts_up or not (column.is_number or column.may_be_both):
            return "different in every row"
    return None


def _refuse_damaged_values(columns: dict[str, Column]) -> None:
    for name, column in columns.items():
        if column.is_rounded:
            raise InputError(
                f'"{name}" holds {column.distinct[-1]}, a float too large to be an exact id: '
                "different ids have been rounded to one.\nStore it as integers or strings, leave "
                f"it out with --ignore {name}, or make it a number in a job file."
            )
        if (text := column.stray_text) is not None:
            raise InputError(
                f'"{name}" looks like numbers, but holds text such as "{text}".\nStore plain '
                f"numbers, leave it out with --ignore {name}, or make it an id in a job file."
            )


def _repeats(column: Column) -> np.ndarray:
    """For each row but the first, whether it holds the same value as the row before."""
    if not column.is_list:
        return (np.diff(column.codes) == 0) & (column.codes[1:] >= 0)
    raise InputError(f'The request column "{column.name}" holds lists, not one id a row.')


def _agrees(column: Column, rows: np.ndarray, others: np.ndarray) -> bool:
    """Whether each of `rows` holds the same cell as its counterpart in `others`."""
    if not column.is_list:
        return np.array_equal(column.codes[rows], column.codes[others])
    cells = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(column.lengths)), column.codes)
    return bool(cells.take(rows).equals(cells.take(others)))


def _user_column(columns: dict[str, Column]) -> str | None:
    candidates = [
        column
        for column in columns.values()
        if column.named("user userid uid member customer visitor")
        and not (column.is_list or column.is_number)
    ]
    # In an ad log, a customer may as well be the advertiser.
    candidates.sort(key=lambda column: (not column.named("customer"), len(column.distinct)))
    return candidates[-1].name if candidates else None


def _group(column: Column, same_request: np.ndarray, user: Column | None) -> str:
    """Goes by what the sampled requests show, and by the name where they show nothing."""
    rows = np.flatnonzero(same_request)
    varies = not _agrees(column, rows, rows + 1)
    if column.named(BIAS_WORDS) and not column.is_list and len(column.distinct) <= 200:
        return "bias"
    if varies:
        return "ad"
    # A column that seldom changes at all could agree within requests by chance.
    changes = (np.diff(column.lengths if column.is_list else column.codes) != 0).sum()
    proven = len(rows) >= MIN_EVIDENCE and (column.is_list or changes >= MIN_EVIDENCE)
    if column.named(USER_WORDS) and (proven or not column.named(AD_WORDS)):
        return "user"
    if not proven and (column.named(AD_WORDS) or not column.named(CONTEXT_WORDS)):
        return "ad"
    if user is not None and not column.named(CONTEXT_WORDS):
        by_user = np.argsort(user.codes, kind="stable")
        again = np.flatnonzero(np.diff(user.codes[by_user]) == 0)
        returns = len(again) - len(rows)  # how often a user comes back in another request
        if returns >= MIN_EVIDENCE and _agrees(column, by_user[again], by_user[again + 1]):
            return "user"
    return "context"
