"""A text log as columns, and the one function that reads it from a file."""

import codecs
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tbwriter._errors import BadValueError, NotFoundError, warn
from tbwriter._format.arrays import Array
from tbwriter._storage import store_of

_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")  # Python on Windows has written CR CR LF
_BOMS = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


@dataclass
class Table:
    """Cells are Python values, and None where empty."""

    columns: dict[str, list[Any]] = field(default_factory=dict)
    lines: list[int] = field(default_factory=list)  # where each row starts, from 1
    garbled: list[int] = field(default_factory=list)  # the lines that were skipped
    doubts: list[str] = field(default_factory=list)  # guesses that the user should know of
    t_start: float | None = None  # from a monitor's header

    def skip_rows(self, bad: list[bool]) -> None:
        keep = [index for index, is_bad in enumerate(bad) if not is_bad]
        self.garbled += [line for line, is_bad in zip(self.lines, bad, strict=True) if is_bad]
        self.lines = [self.lines[index] for index in keep]
        self.columns = {name: [cells[i] for i in keep] for name, cells in self.columns.items()}

    def report(self, location: str) -> None:
        for doubt in self.doubts:
            warn(f"{location}: {doubt}")
        if not self.garbled:
            return
        lines = ", ".join(map(str, sorted(self.garbled)[:20])) + ", ..." * (len(self.garbled) > 20)
        warn(f"{location}: skipped {len(self.garbled)} garbled rows, at lines {lines}")


def read_lines(location: str) -> list[str]:
    """The lines of a text file, with their endings."""
    if store_of(location).is_directory(location):
        raise NotFoundError(f"{location} is a directory, not a file")
    with store_of(location).open(location) as (read, size):
        data = read(0, size)
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise BadValueError(f"{location} is a workbook or an archive; save it as CSV, or unpack it")
    if data.startswith(b"version https://git-lfs"):
        raise BadValueError(f"{location} is a Git LFS pointer; run `git lfs pull` to fetch it")
    try:
        text = data.decode(_BOMS.get(data[:2], "utf-8-sig"))
    except UnicodeDecodeError:
        # Some valid characters beyond ASCII mean that it is UTF-8, with a line cut or garbled.
        legacy = data.decode(errors="ignore").isascii()
        text = data.decode("cp1252" if legacy else "utf-8-sig", errors="backslashreplace")
        warn(
            f"{location} is not valid UTF-8; "
            + ("read it as Windows-1252" if legacy else "escaped its bad bytes")
        )
    if text.count("\0") > len(text) / 3 and text[:8].strip("\0") != text[:8]:
        raise BadValueError(f"{location} is binary, or UTF-16 without a BOM; save it as UTF-8")
    return _LINE.findall(text.rstrip("\x1a"))


def as_column(cells: list[Any]) -> Array:
    """bool, int64 or float64 if that alters no cell, with NaN for empty ones; else objects."""
    kinds = set(map(type, cells))
    try:
        if kinds in ({bool}, {int}):
            return np.array(cells, bool if bool in kinds else np.int64)
        if kinds <= {int, float, type(None)}:
            column = np.array(cells, np.float64)
            if all(cells[at] == float(column[at]) for at in np.flatnonzero(abs(column) >= 2**53)):
                return column
    except OverflowError:
        pass
    return np.fromiter(cells, object, len(cells))
