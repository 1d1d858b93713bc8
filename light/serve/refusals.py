"""The ways in which a request fails, and its deadline."""

import time
from typing import Self

from grpc import StatusCode


class Refusal(Exception):
    """Ends a request with a status and a message for its sender."""

    def __init__(self, code: StatusCode, message: str) -> None:
        # A message may quote the request, and gRPC sends it in a header of limited size.
        super().__init__(message[:1000])
        self.code = code


def invalid(message: str) -> Refusal:
    return Refusal(StatusCode.INVALID_ARGUMENT, message)


def overloaded() -> Refusal:
    return Refusal(StatusCode.RESOURCE_EXHAUSTED, "The server is overloaded. Try again later.")


def too_late() -> Refusal:
    return Refusal(StatusCode.DEADLINE_EXCEEDED, "The request's deadline has passed.")


class Deadline(float):
    """A time on the monotonic clock."""

    @classmethod
    def after(cls, seconds: float) -> Self:
        return cls(time.monotonic() + seconds)

    def left(self) -> float:
        """The seconds that remain. With none left, it ends the request."""
        if (seconds := self - time.monotonic()) <= 0:
            raise too_late()
        return seconds


def reason_of(error: Exception) -> str:
    """One short line, with no full stop, on why a version did not load."""
    return " ".join(str(getattr(error, "message", error)).split())[:300].rstrip(".")
