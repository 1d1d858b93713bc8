"""The error that commands print without a traceback, and help with its wording."""

import difflib
import os
import re
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from traceback import extract_tb


class InputError(ValueError):
    """A mistake in the user's files, job or flags. The message says where, why and what to do."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    by_lowercase = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(word.lower(), by_lowercase, n=1):
        return f'Did you mean "{by_lowercase[nearest[0]]}"?'
    names = list(by_lowercase.values())
    return f"Known: {', '.join(names[:40])}{', ...' * (len(names) > 40)}."


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Turns an exception into an InputError that names the user's file and line, and `what` ran."""
    try:
        yield
    except Exception as error:
        lines = {frame.filename: frame.lineno for frame in extract_tb(error.__traceback__)}
        if isinstance(error, SyntaxError) and error.filename:
            lines[error.filename] = error.lineno
        own = [f"{file}, line {line}: " for file, line in lines.items() if _is_users(file)]
        raise InputError(f"{''.join(own)}{what} failed with {_summary(error)}") from error


def _is_users(file: str) -> bool:
    libraries = os.path.dirname(__file__) + os.sep, sysconfig.get_path("stdlib"), "<frozen"
    return not file.startswith(libraries) and not re.search("/(site|dist)-packages/", file)


def _summary(error: Exception) -> str:
    """Keras puts the message in bold, amid a list of the layer's arguments."""
    text = error.args[0] if error.args and isinstance(error.args[0], str) else str(error)
    text = getattr(error, "message", text).rpartition("\x1b[1m")[2].partition("\x1b[0m")[0]
    return f"{type(error).__name__}: {text.strip()}".removesuffix(": ")
