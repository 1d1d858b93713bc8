"""How much of a card's memory a trainer takes."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from light.errors import InputError
from light.gpu.cards import Card

CONTEXT_MEBIBYTES = 512
"""CUDA's own use, which counts against Volcano's limit but not against TensorFlow's."""

_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) *(%|[kmg]i?b?)", re.IGNORECASE)


class Memory(NamedTuple):
    """A share of a card, or a fixed amount. The other field is zero."""

    percent: float = 0
    mebibytes: int = 0

    @classmethod
    def parse(cls, text: str, source: str = "--gpu-memory") -> Self:
        """From "40%", "6GiB" or "3000m". Only "GB" and its like count in thousands."""
        memory = cls()
        if match := _AMOUNT.fullmatch(text.strip()):
            number, unit = float(match[1]), match[2].lower()
            if unit == "%":
                memory = cls(percent=number)
            else:
                base = 1000 if unit[1:] == "b" else 1024
                memory = cls(mebibytes=int(number * base ** (1 + "kmg".index(unit[0]))) >> 20)
        if not (0 < memory.percent <= 100 or memory.mebibytes):
            raise InputError(
                f'{source} is "{text}". Give a share of the card, like 40%, or a size, like 6GiB.'
            )
        return memory

    def of(self, card: Card) -> int:
        """In MiB."""
        return self.mebibytes or int(card.mebibytes * self.percent / 100)


def memory_limit(
    asked: Memory | None, card: Card, index: int, environment: Mapping[str, str], sharers: int = 1
) -> int | None:
    """The MiB for TensorFlow on the container's `index`-th card; None lets it grow on demand.

    What Volcano granted is split among the `sharers`, the container's workers on that card.
    """
    granted = _granted(card, index, environment)
    room = (granted or card.mebibytes) // sharers
    if asked is None:
        return room - min(CONTEXT_MEBIBYTES, room // 2) if granted else None
    if asked.of(card) > room:
        raise InputError(
            f"--gpu-memory asks for {asked.of(card):,} MiB, but {card.uuid} has "
            f"{room:,} MiB for this worker."
        )
    return asked.of(card)


def _granted(card: Card, index: int, environment: Mapping[str, str]) -> int | None:
    for name in (f"CUDA_DEVICE_MEMORY_LIMIT_{index}", "CUDA_DEVICE_MEMORY_LIMIT"):
        if environment.get(name, "").rstrip("kmgKMG").strip("0"):  # zero is no limit
            return Memory.parse(environment[name], name).of(card)
    # Without the total, the older plugin's other variable counts cards. Their unit is MB times
    # the plugin's memory factor, which their ratio does not depend on.
    allocated, total = (
        environment.get(f"VOLCANO_GPU_{name}") for name in ("ALLOCATED", "MEMORY_TOTAL")
    )
    if allocated and total and int(total):
        return card.mebibytes * int(allocated) // int(total)
    return None
