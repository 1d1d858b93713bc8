"""What a job says: the log, its features, the model and how to train it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from light.data.specs import KEYS

Group = Literal["user", "context", "ad", "bias", "history", "organic"]
Kind = Literal["id", "ids", "number"]
ModelKind = Literal["pcdf", "din", "sim", "eta", "coarse"]

SEQUENCE_GROUPS = ("history", "organic")
SCORED_GROUPS = ("user", "context", "ad", "history", "organic")
ROW_GROUPS = ("ad", "bias")
NOTATION = ("separator", "weighted", "verbatim", "padding")
"""The keys of a feature that only say how the log writes it."""
_SECOND = "/both"

Count = Annotated[int, Field(gt=0, lt=2**31)]
Paths = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Data(Section):
    """Where the log is, and the columns that are not features."""

    train: Paths
    valid: Paths | None = None
    eval: Paths | None = None
    label: str
    request: str | None = None
    user: str | None = None
    weight: str | None = None
    non_click: Annotated[int, Field(ge=-1, le=0)] | None = None
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    format: Literal["tfrecord", "parquet", "csv", "orc", "arrow", "jsonl"] | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    names: list[str] | None = None
    decimal: Literal[".", ","] | None = None
    on_corrupt: Literal["raise", "skip"] | None = None
    readers: Annotated[int, Field(gt=0, le=1024)] | None = None
    buffers: Annotated[int, Field(gt=0, le=1024)] | None = None


class Feature(Section):
    """How the model uses one column."""

    group: Group
    kind: Kind
    buckets: Count | None = None
    min_count: Annotated[int, Field(gt=0, le=1_000_000)] | None = None
    max_rows: Count | None = None
    length: Count | None = None
    like: str | None = None
    both: bool | None = None
    optional: bool | None = None
    separator: Annotated[str, Field(pattern=r"^[\x01-\x7f]+$")] | None = None
    weighted: bool | None = None
    verbatim: bool | None = None
    padding: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _imply_kind(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "kind" not in fields:
            if fields.get("group") in SEQUENCE_GROUPS:
                return fields | {"kind": "ids"}
            if "like" in fields:
                return fields | {"kind": "id"}
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.both and (self.is_list or self.like):
            raise ValueError("both is for one id or one number a row, with a table of its own")
        if (self.min_count or self.max_rows) and not self.is_keyed:
            raise ValueError(
                "min_count and max_rows are for ids that have neither buckets nor like"
            )
        if not self.is_list and (self.separator or self.weighted or self.padding is not None):
            raise ValueError("separator, weighted and padding are for lists: set kind to ids")
        if self.kind == "number":
            if (self.buckets and not self.both) or self.like or self.length:
                raise ValueError("a number takes no buckets, like or length")
            if self.weighted or self.verbatim or self.padding is not None:
                raise ValueError("weighted, verbatim and padding are for ids")
        elif self.buckets and self.like:
            raise ValueError("ids take buckets (their own table) or like (a shared one), not both")
        if self.length and self.group == "organic":
            raise ValueError("organic results are read whole, so they take no length")
        if self.length and not self.is_list:
            raise ValueError("length is for lists: set kind to ids")
        if self.group == "bias" and self.kind == "ids":
            raise ValueError("a bias column is one id or one number")
        return self

    @property
    def is_keyed(self) -> bool:
        """Whether it has a keyed table of its own."""
        return (self.kind != "number" or bool(self.both)) and not (self.buckets or self.like)

    @property
    def is_list(self) -> bool:
        return self.kind == "ids" or self.group in SEQUENCE_GROUPS

    @property
    def per_row(self) -> bool:
        """Whether the rows of one request may differ in it."""
        return self.group in ROW_GROUPS


class Model(Section):
    kind: ModelKind = "pcdf"
    dim: Annotated[int, Field(gt=0, le=1024)] = 16
    hidden: Annotated[list[Count], Field(min_length=1)] = [128, 64]
    long: Count = 1024
    short: Count = 50
    category: str | None = None
    id_dropout: Annotated[float, Field(ge=0, lt=1)] | None = None


class Train(Section):
    batch_size: Count | None = None
    epochs: Count | None = None
    optimizer: Literal["adagrad", "adam"] = "adagrad"
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    table_learning_rate: Annotated[float, Field(gt=0)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    shuffle_buffer: Annotated[int, Field(ge=0)] = 100_000
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 300
    expect: list[Literal["uncalibrated", "perfect"]] | None = None


class Follow(Section):
    """For `--follow`."""

    success_marker: bool = False
    poll_seconds: Annotated[float, Field(gt=0)] = 2
    patience: Count = 5
    keep: Count = 5


class Job(Section):
    """A whole job. `version` is that of the file format."""

    version: Annotated[int, Field(ge=1, le=1)] = 1
    data: Data
    features: Annotated[dict[str, Feature], Field(min_length=1)]
    model: Model = Model()
    train: Train = Train()
    follow: Follow | None = None

    def columns(self, *groups: str) -> list[str]:
        """The features of these groups, in the job's order."""
        return [name for name, feature in self.features.items() if feature.group in groups]

    @property
    def inputs(self) -> dict[str, Feature]:
        """What the model sees: the features, and a second view of each that is `both`."""
        inputs = dict(self.features)
        for name, feature in self.features.items():
            if feature.both and feature.kind == "number":
                inputs[name] = Feature(group=feature.group, kind="number")
                table = feature.model_dump(include={"buckets", "min_count", "max_rows"})
                inputs[name + _SECOND] = Feature(group=feature.group, kind="id", **table)
            elif feature.both:
                inputs[name + _SECOND] = Feature(group=feature.group, kind="number")
        return inputs

    def second_view(self, name: str) -> str:
        """The key in `inputs` under which a feature that is `both` is seen as its other kind."""
        return name + _SECOND

    def column(self, key: str) -> str:
        """The column from which one of `inputs` is read."""
        return key if key in self.features else key.removesuffix(_SECOND)

    def padded_lists(self) -> list[list[str]]:
        """The sets of parallel lists in which one has padding."""
        pooled = [[n] for n, f in self.features.items() if f.group not in SEQUENCE_GROUPS]
        return [
            names
            for names in [*map(self.columns, SEQUENCE_GROUPS), *pooled]
            if any(self.features[name].padding is not None for name in names)
        ]

    def with_notation_of(self, other: "Job") -> Self:
        """This job, with the keys that it leaves to a sample as `other` has settled them."""
        job = self.model_copy(deep=True)
        if job.data.non_click is None:
            job.data.non_click = other.data.non_click
        for name in job.features.keys() & other.features.keys():
            for key in NOTATION:
                if getattr(job.features[name], key) is None:
                    setattr(job.features[name], key, getattr(other.features[name], key))
        return job

    def without_notation(self) -> Self:
        job = self.model_copy(deep=True)
        for feature in job.features.values():
            for key in NOTATION:
                setattr(feature, key, None)
        return job

    def table(self, name: str) -> str:
        """The column that owns the embedding table of this one."""
        return self.features[name].like or name

    def buckets(self, name: str) -> int:
        """The number of buckets that this column's ids hash to; 0 if it holds none."""
        owner = self.features[self.table(name)]
        return KEYS if owner.is_keyed else owner.buckets or 0

    def length(self, name: str) -> int | None:
        """How many of a list's last entries the model sees. History columns are cut alike."""
        if self.features[name].group != "history":
            return self.features[name].length
        reach = self.model.short if self.model.kind in ("din", "coarse") else self.model.long
        return min(self.features[column].length or reach for column in self.columns("history"))

    @model_validator(mode="after")
    def _check(self) -> Self:
        for role in ("label", "weight"):
            if (column := getattr(self.data, role)) in self.features:
                raise ValueError(f'"{column}" is data.{role}, so it cannot also be a feature')
        user = self.features.get(self.data.user) if self.data.user else None
        if user and (user.is_list or user.kind == "number"):
            raise ValueError(f'data.user is "{self.data.user}", which is not one id a row')
        owners = [
            name
            for name, feature in self.features.items()
            if not feature.like and feature.kind != "number"
        ]
        for name, feature in self.features.items():
            if feature.like and feature.like not in owners:
                raise ValueError(
                    f'features.{name}.like is "{feature.like}", which is not an id feature with '
                    f"a table of its own. Those are: {', '.join(owners) or 'none'}"
                )
        self._check_category()
        return self

    def _check_category(self) -> None:
        category = self.model.category
        if category is None:
            if self.model.kind == "sim" and self.columns("history"):
                raise ValueError("sim needs model.category: the ad column that it matches on")
            return
        if category not in self.columns("ad"):
            raise ValueError(f'model.category is "{category}", which is not an ad feature')
        history_tables = {self.table(name) for name in self.columns("history")}
        if history_tables and self.table(category) not in history_tables:
            raise ValueError(f'model.category is "{category}", but no history column is like it')
