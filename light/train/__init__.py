"""Training: the trainer, its step and its checkpoints."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from light.logs.simulator import simulate
    from light.online.run import follow
    from light.predict.loading import load
    from light.train.run import train

__all__ = ["follow", "load", "simulate", "train"]
_MODULES = {
    "follow": "online.run",
    "load": "predict.loading",
    "simulate": "logs.simulator",
    "train": "train.run",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `light train --help` does not wait for TensorFlow."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"light.{_MODULES[name]}"), name)
