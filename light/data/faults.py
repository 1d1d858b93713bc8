"""What can go wrong in a file, on its way between Python, core and TensorFlow."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from light._native import core
from light.data.stores import ShortFileError
from light.errors import InputError

logger = logging.getLogger("light.data")


class DamageError(InputError):
    """A file is cut, corrupt or of another format."""


_CODES: tuple[tuple[type[BaseException], core.Code], ...] = (
    (DamageError, core.Code.DATA_LOSS),
    (ShortFileError, core.Code.DATA_LOSS),
    (InputError, core.Code.INVALID_ARGUMENT),
    (FileNotFoundError, core.Code.NOT_FOUND),
    (PermissionError, core.Code.PERMISSION_DENIED),
    (OSError, core.Code.UNAVAILABLE),
)


def code_of(error: BaseException) -> core.Code:
    return next(
        (code for error_type, code in _CODES if isinstance(error, error_type)), core.Code.INTERNAL
    )


def python_error(error: core.Error) -> BaseException:
    """What stands for core's error where there is no TensorFlow."""
    error_type = next((kind for kind, code in _CODES if code == error.code), RuntimeError)
    return error_type(str(error))


@contextmanager
def damage_at(url: str, place: str) -> Iterator[None]:
    """Turns pyarrow's complaints about a file's content into a DamageError."""
    try:
        yield
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        if url in str(error) and not isinstance(error, ShortFileError):
            raise  # from the store, whose errors all name the file
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise DamageError(f"{url}, {place}: {cause}.") from error


def report(error: DamageError, skip: bool, extent: str) -> None:
    """Raises the error, or logs what skipping it loses."""
    if not skip:
        raise error
    logger.warning("%s Skipped %s.", error, extent)


def explain(error: BaseException) -> str:
    """The message of an error from a reader, without the graph details that TensorFlow adds."""
    message = getattr(error, "message", str(error))
    message = re.split(r"\n\s*\[\[| \[Op:", message)[0].strip()
    return re.sub(r"^(\{\{.*?\}\} )+", "", message.rpartition("\n")[2])


def plain_message(error: Exception) -> str | None:
    """What to tell the user; None if the error is a bug, which needs its traceback."""
    if isinstance(error, InputError | OSError):
        return str(error)
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow is None or not isinstance(error, tensorflow.errors.OpError):
        return None
    return explain(error)
