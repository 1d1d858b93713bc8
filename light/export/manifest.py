"""What an export says about itself, in assets.extra/light.json.

Readers pass over keys that they do not know, at every level. So a release may add keys freely, and
raises `FORMAT` only when a reader that ignored the change would give wrong scores.
"""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ValidationError

from light.data.stores import AnyPath, paths
from light.errors import InputError

if TYPE_CHECKING:
    from light.job import Job

FORMAT = 2
PATH = "assets.extra/light.json"


class Input(BaseModel):
    """How the signatures take one column."""

    name: str
    dtype: str
    group: str
    is_list: bool
    complete: bool
    """Whether nearly every sampled training row had a value."""
    lengths: str | None = None
    """For an ad's list, the input that says how many of the flat values each candidate has."""
    max_length: int | None = None
    """How many of a list's last entries the model sees."""
    buckets: int | None = None
    """If the signature `hash` takes this input, what it gives is below this number."""


class Manifest(BaseModel):
    format: int = FORMAT
    run: str
    epoch: int
    inputs: dict[str, Input]
    """By column."""
    state: str
    hidden: str
    """`state` and `hidden` are the stages' names for those tensors, which no column has."""
    short_history: int
    """How many of the history's last entries the stages after `pre` see."""
    training: Any = None
    """The job, less its paths. Servers never look inside."""
    sizes: dict[str, int] | None = None
    """Those of the model that no job key sets."""
    layers: dict[str, Any] | None = None
    """By stage, a record of the user's own layer. Earlier releases wrote neither of these two."""

    def group(self, name: str) -> list[Input]:
        return [known for known in self.inputs.values() if known.group == name]

    @cached_property
    def job(self) -> "Job":
        """For code that rebuilds the model. An export does not know its log, so once read from a
        file, `data.train` is a placeholder."""
        from light.job import Job

        try:
            data = self.training["data"] | {"train": "unknown"}
            return Job.model_validate(self.training | {"data": data}, extra="ignore")
        except (ValidationError, KeyError, TypeError) as error:
            raise InputError(
                f"This Light cannot read the job in the export's {PATH}: {_cause(error)}. "
                "If a newer Light wrote it, upgrade light-tf."
            ) from None

    @classmethod
    def read(cls, export: AnyPath) -> Self:
        try:
            fields = json.loads(paths.read_bytes(paths.join(export, PATH)))
            if fields["format"] <= FORMAT:
                return cls.model_validate(_from_1(fields) if fields["format"] == 1 else fields)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{export} is not a Light export: it has no {PATH}.") from None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"Cannot read {paths.join(export, PATH)}: {_cause(error)}.") from None
        raise InputError(f"{export} was written by a newer Light. Upgrade light-tf.")

    def write(self, export: Path) -> None:
        (export / PATH).parent.mkdir()
        (export / PATH).write_text(self.model_dump_json(indent=1), encoding="utf-8")


def _from_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held a whole job, from which servers worked out the rest by the rules here."""
    job = fields["job"]
    features, model = job["features"], job["model"]
    reach = model["short" if model["kind"] in ("din", "coarse") else "long"]
    history = [f["length"] or reach for f in features.values() if f["group"] == "history"]
    for column, known in fields["inputs"].items():
        feature = features[column]
        known["group"] = group = feature["group"]
        known["is_list"] = feature["kind"] == "ids" or group in ("history", "organic")
        known["max_length"] = min(history) if group == "history" else feature["length"]
        known["buckets"] = features[feature["like"] or column]["buckets"]
    for split in ("train", "valid", "eval"):
        del job["data"][split]
    return fields | {"format": 2, "short_history": model["short"], "training": job}


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"it has no key {error}" if isinstance(error, KeyError) else str(error)
