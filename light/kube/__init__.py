"""A training run as a Volcano Job. Imports no TensorFlow."""

from light.kube.manifest import Cluster, Secret, Toleration, Volume, volcano_job

__all__ = ["Cluster", "Secret", "Toleration", "Volume", "volcano_job"]
