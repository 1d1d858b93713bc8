import shutil
import subprocess

import pytest
import yaml

from light import job as jobs
from light.kube.__main__ import main
from light.train.cli import parse
from testbed import kubernetes

JOB = """
data: {train: "hdfs://warehouse/logs/*", label: "$(HOME): clicked # ü"}
features: {item: {group: ad, kind: id, buckets: 1009}}
"""
EVERYTHING = ["--workers=8", "--queue=ads", "--gpu-memory=6GiB", "--cpu=500m", "--mixed-precision"]
EVERYTHING += ["--mig", "--volume=logs:/data", "--output=/data/$(run)", "--env=USER=$(me)"]


@pytest.fixture
def printed(tmp_path, capsys):
    def printed(*flags):
        (tmp_path / "Ads_v2.yaml").write_text(JOB, encoding="utf-8")
        main([str(tmp_path / "Ads_v2.yaml"), *flags])
        return yaml.safe_load(capsys.readouterr().out)

    return printed


def pod_of(manifest):
    [task] = manifest["spec"]["tasks"]
    return task["template"]


def claims(manifest):
    volumes = pod_of(manifest)["spec"]["volumes"]
    return [volume["persistentVolumeClaim"]["claimName"] for volume in volumes[1:]]


def test_workers_are_scheduled_as_a_gang_with_their_resources(printed):
    manifest = printed(*EVERYTHING)
    spec, [container] = manifest["spec"], pod_of(manifest)["spec"]["containers"]
    assert manifest["metadata"]["name"] == "light-ads-v2"
    assert (spec["minAvailable"], spec["tasks"][0]["replicas"], spec["queue"]) == (8, 8, "ads")
    assert container["resources"]["requests"]["cpu"] == "500m"
    assert container["resources"]["limits"]["volcano.sh/vgpu-memory"] == 6144
    assert container["env"] == [{"name": "USER", "value": "$$(me)"}]
    flags = parse(container["args"])
    assert (flags.output, flags.mixed_precision) == ("/data/$$(run)", True)
    assert "volcano.sh/vgpu" not in str(printed("--no-gpu"))


def test_the_job_travels_unchanged(printed, tmp_path):
    text = pod_of(printed())["metadata"]["annotations"]["light-tf/job"]
    (tmp_path / "arrived.yaml").write_text(text, encoding="utf-8")
    assert jobs.load(tmp_path / "arrived.yaml") == jobs.load(tmp_path / "Ads_v2.yaml")


def test_the_output_always_outlives_the_pods(printed):
    assert claims(printed()) == claims(printed("--output=/out")) == ["light-runs"]
    assert claims(printed("--volume=mine:/runs")) == ["mine"]
    assert claims(printed("--output=hdfs://warehouse/runs/1")) == []


@pytest.mark.parametrize("flag", ["--name=Ads", "--cpu=many", "--volume=/data", "--gpu-memory=6"])
def test_bad_flags_are_named(printed, capsys, flag):
    with pytest.raises(SystemExit):
        printed(flag)
    assert flag.partition("=")[0] in capsys.readouterr().err.rpartition("error:")[2]


def test_an_api_server_accepts_the_pods(printed, tmp_path, unavailable):
    if missing := [name for name in kubernetes.PROGRAMS if not shutil.which(name)]:
        unavailable(f"Not installed: {', '.join(missing)}")
    with kubernetes.api_server(tmp_path) as kubectl:

        def dry_run(template):
            metadata = template["metadata"] | {"name": "worker"}
            pod = {"apiVersion": "v1", "kind": "Pod", **template, "metadata": metadata}
            command = [*kubectl, "create", "--dry-run=server", "--validate=strict", "-f", "-"]
            return subprocess.run(command, input=yaml.dump(pod), capture_output=True, text=True)

        for flags in ([], EVERYTHING, ["--no-gpu", "--output=hdfs://warehouse/runs/1"]):
            answer = dry_run(template := pod_of(printed(*flags)))
            assert (answer.returncode, answer.stderr) == (0, "")
        template["spec"]["volumes"].clear()
        assert "volumeMounts" in dry_run(template).stderr
