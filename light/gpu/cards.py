"""The GPUs that a process may use. Indices change with the container and mean nothing under MIG,
so each goes by its UUID."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pynvml

from light.errors import InputError


class Card(NamedTuple):
    """A whole card, or one MIG instance."""

    uuid: str
    mebibytes: int


def visible_cards(environment: Mapping[str, str] = os.environ) -> list[Card]:
    """Those that CUDA_VISIBLE_DEVICES names, in its order, or else all. None without a driver."""
    wanted = environment.get("CUDA_VISIBLE_DEVICES")
    if wanted in ("", "-1") or not (boards := _boards()):
        return []
    cards = [card for board in boards for card in board]
    if wanted is None:
        return cards
    chosen = []
    for name in map(str.strip, wanted.split(",")):
        if name.isdecimal():
            matches = boards[int(name)] if int(name) < len(boards) else []
        else:  # CUDA takes the start of a UUID too
            matches = [card for card in cards if card.uuid.startswith(name)]
        if not matches:
            known = ", ".join(card.uuid for card in cards)
            raise InputError(f'CUDA_VISIBLE_DEVICES names "{name}", but the GPUs are: {known}')
        chosen += matches
    return chosen


def _boards() -> list[list[Card]]:
    """For each physical card, in nvidia-smi's order: itself, or its MIG instances."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return [[*map(_card, list(_instances(handle)) or [handle])] for handle in handles]
    finally:
        pynvml.nvmlShutdown()


def _instances(handle: Any) -> Iterator[Any]:
    with suppress(pynvml.NVMLError_NotSupported):
        if pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
                with suppress(pynvml.NVMLError_NotFound):
                    yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, index)


def _card(handle: Any) -> Card:
    return Card(
        pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetMemoryInfo(handle).total >> 20
    )
