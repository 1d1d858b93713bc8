"""`light kube`"""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from light import job as jobs
from light.cli.command import plain_errors, whole_number
from light.cli.flags import add_layers_flag
from light.data.stores import paths
from light.gpu import Memory
from light.job.file import SPLITS
from light.kube.manifest import Cluster, Secret, Toleration, Volume, volcano_job
from light.train.layers import source_of

DESCRIPTION = "Prints a Volcano Job that trains JOB.yaml. Pipe it to `kubectl apply -f -`."
RUNS = Volume("light-runs", "/runs")
_QUANTITY = r"\d+(\.\d+)?([mkMGT]|[KMGT]i)?"
_OBJECT = r"[a-z0-9](?:[-.a-z0-9]*[a-z0-9])?"
_TOLERATION = r"([\w./-]+)(?:=([\w.-]+))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?"
_TEXT_TAG = "tag:yaml.org,2002:str"


class _Dumper(yaml.SafeDumper):
    """Shows the job file as its lines, and quotes what only Kubernetes takes for a number or a
    boolean, such as 1e3 and y."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        if tag == _TEXT_TAG and re.fullmatch(r"[yYnN]|[-+.]*\d.*", value):
            style = "'"
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("light kube", description=DESCRIPTION)
    add = parser.add_argument
    add("job", type=Path, metavar="JOB.yaml")
    add("--image", default="light-tf", help="built from pipelines/Dockerfile; default: light-tf")
    add("--output", metavar="DIR", help=f"default: {RUNS.path}/NAME, on the claim {RUNS.claim}")
    add("--name", help="default: light-JOB")
    add("--namespace")
    add("--queue", default=Cluster.queue, help="Volcano's; default: %(default)s")
    add("--workers", type=whole_number(1), default=Cluster.workers, metavar="N", help="pods")
    add("--restarts", type=whole_number(0), default=Cluster.restarts, metavar="N")
    add("--init-from", metavar="DIR")
    add_layers_flag(add)
    add("--mixed-precision", action="store_true")
    name = _like(_OBJECT, "my-name")
    add("--service-account", type=name, metavar="NAME")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--pull-secret", type=name, metavar="NAME", help="for the image's registry", **repeated)
    taint = _like(_TOLERATION, "nvidia.com/gpu or team=ads:NoSchedule")
    add("--toleration", type=taint, metavar="KEY[=VALUE][:EFFECT]", **repeated)
    add = parser.add_argument_group("for each worker").add_argument
    quantity = _like(_QUANTITY, "4, 500m or 16Gi")
    add("--cpu", type=quantity, default=Cluster.cpu, help="default: %(default)s")
    add("--memory", type=quantity, default=Cluster.memory, help="default: %(default)s")
    add("--gpu-memory", default="100%", metavar="SIZE", help="like 6GiB; default: a whole card")
    factor = "the vGPU device plugin's gpuMemoryFactor; default: 1"
    add("--gpu-memory-factor", type=whole_number(1), metavar="N", help=factor)
    add("--no-gpu", action="store_true", help="train on the CPU")
    add("--mig", action="store_true", help="share cards as MIG instances")
    volume, variable = _like("[^:]+:/.*", "logs:/data"), _like(r"\w+=.*", "HADOOP_USER_NAME=ads")
    add("--volume", type=volume, metavar="CLAIM:PATH", **repeated)
    add("--env", type=variable, metavar="NAME=VALUE", **repeated)
    secret = _like(f"{_OBJECT}(:/.*)?", "s3-keys or keytab:/etc/keytab")
    add("--secret", type=secret, metavar="NAME[:PATH]", help="as variables, or files", **repeated)
    add("--hadoop-conf", type=name, metavar="CONFIGMAP", help="becomes HADOOP_CONF_DIR")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    flags = parse(arguments)
    with plain_errors():
        job = jobs.load(flags.job)
        stem = re.sub("[^a-z0-9]+", "-", flags.job.stem.lower())
        name = flags.name or f"light-{stem}"[:50].strip("-")
        volumes = [Volume(*text.split(":", 1)) for text in flags.volume]
        output = paths.run_folder(flags.output or f"{RUNS.path}/{name}")
        if not _reachable(output, volumes):  # or the results would end with their pod
            volumes.append(RUNS._replace(path=output) if flags.output else RUNS)
        cluster = Cluster(
            name=name,
            image=flags.image,
            queue=flags.queue,
            namespace=flags.namespace,
            workers=flags.workers,
            restarts=flags.restarts,
            cpu=flags.cpu,
            memory=flags.memory,
            gpu_memory=None if flags.no_gpu else Memory.parse(flags.gpu_memory),
            gpu_memory_factor=flags.gpu_memory_factor or Cluster.gpu_memory_factor,
            mig=flags.mig,
            volumes=tuple(volumes),
            environment=tuple(tuple(text.split("=", 1)) for text in flags.env),
            secrets=tuple(Secret(*text.split(":", 1)) for text in flags.secret),
            hadoop_conf=flags.hadoop_conf,
            tolerations=tuple(Toleration(*re.findall(_TOLERATION, t)[0]) for t in flags.toleration),
            pull_secrets=tuple(flags.pull_secret),
            service_account=flags.service_account,
        )
        options = [f"--output={output}", *["--mixed-precision"] * flags.mixed_precision]
        options += [f"--init-from={flags.init_from}"] if flags.init_from else []
        manifest = volcano_job(job, options, cluster, flags.layers and source_of(flags.layers))
    yaml.dump(manifest, sys.stdout, _Dumper, sort_keys=False, allow_unicode=True)
    _note_unreachable(job, volumes)
    if cluster.gpu_memory and cluster.gpu_memory.mebibytes and not flags.gpu_memory_factor:
        print(
            "note: --gpu-memory-factor is taken to be 1. Nodes with over 60,000 MiB of GPU memory "
            "have a larger one, and would grant that many times the size.",
            file=sys.stderr,
        )


def _like(pattern: str, example: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise argparse.ArgumentTypeError(f'"{text}" should look like {example}')
        return text

    return check


def _reachable(url: str, volumes: list[Volume]) -> bool:
    return "://" in url or any(PurePosixPath(url).is_relative_to(v.path) for v in volumes)


def _note_unreachable(job: jobs.Job, volumes: list[Volume]) -> None:
    for url in (url for split in SPLITS for url in getattr(job.data, split) or []):
        if not _reachable(url, volumes):
            print(f"note: no --volume holds {url}, so the image must.", file=sys.stderr)
