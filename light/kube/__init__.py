"""A training run as a Volcano Job. Imports no TensorFlow."""

from light.kube.manifest import Cluster, Volume, volcano_job

__all__ = ["Cluster", "Volume", "volcano_job"]
