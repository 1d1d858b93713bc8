"""The error that commands print without a traceback, and help with its wording."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the user's files, job or flags. The message says where, why and what to do."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    by_lowercase = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(word.lower(), by_lowercase, n=1):
        return f'Did you mean "{by_lowercase[nearest[0]]}"?'
    names = list(by_lowercase.values())
    return f"Known: {', '.join(names[:40])}{', ...' * (len(names) > 40)}."
