"""Which GPU a process uses, and how much of its memory. Imports TensorFlow only in `claim`."""

from light.gpu.cards import Card, visible_cards
from light.gpu.claiming import claim
from light.gpu.memory import Memory, memory_limit

__all__ = ["Card", "Memory", "claim", "memory_limit", "visible_cards"]
