"""Makes a run's manifest."""

import keyword
import re

from light.data.specs import LONGEST_LIST
from light.export.manifest import Input, Manifest
from light.job import Job
from light.job.file import SPLITS
from light.logs.columns import Columns


def describe_job(job: Job, columns: Columns, run: str, epoch: int) -> Manifest:
    """Names the inputs after the columns, as far as TensorFlow allows."""
    features = {name: f for name, f in job.features.items() if f.group != "bias"}
    names = {column: column for column in features if _valid(column) == column}
    taken = set(names)

    def unique(wanted: str) -> str:
        name = _valid(wanted)
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    # A server cuts a list to its last entries, unless those may be padding.
    padded = {name for names in job.padded_lists() for name in names}
    inputs = {}
    for column, feature in features.items():
        name = names.get(column) or unique(column)
        id_dtype = "string" if column in columns.text else "int64"
        inputs[column] = Input(
            name=name,
            dtype="float32" if feature.kind == "number" else id_dtype,
            group=feature.group,
            is_list=feature.is_list,
            complete=column in columns.complete,
            lengths=unique(f"{name}_lengths") if feature.per_row and feature.is_list else None,
            max_length=None if column in padded else job.length(column),
            buckets=None if feature.both else job.buckets(column) or None,
        )
    manifest = Manifest(
        run=run,
        epoch=epoch,
        inputs=inputs,
        state=unique("state"),
        hidden=unique("hidden"),
        short_history=LONGEST_LIST if padded & set(job.columns("history")) else job.model.short,
        training=job.model_dump(mode="json", exclude={"data": set(SPLITS)}),
    )
    manifest.job = job  # with its paths, for the check before publishing; it is never written
    return manifest


def _valid(name: str) -> str:
    """The nearest name that is both a Python parameter and a TensorFlow node."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    if not name[:1].isalpha():
        name = f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) or name == "self" else name
