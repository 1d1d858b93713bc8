"""What Light's commands have in common: plain errors, and a TensorFlow that starts in silence."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NoReturn

from light.data.faults import plain_message


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the process with one message, and no traceback, when the fault is not Light's."""
    try:
        yield
    except KeyboardInterrupt:
        _fail("interrupted", status=130)
    except Exception as error:
        if (message := plain_message(error)) is None:
            raise
        _fail(message)


def whole_number(least: int) -> Callable[[str], int]:
    """The `type` of a flag that counts something."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from {least} up')
        return int(text)

    return parse


@cache
def start_tensorflow() -> None:
    """Imports TensorFlow without its start-up messages. TF_CPP_MIN_LOG_LEVEL=0 shows them."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        return
    # Some are written before TensorFlow reads its log level.
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        gc.disable()  # modules make no garbage, and searching them for it takes a second
        import tensorflow as tf

        tf.config.list_physical_devices()
    finally:
        gc.freeze()
        gc.enable()
        os.dup2(stderr, 2)
        os.close(stderr)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(status) from None
