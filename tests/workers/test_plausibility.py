import subprocess

from light import job as jobs
from tests.train.test_plausibility import honest, job_of, with_xor
from tests.workers import runs


def test_two_workers_refuse_a_leak_once_and_export_when_it_is_expected(tmp_path):
    job = job_of(tmp_path / "log", with_xor(honest(6001, 0.3)), train={"epochs": 3})
    (tmp_path / "job.yaml").write_text(jobs.dump(job))
    command = runs.train_command(tmp_path / "job.yaml", tmp_path / "out", "--workers", 2)
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert refused.stderr.count('The likely cause is "a" and "b"') == 1
    assert not (tmp_path / "out/model").exists()

    again = subprocess.run([*command, "--expect", "perfect"], capture_output=True, text=True)
    assert (again.returncode, again.stderr) == (0, "")
    assert "Epoch" not in again.stdout
    assert (tmp_path / "out/model/1").exists()
