"""Library calls print nothing, and leave the process as they found it."""

import signal

from light.predict import predict
from light.train import train


def test_training_and_predicting_only_log(small_job, tmp_path, capsys, messages):
    job, own = small_job(rows=600), lambda *_: None
    earlier = signal.signal(signal.SIGTERM, own)
    try:
        train(job, tmp_path / "out")
        assert signal.getsignal(signal.SIGTERM) is own
    finally:
        signal.signal(signal.SIGTERM, earlier)
    predict(tmp_path / "out/model", job.data.train, tmp_path / "scores")
    assert capsys.readouterr() == ("", "")
    assert "Epoch 2/2: loss" in messages()
    assert any((tmp_path / "out/tensorboard").iterdir())
