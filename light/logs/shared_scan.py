"""Hands the scan that a job was inferred from on to its run. Imports no TensorFlow."""

from light.data.scan import Scan


class SharedScan:
    """Holds at most one scan, with a key that says of which files it is and how they were read."""

    def __init__(self) -> None:
        self._kept: tuple[object, Scan] | None = None

    def put(self, key: object, scan: Scan) -> None:
        self._kept = key, scan

    def take(self, key: object) -> Scan | None:
        """The scan, if it has this key. It is let go in any case, to free its memory."""
        kept, self._kept = self._kept, None
        return kept[1] if kept and kept[0] == key else None
