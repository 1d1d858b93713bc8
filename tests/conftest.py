import contextlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

from testbed import hadoop

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

settings.register_profile("light", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("light")


@pytest.fixture
def messages(caplog):
    """To call for what the library has logged since the last call, as a command prints it."""
    caplog.set_level("INFO", "light")

    def messages():
        text = "".join(f"{r.getMessage()}\n" for r in caplog.records if r.name.startswith("light"))
        caplog.clear()
        return text

    return messages


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public sample files beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(params=["fused", "stock"])
def form(request):
    """Runs a test once on the fused kernels and once on the stock ops."""
    from light.ops.forms import FUSED, STOCK, stock_forms

    with stock_forms() if request.param == "stock" else contextlib.nullcontext():
        yield STOCK if request.param == "stock" else FUSED


@pytest.fixture(scope="session")
def unavailable():
    """To call with the reason when a service is missing: it skips, but in CI it fails."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def jdk(unavailable):
    """The JDK's folder, for tests that start HDFS."""
    try:
        return hadoop.java_home()
    except FileNotFoundError as error:
        unavailable(str(error))
