"""The Volcano Job: one pod for each worker, all scheduled at once or not at all."""

import math
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from light import job as jobs
from light.errors import InputError
from light.gpu import Memory

GRACE_SECONDS = 120
"""From SIGTERM to SIGKILL: the time for the last checkpoint."""

_JOB_FOLDER = "/etc/light"
_ANNOTATIONS = {"job.yaml": "light-tf/job", "layers.py": "light-tf/layers"}  # by file in there
_HADOOP_FOLDER = "/etc/hadoop/conf"
_ANNOTATION_BYTES = 250_000
_NAME = re.compile(r"[a-z]([-a-z0-9]{0,48}[a-z0-9])?")  # a pod's name adds to it; 63 at most


class Volume(NamedTuple):
    """A PersistentVolumeClaim, and where each pod has it."""

    claim: str
    path: str


class Secret(NamedTuple):
    """Its keys become files in `path`, or without one, environment variables."""

    name: str
    path: str | None = None


class Toleration(NamedTuple):
    """Admits the pods to nodes with this taint. With no value or no effect, any will do."""

    key: str
    value: str | None = None
    effect: str | None = None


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
    gpu_memory_factor: int = 1
    """The MiB in one unit of `vgpu-memory`: the device plugin's `gpuMemoryFactor`."""
    mig: bool = False
    volumes: tuple[Volume, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    secrets: tuple[Secret, ...] = ()
    hadoop_conf: str | None = None
    """A ConfigMap with core-site.xml and its like."""
    tolerations: tuple[Toleration, ...] = ()
    pull_secrets: tuple[str, ...] = ()
    service_account: str | None = None


def volcano_job(
    job: jobs.Job, arguments: list[str], cluster: Cluster, layers: str | None = None
) -> dict[str, Any]:
    """Runs `light train` with `arguments`. The job and the source of `layers` travel with it."""
    if not _NAME.fullmatch(cluster.name):
        raise InputError(
            f'"{cluster.name}" cannot name a Job. Give --name: up to 50 lowercase letters, digits '
            "and dashes, with a letter first."
        )
    files = {"job.yaml": jobs.dump(job)}
    if layers is not None:
        files["layers.py"], arguments = layers, [*arguments, f"--layers={_JOB_FOLDER}/layers.py"]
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
                    "template": _pod(files, arguments, cluster),
                }
            ],
        },
    }


def _pod(files: dict[str, str], arguments: list[str], cluster: Cluster) -> dict[str, Any]:
    if len("".join(files.values()).encode()) > _ANNOTATION_BYTES:
        what = "A job with its --layers" if "layers.py" in files else "A job"
        raise InputError(
            f"{what} must be under {_ANNOTATION_BYTES:,} bytes to travel with its pods."
        )
    sources = _volume_sources(files, cluster)
    hadoop = [("HADOOP_CONF_DIR", _HADOOP_FOLDER)] if cluster.hadoop_conf else []
    variables = dict([*hadoop, *cluster.environment])
    container = {
        "name": "worker",
        "image": cluster.image,
        "command": ["python", "-m", "light.train"],
        "args": [f"{_JOB_FOLDER}/job.yaml", *map(_literal, arguments)],
        "env": [{"name": name, "value": _literal(value)} for name, value in variables.items()],
        "envFrom": [{"secretRef": {"name": name}} for name, path in cluster.secrets if not path],
        "resources": _resources(cluster),
        "volumeMounts": [{"name": f"volume-{i}", "mountPath": p} for i, p in enumerate(sources)],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    mode = {"volcano.sh/vgpu-mode": "mig"} if cluster.mig else {}
    # Light never calls Kubernetes, so only an account that the user names may bring its token.
    account: dict[str, Any] = {"automountServiceAccountToken": False}
    if cluster.service_account:
        account = {"serviceAccountName": cluster.service_account}
    return {
        "metadata": {
            "annotations": mode | {_ANNOTATIONS[name]: text for name, text in files.items()}
        },
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            **account,
            "imagePullSecrets": [{"name": name} for name in cluster.pull_secrets],
            "tolerations": list(map(_toleration, cluster.tolerations)),
            "containers": [container],
            "volumes": [{"name": f"volume-{i}", **s} for i, s in enumerate(sources.values())],
        },
    }


def _volume_sources(files: Iterable[str], cluster: Cluster) -> dict[str, dict[str, Any]]:
    """By the folder in which each appears."""
    items = [
        {"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['{_ANNOTATIONS[name]}']"}}
        for name in files
    ]
    mounts: list[tuple[str, dict[str, Any]]] = [(_JOB_FOLDER, {"downwardAPI": {"items": items}})]
    mounts += [(v.path, {"persistentVolumeClaim": {"claimName": v.claim}}) for v in cluster.volumes]
    mounts += [(s.path, {"secret": {"secretName": s.name}}) for s in cluster.secrets if s.path]
    if cluster.hadoop_conf:
        mounts.append((_HADOOP_FOLDER, {"configMap": {"name": cluster.hadoop_conf}}))
    sources: dict[str, dict[str, Any]] = {}
    for path, source in mounts:
        if sources.setdefault(posixpath.normpath(path), source) != source:
            raise InputError(f"Two things would be mounted at {path}. Give one another path.")
    return sources


def _toleration(toleration: Toleration) -> dict[str, str]:
    given = {name: text for name, text in toleration._asdict().items() if text}
    return given | {"operator": "Equal" if toleration.value else "Exists"}


def _resources(cluster: Cluster) -> dict[str, Any]:
    """Volcano places a pod only on a node that advertises all that it asks for. None advertises
    `vgpu-memory-percentage`, and a `vgpu-number` with no memory gets a whole card."""
    limits: dict[str, str | int] = {"memory": cluster.memory}
    if memory := cluster.gpu_memory:
        limits["volcano.sh/vgpu-number"] = 1
        if memory.mebibytes:
            units = math.ceil(memory.mebibytes / cluster.gpu_memory_factor)
            limits["volcano.sh/vgpu-memory"] = units
        elif memory.percent < 100 or cluster.mig:
            what = "a MIG instance" if cluster.mig else "a part of a card"
            raise InputError(f"Volcano grants {what} only by size. Give --gpu-memory, like 6GiB.")
    return {"requests": {"cpu": cluster.cpu, **limits}, "limits": limits}


def _literal(text: str) -> str:
    """Kubernetes would expand $(NAME)."""
    return text.replace("$", "$$")
