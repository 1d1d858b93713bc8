"""Rewrites CSV rows whose quotes are not the standard ones, so that pyarrow reads each as meant.

Spark escapes a quote with a backslash. Hive and many scripts never quote, so a `"` there is just a
character. Read as a standard quote, it would swallow the rows after it.
"""

import re
from collections.abc import Callable


class Quoting:
    """For rows of `width` fields."""

    def __init__(self, delimiter: str, width: int) -> None:
        self._delimiter, self._width = delimiter.encode(), width
        mark = re.escape(self._delimiter)

        def row(quoted: bytes) -> bytes:
            field = rb'(?:"%b"|(?!")[^%b\r\n]*+)' % (quoted, mark)
            return rb"(?:%b%b){%d}%b\r?\n" % (field, mark, width - 1, field)

        self._one_line_rows = re.compile(rb"(?:%b)*+" % row(rb'(?:[^"\n]++|"")*+'))
        self._doubled = re.compile(row(rb'(?:[^"]++|"")*+'))
        self._escaped = re.compile(row(rb'(?:[^"\\]++|\\.)*+'), re.DOTALL)
        self._open = re.compile(rb'(?:^|%b)"(?:[^"\\]++|""|\\"|\\)*+\Z' % mark)

    def may_run_on(self, block: bytes) -> bool:
        """Whether the last line leaves a quote open."""
        return bool(self._open.search(block[block.rfind(b"\n", 0, -1) + 1 :]))

    def standard(
        self, block: bytes, is_last: bool, damaged: Callable[[int, str], None]
    ) -> tuple[bytes, bytes]:
        """The block's rows with standard quotes, and its end if that may belong to the next block.

        `damaged` gets the offset of each line that is no row, and the cause.
        """
        rows, start = [], 0
        while start < len(block):
            end = self._one_line_rows.match(block, start).end()  # type: ignore[union-attr]
            if end > start:
                rows.append(block[start:end])
                start = end
                continue
            end = block.index(b"\n", start) + 1
            fields = block[start:end].rstrip(b"\r\n").split(self._delimiter)
            quoted = self._doubled.match(block, start) or self._escaped.match(block, start)
            if quoted and not self._swallows_rows(quoted[0]):
                rows.append(quoted[0] if quoted.re is self._doubled else _unescaped(quoted[0]))
                end = quoted.end()
            elif not is_last and not quoted and self._is_unfinished(block[start:]):
                break
            elif len(fields) == self._width:
                rows.append(self._delimiter.join(map(_quoted, fields)) + b"\n")
            elif any(field.strip(b' \t"') for field in fields):
                cause = f"the row has {len(fields)} fields, not {self._width}"
                stray = ", or a quote that is not closed" * (b'"' in block[start:end])
                damaged(start, cause + stray)
            start = end
        return b"".join(rows), block[start:]

    def _swallows_rows(self, text: bytes) -> bool:
        """Whether it is several lines, each of which is a whole row by itself."""
        lines = [line for line in text.splitlines() if line]
        whole = all(line.count(self._delimiter) == self._width - 1 for line in lines)
        return len(lines) > 1 and whole

    def _is_unfinished(self, rest: bytes) -> bool:
        return bool(self._open.search(rest)) and not self._swallows_rows(rest[: _two_lines(rest)])


def _two_lines(text: bytes) -> int:
    return text.find(b"\n", text.index(b"\n") + 1) + 1


def _unescaped(row: bytes) -> bytes:
    return b"\\".join(part.replace(b'\\"', b'""') for part in row.split(b"\\\\"))


def _quoted(field: bytes) -> bytes:
    """A field that is quoted in the standard way stays so, as it would in any other row."""
    if not field.startswith(b'"') or re.fullmatch(rb'"(?:[^"]|"")*"', field):
        return field
    return b'"' + field.replace(b'"', b'""') + b'"'
