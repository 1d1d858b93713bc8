"""The export's signatures. Each takes one request."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

import tensorflow as tf

from light.export.manifest import Manifest
from light.job.inference.traits import EXACT_FLOAT32
from light.job.schema import SCORED_GROUPS
from light.logs import batching
from light.logs.padding import without_padding
from light.logs.scoring import batch_scorer, probabilities
from light.models.architecture import MID_GROUPS
from light.models.staged import StagedModel
from light.ops.forms import STOCK
from light.tables import Source

Tensors = dict[str, Any]

STAGE_GROUPS = {
    "pre": ("user", "history"),
    "mid": MID_GROUPS,
    "post": ("organic",),
}
_NUMBER = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?\s*"


class Signatures:
    """Traces each stage once, for exactly one request, and wraps those traces in every form."""

    def __init__(
        self, model: StagedModel, manifest: Manifest, sources: Mapping[str, Source]
    ) -> None:
        """`sources` stand in for the model's tables."""

        def on_sources(method: Callable[..., Any]) -> Callable[..., Any]:
            return lambda batch, *rest: method(model.pull(batch, STOCK, sources=sources), *rest)

        self.manifest, self.job = manifest, manifest.job
        splits = tf.TensorSpec([2], tf.int64)
        specs = {stage: self._request_spec(groups) for stage, groups in STAGE_GROUPS.items()}
        self._pre = _trace(on_sources(model.pre), specs["pre"]) if model.pre_stage else None
        state = tf.TensorSpec.from_tensor(self._pre.structured_outputs) if self._pre else None
        self._state = state and tf.TensorSpec([1, *state.shape[1:]])
        self._mid = _trace(on_sources(model.mid), specs["mid"], splits, self._state)
        self._hidden = tf.TensorSpec([None, self._mid.structured_outputs[0].shape[1]])
        self._post = _trace(
            on_sources(model.post), specs["post"], splits, self._state, self._hidden
        )
        self.score_batch = batch_scorer(self.job, on_sources(model.call)).get_concrete_function()
        """From hashed columns and request splits, as the reader gives them, to each row's score."""

    def all(self) -> dict[str, Any]:
        names = self.manifest
        state = {names.state: tf.TensorSpec(self._state.shape[1:])} if self._state else {}
        forms: list[Any] = [("serving_default", "serving_hashed", self._whole, SCORED_GROUPS, {})]
        if self.job.model.kind == "pcdf":
            carried = {"pre": {}, "mid": state, "post": state | {names.hidden: self._hidden}}
            stages = {"pre": self._pre_stage, "mid": self._mid_stage, "post": self._post_stage}
            forms += [(s, f"{s}_hashed", stages[s], STAGE_GROUPS[s], carried[s]) for s in stages]
        if state:
            forms.append(("mid_post", "mid_post_hashed", self._mid_and_post, SCORED_GROUPS, state))

        ids = [c for c in names.inputs if names.inputs[c].buckets]
        signatures = {"hash": _signature(self._hash, self._specs(ids, raw=True, lengths=False))}
        for raw_name, hashed_name, function, groups, extra in forms:
            columns = self.job.columns(*groups)
            hashed = _signature(function, self._specs(columns, raw=False) | extra)
            signatures[hashed_name] = hashed
            signatures[raw_name] = _signature(
                lambda inputs, hashed=hashed: hashed(inputs | self._hash(inputs)),
                self._specs(columns, raw=True) | extra,
            )
        return {name: function for name, function in signatures.items() if function.outputs}

    def _whole(self, inputs: Tensors) -> Tensors:
        batch = self._batch(inputs)
        return self._score(
            inputs, batch, self._pre(self._seen("pre", batch)) if self._pre else None
        )

    def _mid_and_post(self, inputs: Tensors) -> Tensors:
        return self._score(inputs, self._batch(inputs), self._state_in(inputs))

    def _score(self, inputs: Tensors, batch: Tensors, state: tf.Tensor | None) -> Tensors:
        splits = self._splits(inputs)
        hidden, _ = self._mid(self._seen("mid", batch), splits, state)
        logits = self._post(self._seen("post", batch), splits, state, hidden)
        return {"score": probabilities(self.job, logits)}

    def _seen(self, stage: str, batch: Tensors) -> Tensors:
        return {key: batch[key] for key in self._keys(STAGE_GROUPS[stage])}

    def _keys(self, groups: tuple[str, ...]) -> list[str]:
        return [key for key, feature in self.job.inputs.items() if feature.group in groups]

    def _pre_stage(self, inputs: Tensors) -> Tensors:
        # Without a history there is nothing to prepare, but callers can chain the stages as ever.
        state = (
            self._pre(self._batch(inputs))[0] if self._pre else tf.zeros([0, self.job.model.dim])
        )
        return {self.manifest.state: state}

    def _mid_stage(self, inputs: Tensors) -> Tensors:
        hidden, logits = self._mid(
            self._batch(inputs), self._splits(inputs), self._state_in(inputs)
        )
        return {self.manifest.hidden: hidden, "mid_score": probabilities(self.job, logits)}

    def _post_stage(self, inputs: Tensors) -> Tensors:
        hidden = inputs[self.manifest.hidden]
        splits = _one_list(hidden)
        logits = self._post(self._batch(inputs), splits, self._state_in(inputs), hidden)
        return {"score": probabilities(self.job, logits)}

    def _state_in(self, inputs: Tensors) -> tf.Tensor | None:
        return inputs[self.manifest.state][None] if self._state else None

    def _hash(self, inputs: Tensors) -> Tensors:
        """The buckets of the ids among `inputs`, with -1 for a missing one."""
        calls = {
            known.name: (inputs[known.name], known.buckets, self.job.features[column].padding)
            for column, known in self.manifest.inputs.items()
            if known.buckets and known.name in inputs
        }
        return _together(_buckets, calls)

    def _both_views(self, inputs: Tensors) -> Tensors:
        """The model's two inputs for each column that is `both`. Every signature takes it raw."""
        job, ids, numbers = self.job, {}, {}
        for column, known in self.manifest.inputs.items():
            if job.features[column].both and known.name in inputs:
                keys = column, job.second_view(column)
                number, id = keys if job.features[column].kind == "number" else keys[::-1]
                ids[id], numbers[number] = (
                    (inputs[known.name], job.buckets(column)),
                    (inputs[known.name],),
                )
        return _together(_buckets, ids) | _together(_numbers, numbers)

    def _batch(self, inputs: Tensors) -> Tensors:
        """One request's hashed inputs, as the batch of one that the reader would make of them."""
        given = {c: known for c, known in self.manifest.inputs.items() if known.name in inputs}
        parallel = [
            [given[c].lengths or given[c].name for c in self.job.columns(group) if c in given]
            for group in ("ad", "history", "organic")
        ]
        checks = [_same_size(inputs, names) for names in parallel if len(names) > 1]
        with tf.control_dependencies(checks):
            inputs = dict(zip(inputs, tf.identity_n(list(inputs.values())), strict=True))
        padded = {name for names in self.job.padded_lists() for name in names}
        batch = {}
        hashed = {column: inputs[known.name] for column, known in given.items()}
        for key, values in (hashed | self._both_views(inputs)).items():
            column = self.job.column(key)
            feature, known = self.job.features[column], given[column]
            length = None if column in padded else self.job.length(column)
            if known.lengths:
                batch[key] = _ad_lists(values, inputs[known.lengths], length, known.lengths)
            elif feature.is_list:
                values = values[-length:] if length else values
                batch[key] = tf.RaggedTensor.from_row_splits(
                    values, _one_list(values), validate=False
                )
            else:
                batch[key] = values if feature.per_row else values[None]
        return without_padding(self.job, batch)

    def _splits(self, inputs: Tensors) -> tf.Tensor:
        ad = [self.manifest.inputs[column] for column in self.job.columns("ad")]
        return _one_list(inputs[ad[0].lengths or ad[0].name] if ad else tf.zeros([1]))

    def _specs(self, columns: list[str], raw: bool, lengths: bool = True) -> Tensors:
        specs = {}
        for column in columns:
            feature, known = self.job.features[column], self.manifest.inputs[column]
            shape = [None] if feature.per_row or feature.is_list else []
            dtype = known.dtype if raw or not known.buckets else "int64"
            specs[known.name] = tf.TensorSpec(shape, dtype)
            if known.lengths and lengths:
                specs[known.lengths] = tf.TensorSpec([None], tf.int64)
        return specs

    def _request_spec(self, groups: tuple[str, ...]) -> Tensors:
        specs = batching.batch_spec(self.job, self._keys(groups))
        for column, spec in specs.items():
            feature = self.job.features[self.job.column(column)]
            if feature.per_row:
                continue
            ragged = tf.RaggedTensorSpec([1, None], spec.dtype, ragged_rank=1)
            specs[column] = ragged if feature.is_list else tf.TensorSpec([1], spec.dtype)
        return specs


def _trace(function: Callable[..., Any], *specs: Any) -> Any:
    return tf.function(lambda *inputs: function(*inputs), autograph=False).get_concrete_function(
        *specs
    )


def _signature(function: Callable[..., Tensors], specs: Mapping[str, tf.TensorSpec]) -> Any:
    return _trace(function, {name: tf.TensorSpec.from_spec(s, name) for name, s in specs.items()})


def _buckets(ids: tf.Tensor, buckets: int, padding: str | None = None) -> tf.Tensor:
    if ids.dtype == tf.float32:  # only an exact whole number is an id
        whole = (tf.abs(ids) < EXACT_FLOAT32) & (tf.floor(ids) == ids)
        ids = tf.where(whole, tf.cast(tf.where(whole, ids, 0.0), tf.int64), tf.int64.min)
    is_text = ids.dtype == tf.string
    text = ids if is_text else tf.strings.as_string(ids)
    hashed = tf.strings.to_hash_bucket_fast(text, buckets)
    missing = tf.equal(ids, "" if is_text else tf.int64.min)
    if padding:
        missing |= tf.equal(text, padding)
    return tf.where(missing, tf.constant(-1, tf.int64), hashed)


def _numbers(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.string:
        return tf.strings.to_number(
            tf.where(tf.strings.regex_full_match(values, _NUMBER), values, "nan")
        )
    if values.dtype == tf.int64:
        return tf.where(values == tf.int64.min, float("nan"), tf.cast(values, tf.float32))
    return values


def _together(function: Callable[..., tf.Tensor], calls: Mapping[str, tuple[Any, ...]]) -> Tensors:
    """The results of an elementwise function, by name, for a tensor and any other arguments.

    Scalars or vectors that are alike go together, so that many take no more ops than two.
    """
    alike: dict[tuple[Any, ...], list[str]] = {}
    for name, (values, *others) in calls.items():
        alike.setdefault((values.dtype, values.shape.rank, *others), []).append(name)
    results: Tensors = {}
    for (_, rank, *others), names in alike.items():
        columns = [calls[name][0] for name in names]
        if len(columns) == 1:
            parts = [function(columns[0], *others)]
        elif rank == 0:
            parts = tf.unstack(function(tf.stack(columns), *others))
        else:
            parts = tf.split(
                function(tf.concat(columns, 0), *others), _sizes(columns), num=len(names)
            )
        results |= zip(names, parts, strict=True)
    return results


def _sizes(vectors: list[tf.Tensor]) -> tf.Tensor:
    runs = groupby(vectors, lambda vector: vector.dtype)
    return tf.concat([shape for _, run in runs for shape in tf.shape_n(list(run))], 0)


def _one_list(values: tf.Tensor) -> tf.Tensor:
    """The splits that put all `values` in one list."""
    return tf.pad(tf.shape(values, tf.int64)[:1], [[1, 0]])


def _ad_lists(
    values: tf.Tensor, lengths: tf.Tensor, most: int | None, name: str
) -> tf.RaggedTensor:
    """Each candidate's list, cut to its last `most` values."""
    fits = tf.reduce_all(lengths >= 0) & (tf.reduce_sum(lengths) == tf.size(values, tf.int64))
    check = _require(fits, f"{name} must add up to the number of values in its list.")
    with tf.control_dependencies([check]):
        ends = tf.cumsum(lengths)
    if most:
        kept = tf.minimum(lengths, most)
        values, ends = tf.gather(values, tf.ragged.range(ends - kept, ends).values), tf.cumsum(kept)
    return tf.RaggedTensor.from_row_splits(values, tf.pad(ends, [[1, 0]]), validate=False)


def _same_size(inputs: Tensors, names: list[str]) -> tf.Operation:
    sizes = _sizes([inputs[name] for name in names])
    message = f"These inputs must have one length: {', '.join(names)}. They have"
    return _require(tf.reduce_all(sizes == sizes[0]), message, sizes)


def _require(condition: tf.Tensor, *message: Any) -> tf.Operation:
    """Like `tf.debugging.Assert`, without its costly branch."""
    return tf.raw_ops.Assert(condition=condition, data=list(message), summarize=100)
