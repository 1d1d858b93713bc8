"""What an export says about itself, in assets.extra/light.json."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from light.errors import InputError
from light.job import Job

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
