"""What each of the three workers in test_proofs.py runs."""

import sys
from pathlib import Path

import numpy as np

from light import workers
from tests.weights import all_weights
from tests.workers import runs

folder, group = Path(sys.argv[1]), workers.join()
with group.together():
    loop = runs.new_loop(folder / "pcdf/job.yaml", folder / "whole", group)
    with loop.trainer:
        loop.run()
    np.savez(folder / f"rank-{group.rank}.npz", **all_weights(loop.step))
