"""What each feature is worth: how much worse a model scores once that feature is shuffled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from light.data.stores import File
from light.job import Job
from light.job.schema import SCORED_GROUPS, SEQUENCE_GROUPS
from light.logs.progress import Progress
from light.logs.scoring import Batch, Evaluator, Scorer, batch_bytes

SAMPLE_ROWS = 100_000
"""The sample is scored once for each feature. So many rows fix an AUC to about its third digit."""
SAMPLE_BYTES = 128 << 20
"""For logs with long histories."""


def importance(
    job: Job, scorer: Scorer, files: Sequence[File], rows: int, progress: Progress | None
) -> dict[str, Any]:
    """The rise in log loss and the fall in AUC for each feature, the most valuable first.

    `rows` is the number that the files hold.
    """
    evaluator = Evaluator(job, scorer)
    first = next(evaluator.batches(files, True))
    fitting = SAMPLE_BYTES * len(first[job.data.label]) / batch_bytes(first)
    share = min(min(SAMPLE_ROWS, fitting) / rows, 1.0)
    sample = list(evaluator.batches(files, True, share)) or [first]  # of a few huge requests
    before = evaluator.metrics(evaluator.score(sample), True)
    if before is None:
        return {}
    found, features = {}, job.columns(*SCORED_GROUPS)
    for done, name in enumerate(features):
        if progress:
            progress("Shuffling features", done, len(features))
        after = evaluator.metrics(evaluator.score(_shuffled(job, sample, name)), True)
        assert after
        lost = None if before.auc is None or after.auc is None else before.auc - after.auc
        found[name] = {"auc": lost, "log_loss": after.log_loss - before.log_loss}
    return dict(sorted(found.items(), key=lambda item: -(item[1]["log_loss"] or 0)))


def _shuffled(job: Job, sample: list[Batch], name: str) -> list[Batch]:
    """Values move all over the sample, since the rows of one batch may be much alike.

    The lists of a history or of organic results keep their lengths, which they have in common.
    """
    by_entry = job.features[name].group in SEQUENCE_GROUPS
    batches = [dict(batch) for batch in sample]
    for key in (key for key in job.inputs if job.column(key) == name):
        columns = [batch[key].values if by_entry else batch[key] for batch in batches]
        whole, ends = tf.concat(columns, 0), np.cumsum([column.shape[0] for column in columns])
        order = np.random.default_rng(0).permutation(ends[-1])  # the same for both views of it
        for batch, own in zip(batches, np.split(order, ends[:-1]), strict=True):
            column = tf.gather(whole, own)
            batch[key] = batch[key].with_values(column) if by_entry else column
    return list(batches)
