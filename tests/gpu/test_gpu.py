"""NVML is a stand-in here: one whole card, and one cut into two MIG instances."""

import os

import pynvml
import pytest

from light.errors import InputError
from light.gpu import Card, Memory, claiming, memory_limit, visible_cards

WHOLE, SMALL, LARGE = Card("GPU-aaaa", 16000), Card("MIG-bbbb", 5000), Card("MIG-cccc", 20000)
CUT = Card("GPU-dddd", 40000)


@pytest.fixture
def nvml(monkeypatch):
    def mig_mode(card):
        if card != CUT:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return [pynvml.NVML_DEVICE_MIG_ENABLE] * 2

    def instance(card, index):
        if index not in (0, 2):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return LARGE if index else SMALL

    for name, function in {
        "Init": lambda: None,
        "Shutdown": lambda: None,
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": [WHOLE, CUT].__getitem__,
        "DeviceGetMigMode": mig_mode,
        "DeviceGetMaxMigDeviceCount": lambda card: 7,
        "DeviceGetMigDeviceHandleByIndex": instance,
        "DeviceGetUUID": lambda card: card.uuid,
        "DeviceGetMemoryInfo": lambda card: pynvml.c_nvmlMemory_t(total=card.mebibytes << 20),
    }.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", function)


@pytest.mark.parametrize(
    ("visible", "cards"),
    [
        (None, [WHOLE, SMALL, LARGE]),
        ("", []),
        ("-1", []),
        ("1,0", [SMALL, LARGE, WHOLE]),
        ("MIG-cccc, GPU-aa", [LARGE, WHOLE]),
    ],
)
def test_visible_cards(nvml, visible, cards):
    assert visible_cards({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}) == cards


def test_an_unknown_card_is_named(nvml):
    with pytest.raises(InputError, match='"2", but the GPUs are: GPU-aaaa, MIG-bbbb'):
        visible_cards({"CUDA_VISIBLE_DEVICES": "0,2"})


def test_amounts():
    amounts = {"40%": 6400, "12.5 %": 2000, "6GiB": 6144, "6Gi": 6144, "6GB": 5722, "3000m": 3000}
    assert {text: Memory.parse(text).of(WHOLE) for text in amounts} == amounts


@pytest.mark.parametrize("text", ["", "40", "0.4", "0%", "101%", "-1GiB", "1KiB", "lots"])
def test_what_is_no_amount(text):
    with pytest.raises(InputError, match="like 40%"):
        Memory.parse(text)


@pytest.mark.parametrize(
    ("asked", "variables", "limit"),
    [
        (None, {}, None),
        ("40%", {}, 6400),
        (None, {"CUDA_DEVICE_MEMORY_LIMIT_0": "9g", "CUDA_DEVICE_MEMORY_LIMIT_1": "3000m"}, 2488),
        (None, {"CUDA_DEVICE_MEMORY_LIMIT_1": "0m"}, None),
        ("2GiB", {"CUDA_DEVICE_MEMORY_LIMIT_1": "3000m"}, 2048),
        (None, {"VOLCANO_GPU_ALLOCATED": "4000", "VOLCANO_GPU_MEMORY_TOTAL": "16000"}, 3488),
        (None, {"VOLCANO_GPU_ALLOCATED": "400", "VOLCANO_GPU_MEMORY_TOTAL": "1600"}, 3488),
        (None, {"VOLCANO_GPU_ALLOCATED": "2"}, None),
    ],
)
def test_the_limit_is_the_flags_or_else_volcanos(asked, variables, limit):
    assert memory_limit(asked and Memory.parse(asked), WHOLE, 1, variables) == limit


def test_more_than_there_is_is_refused():
    with pytest.raises(InputError, match="6,400 MiB, but GPU-aaaa has 3,000 MiB"):
        memory_limit(Memory(percent=40), WHOLE, 0, {"CUDA_DEVICE_MEMORY_LIMIT_0": "3000m"})
    with pytest.raises(InputError, match="has 5,333 MiB for this worker"):
        memory_limit(Memory(percent=40), WHOLE, 0, {}, sharers=3)


@pytest.mark.parametrize(("rank", "card"), [(0, WHOLE), (1, SMALL), (2, LARGE), (3, WHOLE)])
def test_each_worker_claims_its_own_card_by_uuid(nvml, monkeypatch, rank, card):
    limits = []
    monkeypatch.setattr(claiming, "_claimed", [])
    monkeypatch.setattr(claiming, "_configure", lambda limit: not limits.append(limit))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    for name, value in {"RANK": rank + 4, "SIZE": 8, "LOCAL_RANK": rank, "LOCAL_SIZE": 4}.items():
        monkeypatch.setenv(f"HOROVOD_{name}", str(value))
    assert claiming.claim("40%") == claiming.claim() == card
    assert os.environ["CUDA_VISIBLE_DEVICES"] == card.uuid
    assert limits == [card.mebibytes * 0.4]
