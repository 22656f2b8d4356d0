"""CSV in any dialect: find the delimiter and the header row, and skip what is garbled."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tbwriter._errors import BadValueError
from tbwriter._format.cells import original_text
from tbwriter._read.text.numbers import decimal_mark, is_number, parse_column
from tbwriter._read.text.table import Table

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
# A spreadsheet may have split a monitor's header into cells and doubled its quotes.
_MONITOR_HEADER = re.compile(r'[\s",;]*#\s*\{')
_T_START = re.compile(r't_start"*\s*:\s*([0-9]+(?:[.,][0-9]+)?)')


class _Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]  # empty if its quotes are broken


class _Layout(NamedTuple):
    fitting: int  # how many sampled rows agree with it
    delimiter: str
    header: _Row


def parse_delimited(lines: list[str]) -> Table:
    table, lines = Table(), list(lines)
    for index, line in enumerate(lines[:20]):
        if _MONITOR_HEADER.match(line) and (start := _T_START.search(line)):
            table.t_start, lines[index] = float(start[1].replace(",", ".")), ""
            break
    if lines and re.fullmatch(r'"?sep=."?\s*', lines[0]):  # Excel's hint
        lines[0] = ""
    with _long_cells():
        if layout := _best_layout(lines):
            _fill(table, lines, layout)
        elif first := next(_rows(lines, 0, ","), None):
            raise BadValueError(f"there is no row of column names; line {first.line} should be one")
    return table


def _rows(lines: list[str], start: int, delimiter: str, width: int = 0) -> Iterator[_Row]:
    """The rows that are not blank. A stray quote costs its own line, not those that follow."""
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader, done = csv.reader(rest, delimiter=delimiter, strict=True), start
        try:
            for cells in reader:
                first, last = done + 1, start + reader.line_num
                if last > first and width and len(cells) != width:
                    break
                if "".join(cells).strip():
                    yield _Row(first, last, cells)
                done = last
            else:
                return
        except csv.Error:
            pass
        start = done + 1
        yield _Row(start, start, [])


def _best_layout(lines: list[str]) -> _Layout | None:
    layouts = [layout for delimiter in _DELIMITERS if (layout := _layout(lines, delimiter))]
    return max(
        layouts, key=lambda found: (len(found.header.cells) > 1, found.fitting), default=None
    )


def _layout(lines: list[str], delimiter: str) -> _Layout | None:
    """The header is the first row that names every column in use. Titles may stand above it."""
    rows = [row for row in islice(_rows(lines, 0, delimiter), _SAMPLE_ROWS) if row.cells]
    if not rows:
        return None
    if len(rows[0].cells) == 1 and all(map(is_number, re.split("[,;\t|]", rows[0].cells[0]))):
        return None
    usual = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    for index, row in enumerate(rows[:20]):
        names = [name for name in row.cells if name.strip()]
        if all(map(is_number, names)):
            break
        below = [other.cells for other in rows[index + 1 :] if _fits(other.cells, row.cells)]
        used = {i for cells in below for i, cell in enumerate(cells) if cell.strip()}
        unnamed = {i for i in used if i >= len(row.cells) or not row.cells[i].strip()}
        # pandas leaves the name of its index empty.
        if len(row.cells) >= usual - (usual > 2 and bool(below)) and unnamed <= {0}:
            if index and sum(map(is_number, names)) * 2 >= len(names):
                break  # a row of data, below a header that fits no row
            return _Layout(len(below), delimiter, row)
    first = rows[0]
    if len(first.cells) > 1 and not any(map(is_number, first.cells)):
        return _Layout(0, delimiter, first)  # most rows are garbled
    return None


def _fits(cells: list[str], header: list[str]) -> bool:
    """Whether a row has the header's cells, empty ones at the end of either aside."""
    needed = len(header)
    while needed > len(cells) and not header[needed - 1].strip():
        needed -= 1
    return len(cells) >= needed > 0 and not "".join(cells[len(header) :]).strip()


def _fill(table: Table, lines: list[str], layout: _Layout) -> None:
    _, delimiter, header = layout
    width, rows = len(header.cells), []
    for row in _rows(lines, header.last_line, delimiter, width):
        if not _fits(row.cells, header.cells):
            table.garbled.append(row.line)
        elif row.cells != header.cells:  # joined files repeat it
            table.lines.append(row.line)
            rows.append(row.cells + [""] * (width - len(row.cells)))
    numbered = zip(table.lines, rows, strict=True)
    mark = decimal_mark(((line, cell) for line, cells in numbered for cell in cells), delimiter)
    for index, written in enumerate(header.cells):
        name, cells = original_text(written.strip()), [cells[index] for cells in rows]
        if name in table.columns:
            raise BadValueError(f"line {header.line} names two columns {name!r}")
        if name or "".join(cells).strip():
            table.columns[name] = parse_column(cells, mark, delimiter)


def split_own_file(lines: list[str]) -> tuple[list[str], list[str]]:
    """The column names of a file that is to be appended to, and its rows as they are written."""
    with _long_cells():
        header = next(_rows(lines, 0, ","), None)
        if header is None:
            return [], []
        layout = _best_layout(lines)
        if layout is not None and (layout.delimiter, layout.header) != (",", header):
            raise BadValueError("it was saved with another delimiter or with a title; move it away")
        rows = _rows(lines, header.last_line, ",", len(header.cells))
        texts = ["".join(lines[row.line - 1 : row.last_line]).rstrip("\r\n") for row in rows]
    return list(map(original_text, header.cells)), texts


@contextlib.contextmanager
def _long_cells() -> Iterator[None]:
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)
