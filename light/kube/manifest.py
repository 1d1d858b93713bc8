"""The Volcano Job: one pod for each worker, all scheduled at once or not at all."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from light import job as jobs
from light.errors import InputError
from light.gpu import Memory

GRACE_SECONDS = 120
"""From SIGTERM to SIGKILL: the time for the last checkpoint."""

_JOB_FOLDER, _JOB_ANNOTATION = "/etc/light", "light-tf/job"
_ANNOTATION_BYTES = 250_000
_NAME = re.compile(r"[a-z]([-a-z0-9]{0,48}[a-z0-9])?")  # pods add to it, and end within 63


class Volume(NamedTuple):
    """A PersistentVolumeClaim, and where each pod has it."""

    claim: str
    path: str


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """What a run asks of the cluster. Resources are for each worker."""

    name: str
    image: str
    queue: str = "default"
    namespace: str | None = None
    workers: int = 1
    restarts: int = 3
    cpu: str = "4"
    memory: str = "16Gi"
    gpu_memory: Memory | None = None
    """None for a run without GPUs."""
    mig: bool = False
    volumes: tuple[Volume, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()


def volcano_job(job: jobs.Job, arguments: list[str], cluster: Cluster) -> dict[str, Any]:
    """Runs `light train` on the job, which travels in the manifest, and `arguments`."""
    if not _NAME.fullmatch(cluster.name):
        raise InputError(
            f'"{cluster.name}" cannot name a Job. Give --name: up to 50 lowercase letters, digits '
            "and dashes, with a letter first."
        )
    namespace = {"namespace": cluster.namespace} if cluster.namespace else {}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": cluster.name, **namespace},
        "spec": {
            "schedulerName": "volcano",
            "queue": cluster.queue,
            "minAvailable": cluster.workers,
            "maxRetry": cluster.restarts + 1,  # the Job fails on reaching it
            # These give each pod its rank and the others' names, and keep strangers out.
            "plugins": {"env": [], "svc": []},
            "policies": [{"events": ["PodEvicted", "PodFailed"], "action": "RestartJob"}],
            "tasks": [
                {
                    "name": "worker",
                    "replicas": cluster.workers,
                    "template": _pod(job, arguments, cluster),
                }
            ],
        },
    }


def _pod(job: jobs.Job, arguments: list[str], cluster: Cluster) -> dict[str, Any]:
    text = jobs.dump(job)
    if len(text.encode()) > _ANNOTATION_BYTES:
        raise InputError(
            f"A job must be under {_ANNOTATION_BYTES:,} bytes to travel with its pods."
        )
    annotation = {"fieldPath": f"metadata.annotations['{_JOB_ANNOTATION}']"}
    job_file = {"items": [{"path": "job.yaml", "fieldRef": annotation}]}
    volumes = [{"name": "job", "downwardAPI": job_file}]
    mounts = [{"name": "job", "mountPath": _JOB_FOLDER}]
    for index, volume in enumerate(cluster.volumes):
        source: Any = {"claimName": volume.claim}
        volumes.append({"name": f"volume-{index}", "persistentVolumeClaim": source})
        mounts.append({"name": f"volume-{index}", "mountPath": volume.path})
    container = {
        "name": "worker",
        "image": cluster.image,
        "command": ["python", "-m", "light.train"],
        "args": [f"{_JOB_FOLDER}/job.yaml", *map(_literal, arguments)],
        "env": [{"name": name, "value": _literal(value)} for name, value in cluster.environment],
        "resources": _resources(cluster),
        "volumeMounts": mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    mode = {"volcano.sh/vgpu-mode": "mig"} if cluster.mig else {}
    return {
        "metadata": {"annotations": {**mode, _JOB_ANNOTATION: text}},
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "automountServiceAccountToken": False,
            "containers": [container],
            "volumes": volumes,
        },
    }


def _resources(cluster: Cluster) -> dict[str, Any]:
    limits: dict[str, str | int] = {"memory": cluster.memory}
    if memory := cluster.gpu_memory:
        limits["volcano.sh/vgpu-number"] = 1
        if memory.percent:
            limits["volcano.sh/vgpu-memory-percentage"] = max(round(memory.percent), 1)
        else:
            limits["volcano.sh/vgpu-memory"] = memory.mebibytes
    return {"requests": {"cpu": cluster.cpu, **limits}, "limits": limits}


def _literal(text: str) -> str:
    """Kubernetes would expand $(NAME)."""
    return text.replace("$", "$$")
