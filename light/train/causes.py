"""Looks for the cause of a model that is not fit to export."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf

from light.job import Feature, Job
from light.job.inference.ranking import auc
from light.job.schema import SCORED_GROUPS, SEQUENCE_GROUPS
from light.logs.scoring import Batch, Evaluator
from light.train.state import State

PARTS = 20
"""A sample is cut into so many runs of rows, to compare their click rates."""
UNEVEN = 10.0
"""If those vary so many times more than by chance, the log is ordered by its label."""
FEW_STEPS = 200
"""Dense weights are averaged over about 50 steps, and need a few times that to move far."""
BATCHES = 100
CLICKS = 200
"""Features are tried on batches that hold so many rows of each class, or on `BATCHES`."""
AUC_LOSS = 0.02
"""A model that loses no more AUC than this without a feature does not need it."""


def of_miscalibration(state: State, labels: np.ndarray) -> str:
    """`labels` are those of a sample, in the log's order."""
    parts, rate = np.array_split(labels, min(PARTS, len(labels))), labels.mean()
    spread = np.mean([len(part) * (part.mean() - rate) ** 2 for part in parts])
    if spread > UNEVEN * rate * (1 - rate):
        low, high = (extreme(part.mean() for part in parts) for extreme in (min, max))
        return (
            f'The log is ordered by "{state.job.data.label}", or by something that goes with it: '
            f"the click rate of its parts runs from {low:.3g} to {high:.3g}, and the model follows "
            "the rows that came last. Shuffle the log's rows, or raise train.shuffle_buffer from "
            f"{state.job.train.shuffle_buffer:,} to about {state.setup.rows:,}."
        )
    rates = "train.learning_rate and train.table_learning_rate"
    if state.steps < FEW_STEPS:
        return (
            f"The likely cause is too few steps: it took {state.steps:,}. Raise train.epochs or "
            f"lower train.batch_size, and check {rates}."
        )
    return f"The likely cause is a learning rate that is too high or too low: check {rates}."


def of_perfection(evaluator: Evaluator, batches: Iterable[Batch]) -> str:
    """Blanks one feature after another, and keeps only those that the model cannot do without.

    That finds columns which tell only together, and one of several that each tell alone.
    """
    job, sample = evaluator.job, _enough(evaluator.job, batches)

    def auc_without(names: Collection[str]) -> float:
        rows = evaluator.score(_blanked(job, batch, names) for batch in sample)
        return auc(rows.labels, rows.scores, rows.weights) or 0.5

    features, spare, floor = job.columns(*SCORED_GROUPS), list[str](), auc_without([]) - AUC_LOSS
    for name in features:
        if auc_without([*spare, name]) >= floor:
            spare.append(name)
    needed = [name for name in features if name not in spare]
    lists = [name for name in needed or features if job.features[name].group in SEQUENCE_GROUPS]
    if not (named := " and ".join(f'"{name}"' for name in needed or lists)):
        return "Look for a column that is only known after the click, and leave it out."
    found = f"The likely cause is {named}, from which the model can tell the label."
    if lists:
        return f"{found} A history must hold only what came before its request, not its clicks."
    return f"{found} Leave out a column that is only known after the click, with --ignore."


def _enough(job: Job, batches: Iterable[Batch]) -> list[Batch]:
    sample, counts = [], np.zeros(2)
    for batch in islice(batches, BATCHES):
        sample.append(batch)
        counts += np.bincount(batch[job.data.label].numpy() > 0, minlength=2)
        if counts.min() >= CLICKS:
            break
    return sample


def _blanked(job: Job, batch: Batch, names: Collection[str]) -> Batch:
    inputs = ((key, feature) for key, feature in job.inputs.items() if job.column(key) in names)
    return {**batch, **{key: _blank(feature, batch[key]) for key, feature in inputs}}


def _blank(feature: Feature, column: Any) -> Any:
    """Ids become missing, and numbers their median: a model may never have met a missing one."""
    values = getattr(column, "flat_values", column)
    if feature.kind == "number":
        known = values.numpy()[np.isfinite(values)]
        blank = tf.fill(values.shape, np.float32(np.median(known) if len(known) else np.nan))
    else:
        blank = tf.fill(values.shape, np.int64(-1))
    return column.with_flat_values(blank) if feature.is_list else blank
