"""What a profile measured. Times are microseconds an example."""

from pydantic import BaseModel


class GpuUse(BaseModel):
    uuid: str
    busy: float | None
    """The share of the time in which a kernel ran. NVML cannot tell under MIG."""
    peak_mebibytes: int
    mebibytes: int
    fallen_back: list[str] = []
    """The types of the step's ops that ran on the CPU."""


class Setting(BaseModel):
    """What the job ran with, as far as advice depends on it."""

    kind: str
    has_network: bool = False
    files: int
    format: str
    readers: int
    batch_size: int
    workers: int
    cores: int


class Findings(BaseModel):
    setting: Setting
    step: dict[str, float]
    """The parts of the wall time: waiting for input, tables, dense layers and communication."""
    reader: dict[str, float]
    """The time of the reader's threads, which run beside the step: fetch, inflate, parse, hash."""
    fetched_bytes: float
    """For each example."""
    busy_cores: float
    timeline: list[tuple[float, float]]
    """Seconds since the start, and examples a second around then."""
    gpu: GpuUse | None = None

    @property
    def examples_per_second(self) -> float:
        return 1e6 / sum(self.step.values())

    @property
    def bottleneck(self) -> str:
        """The largest part of the step; if that is input, the part of the reader that causes it."""
        largest = max(self.step, key=self.step.__getitem__)
        if largest != "waiting for input":
            return largest
        computing = {name: time for name, time in self.reader.items() if name != "fetch"}
        if 2 * sum(computing.values()) < self.step[largest]:  # the reader was idle too
            return "fetch"
        return max(computing, key=computing.__getitem__)
