"""Keeps the memory of a step's tensors for the next step."""

_LARGEST_KEPT_BLOCK = 31 << 20  # glibc's threshold rises no further than 32 MiB


def keep_freed_memory() -> None:
    """A user's layers make tensors of megabytes, whose pages glibc would give back to the kernel
    after every step. It keeps more once a larger block has been freed (mallopt(3))."""
    bytes(_LARGEST_KEPT_BLOCK)
