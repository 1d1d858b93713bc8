import json
import shutil
import subprocess

import pytest
import yaml

from light import job as jobs
from light.cli.kube import main
from light.cli.train import parse
from testbed import kubernetes

JOB = """
data: {train: "hdfs://warehouse/logs/*", label: "$(HOME): clicked # ü"}
features: {item: {group: ad, kind: id, buckets: 1009}}
"""
EVERYTHING = ["--workers=8", "--queue=ads", "--gpu-memory=6GiB", "--cpu=500m", "--mixed-precision"]
EVERYTHING += ["--mig", "--volume=logs:/data", "--output=/data/$(run)", "--env=USER=$(me)"]
ACCESS = ["--service-account=trainer", "--pull-secret=registry", "--hadoop-conf=site"]
ACCESS += ["--secret=s3-keys", "--secret=keytab:/etc/keytab", "--toleration=nvidia.com/gpu"]
ACCESS += ["--toleration=team=ads:NoSchedule", "--toleration=spot:NoExecute"]
NOT_NUMBERS = ["--env=A=y", "--env=B=1e3", "--env=C=0o7", "--env=D=089", "--env=E=.5e1"]


@pytest.fixture
def printed(tmp_path, capsys):
    def printed(*flags):
        (tmp_path / "Ads_v2.yaml").write_text(JOB, encoding="utf-8")
        main([str(tmp_path / "Ads_v2.yaml"), *flags])
        printed.text = capsys.readouterr().out
        return yaml.safe_load(printed.text)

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


@pytest.mark.parametrize(
    ("flags", "memory"),
    [
        ([], {}),
        (["--gpu-memory=100%", "--gpu-memory-factor=2"], {}),
        (["--gpu-memory=6GiB", "--gpu-memory-factor=11"], {"volcano.sh/vgpu-memory": 559}),
    ],
)
def test_pods_ask_only_for_what_nodes_advertise_in_their_units(printed, flags, memory):
    resources = pod_of(printed(*flags))["spec"]["containers"][0]["resources"]
    assert resources["limits"] == {"memory": "16Gi", "volcano.sh/vgpu-number": 1, **memory}
    assert resources["requests"] == resources["limits"] | {"cpu": "4"}


def test_pods_get_their_account_secrets_tolerations_and_hadoop_settings(printed):
    spec = pod_of(printed(*ACCESS))["spec"]
    [container], volumes = spec["containers"], {each.pop("name"): each for each in spec["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    [variable] = container["env"]
    assert variable["name"] == "HADOOP_CONF_DIR"
    assert mounted[variable["value"]] == {"configMap": {"name": "site"}}
    assert mounted["/etc/keytab"] == {"secret": {"secretName": "keytab"}}
    assert container["envFrom"] == [{"secretRef": {"name": "s3-keys"}}]
    assert spec["serviceAccountName"] == "trainer"
    assert spec["imagePullSecrets"] == [{"name": "registry"}]
    assert spec["tolerations"] == [
        {"key": "nvidia.com/gpu", "operator": "Exists"},
        {"key": "team", "operator": "Equal", "value": "ads", "effect": "NoSchedule"},
        {"key": "spot", "operator": "Exists", "effect": "NoExecute"},
    ]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--gpu-memory=40%", "a part of a card only by size"),
        ("--mig", "a MIG instance only by size"),
        ("--secret=keys:/runs/", "Two things would be mounted at /runs"),
        ("--toleration=gpu:Never", "team=ads:NoSchedule"),
    ],
)
def test_what_would_never_start_is_refused(printed, capsys, flag, cause):
    with pytest.raises(SystemExit):
        printed(flag)
    assert cause in capsys.readouterr().err


def test_the_job_travels_unchanged(printed, tmp_path):
    text = pod_of(printed())["metadata"]["annotations"]["light-tf/job"]
    (tmp_path / "arrived.yaml").write_text(text, encoding="utf-8")
    assert jobs.load(tmp_path / "arrived.yaml") == jobs.load(tmp_path / "Ads_v2.yaml")


def test_layers_travel_beside_the_job_and_are_not_run_here(printed, tmp_path):
    (tmp_path / "mine.py").write_text(source := "# ü $(HOME)\nraise SystemExit(3)\n", "utf-8")
    pod = pod_of(printed(f"--layers={tmp_path}/mine.py"))
    [container], items = (
        pod["spec"]["containers"],
        pod["spec"]["volumes"][0]["downwardAPI"]["items"],
    )
    folder = container["volumeMounts"][0]["mountPath"]
    fields = {f"{folder}/{item['path']}": item["fieldRef"]["fieldPath"] for item in items}
    annotation = fields[str(parse(container["args"]).layers)].split("'")[1]
    assert pod["metadata"]["annotations"][annotation] == source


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

        others = ["--no-gpu", "--output=hdfs://warehouse/runs/1", f"--layers={__file__}"]
        for flags in ([], EVERYTHING, ACCESS, others):
            answer = dry_run(template := pod_of(printed(*flags)))
            assert (answer.returncode, answer.stderr) == (0, "")
        template["spec"]["volumes"].clear()
        assert "volumeMounts" in dry_run(template).stderr

        printed(*NOT_NUMBERS)
        command = [*kubectl, "label", "--local", "-f", "-", "a=b", "-o", "json"]
        parsed = json.loads(subprocess.check_output(command, input=printed.text, text=True))
        variables = pod_of(parsed)["spec"]["containers"][0]["env"]
        assert [f"--env={each['name']}={each['value']}" for each in variables] == NOT_NUMBERS
