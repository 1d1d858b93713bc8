"""What `read` and `arrays` share: from their arguments to a plan, and the layout of a batch."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

from light._native import core
from light.data.features import recipe
from light.data.options import Options
from light.data.plan import make_plan
from light.data.recipe import Part, Recipe
from light.data.sampling import with_text_lists
from light.data.specs import FILE, POSITION, REQUEST_SPLITS, ROW
from light.data.stores import Files, list_files
from light.errors import InputError

POSITION_SOURCE = -1


@dataclass(frozen=True)
class Output:
    """Where one array of a batch lies among core's outputs, and what it is like."""

    source: int
    """The index of its values. Its splits follow, innermost first."""
    value: core.Value
    shape: tuple[int | None, ...]
    """Of a ragged one, only the first dimension counts."""
    ragged_rank: int = 0


class Reading(NamedTuple):
    plan: core.Plan
    options: Options
    recipes: dict[str, Recipe]
    layout: dict[str, tuple[Output, ...]]
    """For each key of a batch, an output for each of its parts."""


def prepare(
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
) -> Reading:
    """Checks the arguments of `read` or `arrays`, and lists the files."""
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

    rows = static_rows(batch_size, settings)
    sources = accumulate(chain((1 + part.ragged_rank for part in parts), repeat(1)), initial=0)
    layout = {
        name: tuple(
            Output(next(sources), part.column.value, (rows, *part.cell_shape), part.ragged_rank)
            for part in each.parts
        )
        for name, each in recipes.items()
    }
    if plan.request_splits:
        layout[REQUEST_SPLITS] = (Output(next(sources), core.Value.INT64, (None,)),)
    for key in (FILE, ROW) if places else ():
        layout[key] = (Output(next(sources), core.Value.INT64, (rows,)),)
    if positions:
        layout[POSITION] = (Output(POSITION_SOURCE, core.Value.BYTES, ()),)
    return Reading(plan, settings, recipes, layout)


def static_rows(batch_size: int, options: Options) -> int | None:
    return batch_size if options.drop_remainder and not options.group_by else None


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
