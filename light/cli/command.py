"""What Light's commands have in common: messages, plain errors, and a silent TensorFlow."""

import argparse
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import NoReturn, TypeVar

from light.data.faults import plain_message

T = TypeVar("T")

_printing = threading.RLock()


@contextmanager
def plain_errors(messages: bool = True) -> Iterator[None]:
    """Ends the process with one message, and no traceback, when the fault is not Light's.

    With `messages`, what the library logs meanwhile is printed.
    """
    try:
        with _printed_messages() if messages else nullcontext():
            yield
    except KeyboardInterrupt:
        _fail("interrupted", status=130)
    except Exception as error:
        if (message := plain_message(error)) is None:
            raise
        _fail(message)


def say(message: str) -> None:
    print(message, flush=True)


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
    # Keras would import these only for wrappers and plots, which takes it a second and 100 MB.
    unused = [name for name in ("matplotlib", "scipy", "sklearn") if name not in sys.modules]
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
        gc.disable()  # modules make no garbage, and searching them for it takes a second
        import tensorflow as tf

        tf.config.list_physical_devices()
    finally:
        gc.freeze()
        gc.enable()
        for name in unused:
            sys.modules.pop(name, None)
        os.dup2(stderr, 2)
        os.close(stderr)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


def while_tensorflow_starts(work: Callable[[], T]) -> T:
    """Does work that needs no TensorFlow on another thread. What it logs waits for stderr."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    with _printing:
        threading.Thread(target=run, daemon=True).start()  # so that Ctrl-C need not wait for it
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-4)  # or the work waits 5 ms for the GIL after each native call
        start_tensorflow()
        sys.setswitchinterval(interval)
    return result.result()


class _Printer(logging.Handler):
    """Looks the stream up each time, since a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stdout if record.levelno <= logging.INFO else sys.stderr
        with _printing:
            print(self.format(record), file=stream, flush=True)


@contextmanager
def _printed_messages() -> Iterator[None]:
    logger, printer = logging.getLogger("light"), _Printer()
    level, propagate = logger.level, logger.propagate
    logger.setLevel(logging.INFO)
    logger.addHandler(printer)
    logger.propagate = False  # a handler that another library gave the root would repeat them
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(printer)
        logger.propagate = propagate


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(status) from None
