"""What each of the three workers in test_proofs.py runs."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

from light import workers
from light.workers import horovod_group
from tests.workers import runs

folder, group = Path(sys.argv[1]), workers.join()
horovod_group._ELEMENTS_AT_ONCE = 40
with group.together():
    large = tf.Variable(tf.reshape(tf.range(100.0), [25, 4]) + 1000 * group.rank)
    group.copy_from_chief([large])
    np.testing.assert_array_equal(large, np.arange(100).reshape(25, 4))
    horovod_group._ELEMENTS_AT_ONCE = 10**6

    loop = runs.new_loop(folder / "pcdf/job.yaml", folder / "whole", group)
    loop.run()
    np.savez(folder / f"rank-{group.rank}.npz", *loop.step.variables)
