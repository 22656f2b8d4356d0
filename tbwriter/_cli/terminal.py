"""Fit text into a terminal's columns, and redraw it in place."""

import itertools
import math
import os
import shutil
import sys
import unicodedata
from collections.abc import Sequence

from tbwriter._cli.output import printable

_HOME, _CLEAR_LINE_END, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


def size() -> os.terminal_size:
    """Python 3.10 gives 0 for a terminal that has not been told its size, as in some containers."""
    columns, lines = shutil.get_terminal_size()
    return os.terminal_size((columns or 80, lines or 24))


def width_of(text: str) -> int:
    return sum(map(_cells, text))


def padded(text: str, width: int, *, right: bool = False) -> str:
    gap = " " * (width - width_of(text))
    return gap + text if right else text + gap


def shortened(text: str, width: int, *, head: float = 1.0) -> str:
    """`head` is the share of the room that goes to the text's beginning; its end has the rest."""
    if width_of(text) <= width:
        return text
    start = _within(text, int((width - 1) * head))
    end = _within(text[::-1], width - 1 - width_of(start))[::-1] if head < 1 else ""
    return start + _or_ascii("…", "~") + end


def sparkline(values: Sequence[float]) -> str:
    """A bar for each value, from the lowest to the highest, and `!` for one that is not finite."""
    bars = _or_ascii("▁▂▃▄▅▆▇█", "_.-=+*#@")
    halves = [value / 2 for value in values if math.isfinite(value)]  # whose span cannot overflow
    low, high = min(halves, default=0), max(halves, default=0)
    is_flat = math.isclose(low, high)
    shares = (0.5 if is_flat else (value / 2 - low) / (high - low) for value in values)
    return "".join(
        bars[round(share * (len(bars) - 1))] if math.isfinite(value) else "!"
        for value, share in zip(values, shares, strict=True)
    )


def make_room() -> None:
    """Scroll what the terminal shows out of the way of `redraw`."""
    print(end="\n" * size().lines)


def redraw(lines: Sequence[str]) -> None:
    columns, rows = size()
    if len(lines) >= rows:
        kept = max(rows - 2, 0)
        lines = [*lines[:kept], f"({len(lines) - kept} more lines; see --where and --sort)"]
    lines = [shortened(line, columns) for line in lines]
    # After a full line the cursor is still on its last character, which clearing would erase.
    drawn = (line + _CLEAR_LINE_END * (width_of(line) < columns) + "\n" for line in lines)
    print(_HOME + "".join(drawn) + _CLEAR_BELOW, end="")
    sys.stdout.flush()


def _cells(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _within(text: str, width: int) -> str:
    totals = itertools.accumulate(map(_cells, text))
    return text[: len(list(itertools.takewhile(lambda total: total <= width, totals)))]


def _or_ascii(preferred: str, plain: str) -> str:
    return preferred if printable(preferred) == preferred else plain
