"""Watches a GPU through NVML. Imports no TensorFlow."""

import statistics
import threading
from contextlib import suppress
from typing import Self

import pynvml

from light.profile.findings import GpuUse

_PERIOD = 0.1


class GpuWatch:
    """Samples the whole card, or MIG instance, for as long as its `with` block runs."""

    def __init__(self, uuid: str) -> None:
        self._uuid = uuid
        self._busy: list[float] = []
        self._peak = self._total = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        pynvml.nvmlInit()
        self._handle = pynvml.nvmlDeviceGetHandleByUUID(self._uuid)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        pynvml.nvmlShutdown()

    def use(self) -> GpuUse:
        busy = statistics.mean(self._busy) if self._busy else None
        return GpuUse(uuid=self._uuid, busy=busy, peak_mebibytes=self._peak, mebibytes=self._total)

    def _watch(self) -> None:
        while not self._done.wait(_PERIOD):
            memory = pynvml.nvmlDeviceGetMemoryInfo(self._handle)
            self._peak, self._total = max(self._peak, memory.used >> 20), memory.total >> 20
            with suppress(pynvml.NVMLError_NotSupported, pynvml.NVMLError_InvalidArgument):
                self._busy.append(pynvml.nvmlDeviceGetUtilizationRates(self._handle).gpu / 100)
