"""Add rows to a `progress.csv`, whose columns grow with the keys that are logged."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tbwriter._errors import BadValueError
from tbwriter._text import dialects, strict
from tbwriter._text.encoding import decode, split_lines
from tbwriter._text.text_file import TextFile, encode


@dataclass(frozen=True)
class Header:
    cells: tuple[str, ...] = ()  # as they are written, with their quotes

    @cached_property
    def names(self) -> list[str]:
        return list(map(strict.text_of, self.cells))

    def widened(self, values: Mapping[str, Any]) -> "Header":
        """The header that this row needs."""
        cells = dict(zip(self.names, self.cells, strict=True))
        cells |= {name: strict.format_cell(name) for name in sorted(values.keys() - cells.keys())}
        for name, value in values.items():
            if isinstance(value, str) and strict.needs_quoted_name(value):
                cells[name] = strict.format_cell(name, quoted=True)
        needed = Header(tuple(cells.values()))
        return self if needed == self else needed


def take_over(file: TextFile) -> Header:
    """Read the header of a file that others may have written, and set aside a cut-off last row."""
    header, rows, cut_off = _read(file)
    if cut_off:
        _rewrite(file, header, rows)
    return header


def append_row(file: TextFile, header: Header | None, values: Mapping[str, Any]) -> Header:
    """`header` is what the last call returned, if it is known. A new one rewrites the file."""
    if file.was_touched() or header is None:  # by another logger on the same directory, say
        header = take_over(file)
    if not values:
        return header
    needed = header.widened(values)
    row = strict.format_row(needed.names, map(values.get, needed.names))
    if needed == header:
        file.append(row)
    else:
        padding = b"," * (len(needed.cells) - len(header.cells)) + b"\n"
        rows = [old.rstrip(b"\r\n") + padding for old in _read(file)[1]]
        _rewrite(file, needed, [*rows, encode(row)])
    return needed


def _rewrite(file: TextFile, header: Header, rows: list[bytes]) -> None:
    file.replace([encode(",".join(header.cells) + "\n"), *rows] if header.cells else [])


def _read(file: TextFile) -> tuple[Header, list[bytes], bool]:
    """The header, the rows, and whether the last of them had no end.

    The rows keep their bytes, so that a garbled one alters no other.
    """
    text, encoding = decode(file.path.read_bytes())
    try:
        if encoding.startswith(("utf-16", "utf-32")):
            raise BadValueError(f"it was saved as {encoding.upper()}; move it away")
        texts, rest = _split(split_lines(text))
    except BadValueError as error:
        raise BadValueError(f"cannot append to {file.path}: {error}") from None
    if not texts:  # at most a part of a header, which holds no data
        return Header(), [], bool(rest)
    rows = [each.encode(encoding) for each in texts]
    if rest:
        rows.append(encode(strict.format_cut_off(rest.encode(encoding))))
    first = strict.Row(1, decode(rows[0])[0])
    header = Header(tuple(first.cells() or ()))
    if not header.cells or len({*header.names}) < len(header.cells):
        raise BadValueError(
            f"cannot append to {file.path}: its column names repeat or have broken quotes"
        )
    return header, rows[1:], bool(rest)


def _split(lines: list[str]) -> tuple[list[str], str]:
    """The header and the whole rows, as they are written, and what a crash left of another."""
    rows = list(strict.split_rows(lines))
    if not rows:
        return [], ""
    if rows[-1].is_cut_inside_quotes(len(rows[0].cells() or ())):
        end = rows[-1].line - 1
    elif lines[-1].endswith(("\n", "\r")):
        end = len(lines)
    else:
        end = len(lines) - 1 if rows[-1].cells() is None else rows[-1].line - 1
    whole, rest = lines[:end], "".join(lines[end:])
    table = strict.parse_strictly(whole)
    if table is not None and table.t_start is None:
        return [row.text for row in strict.split_rows(whole)], rest
    return dialects.rows_to_append_to(whole), rest
