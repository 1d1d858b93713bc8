"""Gives a worker its own card."""

import os
from collections.abc import Callable

from light.errors import InputError
from light.gpu.cards import Card, visible_cards
from light.gpu.memory import Memory, memory_limit
from light.workers import placement

_claimed: list[Card | None] = []


def claim(
    memory: str | None = None, *, start_tensorflow: Callable[[], None] = lambda: None
) -> Card | None:
    """Confines this process to one card, by its rank on this machine, and limits its memory there.

    It sets CUDA_VISIBLE_DEVICES and TensorFlow's device settings for the rest of the process.
    It must come before TensorFlow first looks at its devices, and the first call decides.
    Returns None if there is no GPU.

    Args:
        memory: like "40%" or "6GiB". By default what Volcano granted, or else it grows on demand.
        start_tensorflow: is called once a card is chosen, just before TensorFlow is imported.
    """
    if not _claimed:
        _claimed.append(_claim(None if memory is None else Memory.parse(memory), start_tensorflow))
    return _claimed[0]


def _claim(asked: Memory | None, start_tensorflow: Callable[[], None]) -> Card | None:
    if not (cards := visible_cards()):
        return None
    own = placement()
    index = own.local_rank % len(cards)
    card, sharers = cards[index], len(range(index, own.local_size, len(cards)))
    limit = memory_limit(asked, card, index, os.environ, max(sharers, 1))
    os.environ["CUDA_VISIBLE_DEVICES"] = card.uuid
    start_tensorflow()
    return card if _configure(limit) else None


def _configure(limit: int | None) -> bool:
    import tensorflow as tf

    devices = tf.config.list_physical_devices("GPU")
    if not devices:  # a TensorFlow without CUDA
        return False
    too_late = InputError("Call light.gpu.claim() before anything else that uses TensorFlow.")
    if len(devices) > 1:
        raise too_late
    try:
        if limit is None:
            tf.config.experimental.set_memory_growth(devices[0], True)
        else:
            pool = tf.config.LogicalDeviceConfiguration(memory_limit=limit)
            tf.config.set_logical_device_configuration(devices[0], [pool])
    except RuntimeError:
        raise too_late from None
    return True
