"""Jobs: their schema, their files, and their inference from data. Imports no TensorFlow."""

from light.job.file import dump, load, validate
from light.job.inference.rules import Inference, infer
from light.job.schema import Data, Feature, Follow, Job, Model, Train

__all__ = [
    "Data",
    "Feature",
    "Follow",
    "Inference",
    "Job",
    "Model",
    "Train",
    "dump",
    "infer",
    "load",
    "validate",
]
