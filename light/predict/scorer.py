"""Scores with an export's weights, on the fused kernels where they give its scores."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import light.data
from light.errors import InputError
from light.export.loading import load
from light.job import Job
from light.logs.scoring import batch_scorer
from light.models import ClickModel
from light.train.build import architecture

TOLERANCE = 1e-5

Scorer = Callable[[Mapping[str, Any], tf.Tensor], tf.Tensor]


def export_scorer(export: Path, job: Job, features: Mapping[str, Any], splits: tf.Tensor) -> Scorer:
    """The job's model with the export's weights, if it matches the export on this batch.

    It does not when the export has layers of the user's own, or comes from a release whose model
    differed. The export's stock ops then do the work.
    """
    try:
        loaded = load(export)
    except (OSError, tf.errors.OpError, RuntimeError, IndexError) as error:
        raise InputError(f"The export {export} is damaged: {light.data.explain(error)}") from None
    model = ClickModel(architecture(job))
    stored = getattr(loaded, "tables", {})  # in format 1 the table is among the weights
    weights = [each for each in model.variables if not stored or each is not model.encoder.table]
    if [weight.shape for weight in weights] == [weight.shape for weight in loaded.weights]:
        for weight, exported in zip(weights, loaded.weights, strict=True):
            weight.value.assign(exported)
        sources = {name: table.exported(stored) for name, table in model.encoder.tables.items()}
        fused = batch_scorer(
            job, lambda batch, at: model.call(model.pull(batch, sources=sources), at)
        )
        gap = np.abs(fused(features, splits) - loaded.score_batch(features, splits)).max()
        if gap <= TOLERANCE:
            return fused
    return lambda features, splits: loaded.score_batch(features, splits)
