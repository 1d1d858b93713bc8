import os
from functools import partial

import pytest

from light.errors import InputError
from light.train import build, memory

GIB = 2**30
V1, V2 = "memory/{}memory.limit_in_bytes", "{}memory.max"


def machine(root, groups, limits):
    for name, text in {"proc/self/cgroup": groups, **limits}.items():
        path = root / ("" if name.startswith("proc") else "sys/fs/cgroup") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    "groups, limits",
    [
        ("0::/", {V2.format(""): GIB}),
        ("0::/pod/a:b", {V2.format("pod/"): GIB, V2.format("pod/a:b/"): "max"}),
        ("5:cpu:/x\n4:memory:/job\n0::/", {V1.format("job/"): GIB, V1.format(""): 2**63 - 4096}),
        ("4:memory:/docker/as-the-host-names-it", {V1.format(""): GIB}),
    ],
)
def test_the_lowest_limit_around_the_process_counts(tmp_path, groups, limits):
    assert memory.memory_limit(machine(tmp_path, groups, limits)) == GIB


def test_without_a_limit_it_is_the_machines_memory(tmp_path):
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert memory.memory_limit(tmp_path) == installed
    assert memory.memory_limit(machine(tmp_path, "0::/", {V2.format(""): "max"})) == installed


def test_tables_that_cannot_fit_are_refused_by_name(small_job, fit):
    item = {"group": "ad", "kind": "id", "buckets": 2_000_000_000}
    with pytest.raises(InputError, match=r"need 15,259 GiB(.|\n)*features.item has the most"):
        fit(small_job(features={"item": item}, model={"dim": 1024}))


def test_the_workers_on_a_machine_share_its_limit(small_job, tmp_path, monkeypatch):
    root = machine(tmp_path, "0::/", {V2.format(""): GIB // 5})
    monkeypatch.setattr(memory, "memory_limit", partial(memory.memory_limit, root))
    job = small_job(features={"item": {"group": "ad", "kind": "id", "buckets": 3_000_000}})
    place = {"RANK": 0, "SIZE": 12, "LOCAL_RANK": 0, "LOCAL_SIZE": 2}
    for name, value in place.items():
        monkeypatch.setenv(f"HOROVOD_{name}", str(value))
    build.build_model(job)
    monkeypatch.setenv("HOROVOD_LOCAL_SIZE", "3")
    with pytest.raises(InputError, match=r"0\.3 GiB for the 3 workers .* may use 0\.2 GiB"):
        build.build_model(job)
