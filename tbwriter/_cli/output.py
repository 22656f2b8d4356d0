"""How commands print text, columns and JSON, and show progress."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from tbwriter._passwords import hide_passwords
from tbwriter._signals import reraise_interrupt
from tbwriter._text.console import encodable

_Item = TypeVar("_Item")


def printable(text: str) -> str:
    """Escape what a terminal would act on, or could not print, and hide passwords."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in hide_passwords(text))
    return encodable(shown)


def counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


def print_rows(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """Print aligned columns."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)


def progress(items: Iterable[_Item], total: int, unit: str) -> Iterable[_Item]:
    """A bar, if work takes long, someone is watching, and tqdm is installed."""
    if not sys.stderr.isatty():
        return items
    try:
        from tqdm import tqdm
    except ImportError as error:
        reraise_interrupt(error)
        return items
    return tqdm(items, total=total, unit=unit, delay=0.5, leave=False)


def valid_json(value: Any) -> Any:
    """NaN and infinity become the strings that JavaScript reads as such. Passwords are hidden."""
    if isinstance(value, str):
        return hide_passwords(value)
    if isinstance(value, dict):
        return {key: valid_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(valid_json, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
