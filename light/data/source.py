"""How to open the files of one dataset. It travels to the fetch threads inside the plan."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from pydantic import BaseModel

from light.data.faults import DamageError
from light.data.formats import arrow_types, detection
from light.data.formats.arrow_files import IpcFile, JsonLinesFile, OrcFile
from light.data.formats.arrow_types import Wanted
from light.data.formats.delimited import Csv, CsvFile
from light.data.formats.parquet import ParquetFile
from light.data.formats.table_file import TableFile
from light.data.options import Options
from light.data.stores import File, open_file
from light.errors import InputError, suggestion


class Source(BaseModel, frozen=True):
    format: str
    csv: Csv = Csv()
    columns: tuple[Wanted, ...] = ()
    timeout: float = 60.0
    skip_corrupt: bool = False

    @classmethod
    def of(cls, files: Sequence[File], columns: Sequence[Wanted], options: Options) -> Self:
        format = options.format or detection.detect(
            files, [c.name for c in columns], options.timeout
        )
        return cls(
            format="csv" if isinstance(format, Csv) else format,
            csv=format if isinstance(format, Csv) else Csv(),
            columns=tuple(columns),
            timeout=options.timeout,
            skip_corrupt=options.on_corrupt == "skip",
        )

    def open(self, file: File, cancelled: Callable[[], bool] = lambda: False) -> io.RawIOBase:
        return open_file(file, timeout=self.timeout, cancelled=cancelled)

    @contextmanager
    def open_table(
        self, file: File, cancelled: Callable[[], bool] = lambda: False
    ) -> Iterator[TableFile]:
        with self.open(file, cancelled) as stream:
            if self.format == "parquet":
                yield ParquetFile(file.url, stream, self.skip_corrupt)
            elif self.format == "orc":
                yield OrcFile(file.url, stream)
            elif self.format == "arrow":
                yield IpcFile(file.url, stream)
            elif self.format == "jsonl":
                yield JsonLinesFile(file.url, stream, self.skip_corrupt)
            else:
                yield CsvFile(file.url, stream, self.csv, self.skip_corrupt)

    def check_columns(self, files: Sequence[File]) -> None:
        """Tables may gain columns over time, but one that no file has is a mistake."""
        missing = [column.name for column in self.columns if not column.optional]
        first = None
        for file in (*files[:1], *files[:0:-1]):  # the newest are likeliest to have it
            if not missing:
                return
            try:
                with self.open_table(file) as table:
                    known = set(table.names)
                    missing = [name for name in missing if not arrow_types.find(name, known)]
                    if missing:
                        table.check_header()
                    first = first or (table.names and (file.url, table.names))
            except DamageError:  # the reader reports it on reaching this file
                return
        if missing and first:
            (url, names), name = first, missing[0]
            raise InputError(f'{url} has no column "{name}". {suggestion(name, names)}')
