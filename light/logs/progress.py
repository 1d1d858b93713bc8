"""How a long call tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Is called with what is under way, how much of it is done, and about how much there is in all."""
