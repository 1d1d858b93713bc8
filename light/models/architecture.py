"""What a model is made of, as plain values."""

from dataclasses import dataclass
from typing import Any, Literal

Group = Literal["user", "context", "ad", "bias", "history", "organic"]
Kind = Literal["pcdf", "din", "sim", "eta", "coarse"]
MID_GROUPS: tuple[Group, ...] = ("user", "context", "ad", "history")
"""Those that the mid stage sees."""
FIXED_SIZES = ("heads", "slots", "window")
"""The fields of `Architecture` that no job key sets."""


@dataclass(frozen=True)
class Feature:
    """One input column.

    In a batch, ids are int64 with -1 for missing, and numbers are float32 with NaN for
    missing. User and context columns have an entry for each request, ad and bias columns for each
    row. An entry of kind "ids" is a list, ragged or padded with -1. History and organic columns
    are ragged [requests, None], of kind "id" or "number".
    """

    name: str
    group: Group
    kind: Literal["id", "ids", "number"] = "id"
    buckets: int = 0
    """Of a hashed table. With none, the table is keyed, and ids are keys."""
    like: str | None = None
    """The feature whose table and buckets this one shares."""
    min_count: int = 1
    max_rows: int | None = None
    """When a keyed table admits an id, and when it evicts one."""
    view_of: str | None = None
    """The feature whose column this one reads as its other kind: as an id, or as a number."""


@dataclass(frozen=True)
class Architecture:
    """A model's features and sizes."""

    features: tuple[Feature, ...]
    kind: Kind = "pcdf"
    dim: int = 16
    hidden: tuple[int, ...] = (128, 64)
    long: int = 1024
    short: int = 50
    heads: int = 2
    slots: int = 4
    """Learnt vectors in `state`."""
    window: int = 64
    """Behaviours attend to each other in runs of this many; `long` or more lets all do so."""
    category: str | None = None
    """The ad column that "sim" matches on, and whose values "pcdf" counts in the history."""
    id_dropout: float = 0.1
    """The share of ids that each training step treats as never seen."""

    def group(self, *groups: Group) -> list[Feature]:
        return [feature for feature in self.features if feature.group in groups]

    def owners(self) -> dict[str, Feature]:
        """For each id feature, the one that owns its table."""
        ids = {feature.name: feature for feature in self.features if feature.kind != "number"}
        return {name: ids[feature.like or name] for name, feature in ids.items()}

    def shared_with_ad(self, *groups: Group) -> list[tuple[Feature, Feature]]:
        """The pairs (feature of these groups, ad feature) that hold the same kind of id."""
        return [
            (feature, ad)
            for feature in self.group(*groups)
            for ad in self.group("ad")
            if feature.kind != "number" and (feature.like or feature.name) == (ad.like or ad.name)
        ]

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Architecture":
        """The reverse of `dataclasses.asdict`, also after a trip through JSON."""
        features = tuple(Feature(**feature) for feature in fields["features"])
        return cls(**{**fields, "features": features, "hidden": tuple(fields["hidden"])})
