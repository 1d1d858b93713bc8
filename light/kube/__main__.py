"""`light kube`"""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import yaml

from light import job as jobs
from light.command import plain_errors, whole_number
from light.gpu import Memory
from light.job.file import SPLITS
from light.kube.manifest import Cluster, Volume, volcano_job
from light.train.places import place

DESCRIPTION = "Prints a Volcano Job that trains JOB.yaml. Pipe it to `kubectl apply -f -`."
RUNS = Volume("light-runs", "/runs")
_QUANTITY = r"\d+(\.\d+)?([mkMGT]|[KMGT]i)?"


class _Dumper(yaml.SafeDumper):
    """Shows the job file as its lines."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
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
    add("--mixed-precision", action="store_true")
    add = parser.add_argument_group("for each worker").add_argument
    quantity = _like(_QUANTITY, "4, 500m or 16Gi")
    add("--cpu", type=quantity, default=Cluster.cpu, help="default: %(default)s")
    add("--memory", type=quantity, default=Cluster.memory, help="default: %(default)s")
    add("--gpu-memory", default="40%", metavar="SIZE", help="like 6GiB; default: %(default)s")
    add("--no-gpu", action="store_true", help="train on the CPU")
    add("--mig", action="store_true", help="share cards as MIG instances")
    volume, variable = _like("[^:]+:/.*", "logs:/data"), _like(r"\w+=.*", "HADOOP_USER_NAME=ads")
    add("--volume", type=volume, action="append", default=[], metavar="CLAIM:PATH")
    add("--env", type=variable, action="append", default=[], metavar="NAME=VALUE")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    flags = parse(arguments)
    with plain_errors():
        job = jobs.load(flags.job)
        stem = re.sub("[^a-z0-9]+", "-", flags.job.stem.lower())
        name = flags.name or f"light-{stem}"[:50].strip("-")
        volumes = [Volume(*text.split(":", 1)) for text in flags.volume]
        output = str(place(flags.output or f"{RUNS.path}/{name}"))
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
            mig=flags.mig,
            volumes=tuple(volumes),
            environment=tuple(tuple(text.split("=", 1)) for text in flags.env),
        )
        options = [f"--output={output}", *["--mixed-precision"] * flags.mixed_precision]
        options += [f"--init-from={flags.init_from}"] if flags.init_from else []
        manifest = volcano_job(job, options, cluster)
    yaml.dump(manifest, sys.stdout, _Dumper, sort_keys=False, allow_unicode=True)
    _note_unreachable(job, volumes)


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


if __name__ == "__main__":
    main()
