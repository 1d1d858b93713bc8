"""The jobs that a comparison trains."""

from collections.abc import Sequence
from typing import get_args

from light.job import Job, validate
from light.job.schema import ModelKind

LOGISTIC = "logistic"
MODELS = (LOGISTIC, *get_args(ModelKind))


def variants(job: Job, models: Sequence[str], ablate: bool) -> dict[str, Job]:
    """The job for each model, by the name that the table shows."""
    jobs = {
        name: changed(job, model={"kind": "pcdf" if name == LOGISTIC else name}) for name in models
    }
    if ablate and job.columns("history"):
        short = {"kind": "pcdf", "long": job.model.short}
        jobs["pcdf, no long history"] = changed(job, model=short)
    if ablate and job.columns("organic"):
        kept = {name: f for name, f in job.features.items() if f.group != "organic"}
        without = job.model_copy(update={"features": kept})
        jobs["pcdf, no organic results"] = changed(without, model={"kind": "pcdf"})
    return jobs


def obstacle(job: Job, model: str) -> str | None:
    """Why this model cannot be trained on the job, or would only repeat another."""
    if model not in ("sim", "eta"):
        return None
    if not job.columns("history"):
        return "without a history it is the same as din"
    if not set(map(job.table, job.columns("history"))) & set(map(job.table, job.columns("ad"))):
        return "no history column is like an ad column"
    if model == "sim" and not job.model.category:
        return "it needs model.category"
    return None


def changed(job: Job, **sections: dict[str, object]) -> Job:
    return validate(job.model_dump(), sections)
