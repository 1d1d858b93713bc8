"""The one scan of a log that serves both inference and the checks. Imports no TensorFlow."""

from collections.abc import Collection, Sequence

from light.data.scan import Scan, glance, scan
from light.data.stores import File, list_files
from light.job import Data
from light.logs import sources
from light.logs.checks import require

SAMPLE_ROWS = 10_000


class SharedScan:
    """Hands the scan that a job was inferred from on to its run."""

    def __init__(self) -> None:
        self._kept: tuple[object, Scan] | None = None

    def make(self, data: Data) -> Scan:
        """A scan of all columns, which is kept for `take`."""
        files = list_files(data.train)
        self._kept = _key(data, files), scan_log(data, files, None)
        return self._kept[1]

    def take(self, data: Data, files: Sequence[File]) -> Scan | None:
        """The scan, if it is of these files. It is let go in any case, to free its memory."""
        kept, self._kept = self._kept, None
        return kept[1] if kept and kept[0] == _key(data, files) else None


def roles(data: Data) -> list[str]:
    """The columns that the section `data` names."""
    return [name for name in (data.label, data.request, data.user, data.weight) if name]


def scan_log(data: Data, files: Sequence[File], names: Collection[str] | None) -> Scan:
    source = sources.source(data, files)
    found = scan(files, source, SAMPLE_ROWS, names, data.label)
    glance(found.files, source, roles(data))
    require(found.files, source, [name for name in roles(data) if name != data.user])
    return found


def _key(data: Data, files: Sequence[File]) -> tuple[object, ...]:
    return data.label, sources.source(data, files), *files
