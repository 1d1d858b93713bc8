"""The columns of a log that `--keep` copies to its scores."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from light.data import sampling
from light.data.formats import arrow_types, cells, examples
from light.data.formats.raw import open_raw
from light.data.source import Source
from light.data.stores import File


class Kept:
    """Hands out their rows in the log's order. A first reading finds types that hold them all."""

    def __init__(self, source: Source, files: Sequence[File], names: Sequence[str]) -> None:
        self._source, self._files, self._names = source, files, names
        forms = {typed.schema: typed[:1] for _, typed in self._pieces()}
        found = arrow_types.join(list(forms.values()), [1] * len(forms)).schema
        self.schema = pa.schema((name, found.field(name).type) for name in names)
        self._rest, self._held = self._conformed(), self.schema.empty_table()

    def take(self, rows: int) -> pa.Table:
        parts = [self._held]
        while sum(map(len, parts)) < rows:
            parts.append(next(self._rest))
        table = pa.concat_tables(parts)
        self._held = table[rows:]
        return table[:rows]

    def _conformed(self) -> Iterator[pa.Table]:
        for raw, typed in self._pieces():
            columns = []
            for field in self.schema:
                column = (raw if cells.is_text(field.type) else typed)[field.name].combine_chunks()
                if arrow_types.is_list(field.type) and not arrow_types.is_list(column.type):
                    column = arrow_types.as_lists(column)
                columns.append(column.cast(field.type))
            yield pa.table(columns, schema=self.schema)

    def _pieces(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Each as it is stored, and with its text as numbers if that is what it holds."""
        names = self._names
        for file in (file for file in self._files if file.size):
            with open_raw(self._source, file, names) as raw:
                for piece in raw.pieces():
                    table = piece.take(np.arange(piece.rows))
                    if self._source.format == "tfrecord":
                        table = examples.to_columns(table, names)
                    found = dict(zip(table.column_names, table.columns, strict=True))
                    table = pa.table({n: found.get(n, pa.nulls(piece.rows)) for n in names})
                    yield table, sampling.typed(table, raw.schemaless, formats=dict.fromkeys(names))
