import pickle
import subprocess
import sys

import keras
import numpy as np

import light
from tests.acceleration import generated
from tests.acceleration.generated import assert_close, data, small

WITHOUT_LIGHT = """
import pickle, sys
sys.modules["light"] = None
import keras, tensorflow as tf
x, y = pickle.load(open("data", "rb"))
export = tf.saved_model.load("export")
results = [export.serve(x).numpy()]
if len(sys.argv) > 1:
    whole, other = (keras.saving.load_model(name) for name in ("whole.keras", "untrained.keras"))
    other.load_weights("own.weights.h5")
    for model in (whole, other):
        model.fit(x, y, shuffle=False, verbose=0)
        results.append([v.numpy() for v in model.weights + model.optimizer.variables])
pickle.dump(results, open("results", "wb"))
"""


def without_light(folder, batch, *arguments):
    (folder / "data").write_bytes(pickle.dumps(batch))
    subprocess.run([sys.executable, "-c", WITHOUT_LIGHT, *arguments], cwd=folder, check=True)
    return pickle.loads((folder / "results").read_bytes())


def test_files_are_stock_and_training_goes_on_from_them(tmp_path):
    def adagrad():
        return keras.optimizers.Adagrad(0.1)

    generated.fitted(small, adagrad, light.accelerate, epochs=0).save(tmp_path / "untrained.keras")
    ours = generated.fitted(small, adagrad, light.accelerate)
    ours.save(tmp_path / "whole.keras")
    ours.save_weights(tmp_path / "own.weights.h5")
    ours.export(tmp_path / "export", verbose=False)
    scores, *trained = without_light(tmp_path, data(1), "train")

    stock = generated.fitted(small, adagrad, lambda model: model)
    np.testing.assert_allclose(scores, stock.predict(data(1)[0], verbose=0), rtol=1e-4)
    stock.fit(*data(1), shuffle=False, verbose=0)
    for state in trained:
        assert_close(state, generated.state(stock))
