"""What an export says about itself, in assets.extra/light.json."""

import json
import keyword
import re
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from light.errors import InputError
from light.job import Job
from light.train.atomic import numbered
from light.train.state import State

FORMAT = 1
PATH = "assets.extra/light.json"


class Input(BaseModel):
    """How the signatures take one column."""

    name: str
    dtype: str
    complete: bool
    """Whether every sampled training row had a value."""
    lengths: str | None = None
    """For an ad's list, the input that says how many of the flat values each candidate has."""


class Manifest(BaseModel):
    format: int = FORMAT
    run: str
    epoch: int
    job: Job
    inputs: dict[str, Input]
    state: str
    hidden: str
    """`state` and `hidden` are the stages' names for those tensors, which no column has."""

    @classmethod
    def of(cls, state: State) -> Self:
        """Names the inputs after the columns, as far as TensorFlow allows."""
        job, columns = state.job, state.plan.columns
        features = {name: f for name, f in job.features.items() if f.group != "bias"}
        names = {column: column for column in features if _valid(column) == column}
        taken = set(names)

        def unique(wanted: str) -> str:
            name = _valid(wanted)
            while name in taken:
                name += "_"
            taken.add(name)
            return name

        inputs = {}
        for column, feature in features.items():
            name = names.get(column) or unique(column)
            id_dtype = "string" if column in columns.text else "int64"
            inputs[column] = Input(
                name=name,
                dtype="float32" if feature.kind == "number" else id_dtype,
                complete=column in columns.complete,
                lengths=unique(f"{name}_lengths") if feature.per_row and feature.is_list else None,
            )
        return cls(
            run=state.plan.run,
            epoch=state.best_epoch,
            job=job,
            inputs=inputs,
            state=unique("state"),
            hidden=unique("hidden"),
        )

    @classmethod
    def read(cls, export: Path) -> Self:
        try:
            fields = json.loads((export / PATH).read_bytes())
            if fields["format"] <= FORMAT:
                return cls.model_validate(fields)
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{export} is not a Light export: cannot read {PATH} in it.") from None
        raise InputError(f"{export} was written by a newer Light. Upgrade light-tf.")

    def write(self, export: Path) -> None:
        (export / PATH).parent.mkdir()
        (export / PATH).write_text(self.model_dump_json(indent=1), encoding="utf-8")


def newest_export(folder: Path) -> Path:
    """The highest version in a run's folder or its model/ folder; a version stands for itself."""
    if (folder / "saved_model.pb").exists():
        return folder
    versions = numbered(folder / "model") or numbered(folder)
    if not versions:
        raise InputError(f"There is no exported model in {folder}.")
    return versions[-1]


def _valid(name: str) -> str:
    """The nearest name that is both a Python parameter and a TensorFlow node."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    if not name[:1].isalpha():
        name = f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) or name == "self" else name
