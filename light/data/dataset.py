"""The two tf.data sources."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from light._native import core
from light.data.options import Options
from light.data.plan import make_plan
from light.data.reading import Output, prepare, static_rows
from light.data.stores import Files, list_files
from light.errors import InputError
from light.ops.library import kernels

_DTYPES = {core.Value.INT64: tf.int64, core.Value.ID: tf.int64, core.Value.BYTES: tf.string}


def read(
    files: Files,
    features: Mapping[str, object],
    batch_size: int,
    *,
    sequence_features: Mapping[str, object] | None = None,
    shared: Collection[str] | None = None,
    aligned: Iterable[Sequence[str]] = (),
    positions: bool = False,
    places: bool = False,
    **options: Any,
) -> tf.data.Dataset:
    """Batches of features from the files of a log, as a dataset of dicts.

    Args:
        files: A path, folder, glob or URL, or a list of them.
        features: A `tf.io` spec, `Hashed`, `Number` or `Label` for each column. For `tf.io` specs
            a batch equals `tf.io.parse_example` of the same records.
        batch_size: Rows in a batch. With `group_by`, as many whole requests as fit, or one.
        sequence_features: Specs for the feature lists of SequenceExamples.
        shared: Features that the rows of a request have in common. They come once a request, and
            `batch[REQUEST_SPLITS]` says where each request's rows start.
        aligned: Sets of list features that must be equally long in each row.
        positions: Adds `batch[POSITION]`, which the option `start` takes to go on from there.
        places: Adds `batch[FILE]` and `batch[ROW]`, which say where each row is stored.
        **options: The fields of `Options`, such as `shuffle_buffer`, `epochs` and `shard`.
    """
    plan, _, recipes, layout = prepare(
        files,
        features,
        batch_size,
        sequence_features=sequence_features,
        shared=shared,
        aligned=aligned,
        positions=positions,
        places=places,
        **options,
    )
    finishers = {name: each.finish for name, each in recipes.items() if each.finish}
    dataset = _dataset(
        plan, {name: parts if name in finishers else parts[0] for name, parts in layout.items()}
    )
    if not finishers:
        return dataset

    @tf.autograph.experimental.do_not_convert
    def finish(batch: dict[str, Any]) -> dict[str, Any]:
        return batch | {name: finisher(*batch[name]) for name, finisher in finishers.items()}

    return dataset.map(finish).prefetch(1)


def records(files: Files, batch_size: int | None = None, **options: Any) -> tf.data.Dataset:
    """The serialized records of TFRecord files: one by one, or in batches. Options as in `read`."""
    settings = Options(**options)
    listed = list_files(files, timeout=settings.timeout)
    if batch_size is None and settings.group_by:
        raise InputError("group_by keeps rows in one batch, so it needs a batch_size.")
    plan = make_plan(listed, None, 1 if batch_size is None else batch_size, settings)
    shape = () if batch_size is None else (static_rows(batch_size, settings),)
    return _dataset(plan, Output(0, core.Value.BYTES, shape))


def _spec(output: Output) -> tf.TypeSpec:
    dtype, rank = _DTYPES.get(output.value, tf.float32), output.ragged_rank
    if rank:
        return tf.RaggedTensorSpec([output.shape[0]] + [None] * rank, dtype, rank)
    return tf.TensorSpec(output.shape, dtype)


def _dataset(plan: core.Plan, layout: Any) -> tf.data.Dataset:
    outputs = tf.nest.flatten(layout)
    variant = kernels.light_dataset(
        plan.serialize(),
        sources=[output.source for output in outputs],
        ragged_ranks=[output.ragged_rank for output in outputs],
        output_types=[tf.variant if o.ragged_rank else _spec(o).dtype for o in outputs],
        output_shapes=[None if o.ragged_rank else _spec(o).shape for o in outputs],
    )
    structure = tf.nest.map_structure(_spec, layout)
    # There is nothing to tune, and closing an iterator can wait for the tuner's next turn, which
    # after a long epoch is up to a minute away.
    untuned = tf.data.Options()
    untuned.autotune.enabled = False
    return tf.data.experimental.from_variant(variant, structure).with_options(untuned)
