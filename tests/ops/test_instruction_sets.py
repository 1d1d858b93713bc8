import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_the_model_kernels_are_right_with_narrower_vectors(isa):
    names = ["test_attention.py", "test_dense.py", "test_embedding_ops.py"]
    command = [sys.executable, "-m", "pytest", "-qx", "-k", "fused", *names]
    environment = os.environ | {"LIGHT_ISA": isa}
    result = subprocess.run(
        command, cwd=Path(__file__).parent, env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()
