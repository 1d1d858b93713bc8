"""The two tf.data sources."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, repeat
from typing import Any

import tensorflow as tf

from light._native import core
from light.data.features import Part, Recipe, recipe
from light.data.options import Options
from light.data.plan import make_plan
from light.data.sampling import with_text_lists
from light.data.specs import FILE, POSITION, REQUEST_SPLITS, ROW
from light.data.stores import Files, list_files
from light.errors import InputError
from light.ops.library import kernels


@dataclass(frozen=True)
class _Tensor:
    """Where the op finds one tensor among core's outputs."""

    spec: tf.TypeSpec
    source: int
    ragged_rank: int = 0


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
    settings = Options(**options)
    recipes = _recipes(features, sequence_features or {})
    for name in shared or ():
        for part in _look_up(recipes, name, "shared").parts:
            part.column.shared = True
    parts = [part for each in recipes.values() for part in each.parts]

    listed = list_files(files, timeout=settings.timeout)
    plan = make_plan(listed, [part.column for part in parts], batch_size, settings)
    if plan.source == core.Source.EXAMPLES:
        plan.columns = with_text_lists(plan.columns, listed, settings)
    plan.aligned = [_aligned(recipes, names, parts) for names in aligned if names]
    plan.request_splits, plan.places = shared is not None, places
    if places and settings.shard:
        raise InputError("places counts the files of the whole log, so it cannot go with shard.")

    rows = _static_rows(batch_size, settings)
    sources = accumulate(chain((1 + part.ragged_rank for part in parts), repeat(1)), initial=0)
    layout: dict[str, Any] = {}
    for name, each in recipes.items():
        tensors = tuple(_Tensor(p.spec(rows), next(sources), p.ragged_rank) for p in each.parts)
        layout[name] = tensors if each.finish else tensors[0]
    if plan.request_splits:
        layout[REQUEST_SPLITS] = _Tensor(tf.TensorSpec([None], tf.int64), next(sources))
    for key in (FILE, ROW) if places else ():
        layout[key] = _Tensor(tf.TensorSpec([rows], tf.int64), next(sources))
    if positions:
        layout[POSITION] = _Tensor(tf.TensorSpec([], tf.string), -1)
    dataset = _dataset(plan, layout)

    finishers = {name: each.finish for name, each in recipes.items() if each.finish}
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
    shape = [] if batch_size is None else [_static_rows(batch_size, settings)]
    return _dataset(plan, _Tensor(tf.TensorSpec(shape, tf.string), 0))


def _static_rows(batch_size: int, options: Options) -> int | None:
    return batch_size if options.drop_remainder and not options.group_by else None


def _dataset(plan: core.Plan, layout: Any) -> tf.data.Dataset:
    tensors = tf.nest.flatten(layout)
    variant = kernels.light_dataset(
        plan.serialize(),
        sources=[tensor.source for tensor in tensors],
        ragged_ranks=[tensor.ragged_rank for tensor in tensors],
        output_types=[tf.variant if t.ragged_rank else t.spec.dtype for t in tensors],
        output_shapes=[None if t.ragged_rank else t.spec.shape for t in tensors],
    )
    structure = tf.nest.map_structure(lambda tensor: tensor.spec, layout)
    # There is nothing to tune, and closing an iterator can wait for the tuner's next turn, which
    # after a long epoch is up to a minute away.
    untuned = tf.data.Options()
    untuned.autotune.enabled = False
    return tf.data.experimental.from_variant(variant, structure).with_options(untuned)


def _recipes(features: Mapping[str, object], lists: Mapping[str, object]) -> dict[str, Recipe]:
    if not features and not lists:
        raise InputError("features is empty. Name at least one column.")
    if both := features.keys() & lists.keys():
        raise InputError(f'"{min(both)}" is in both features and sequence_features.')
    return {name: recipe(name, spec, name in lists) for name, spec in {**features, **lists}.items()}


def _look_up(recipes: Mapping[str, Recipe], name: str, argument: str) -> Recipe:
    if name not in recipes:
        raise InputError(f'{argument} names "{name}", which is not among the features.')
    return recipes[name]


def _aligned(recipes: Mapping[str, Recipe], names: Sequence[str], parts: list[Part]) -> list[int]:
    chosen = [_look_up(recipes, name, "aligned").parts[-1] for name in names]
    if len({part.column.shared for part in chosen}) > 1 or any(p.column.sequence for p in chosen):
        raise InputError(
            f"{', '.join(names)} cannot be aligned: all or none of them must be shared, "
            "and none may be in sequence_features."
        )
    return [parts.index(part) for part in chosen]
