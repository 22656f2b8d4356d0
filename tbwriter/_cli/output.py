"""How commands print, show progress, and create their results."""

import contextlib
import json
import math
import os
import re
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, TypeVar

from tbwriter._errors import BadValueError
from tbwriter._passwords import hide_passwords
from tbwriter._signals import reraise_interrupt
from tbwriter._storage import store_of
from tbwriter._storage.disk import is_draft, make_directory, whole_directory, whole_file
from tbwriter._text.console import encodable

_Item = TypeVar("_Item")
_FORBIDDEN = r'[\0<>:"\\|?*]' if sys.platform == "win32" else r"\0"  # in a file's name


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


@contextlib.contextmanager
def new_file(path: str) -> Iterator[BinaryIO]:
    _prepare(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadValueError(f"-o {path} exists and is not a plain file")
    with _cleaning_up_at_sigterm(), whole_file(path) as file:
        yield file


@contextlib.contextmanager
def new_directory(path: str) -> Iterator[str]:
    """A directory to fill, which becomes `path` only if all goes well."""
    _prepare(path)
    target = os.path.realpath(path)
    if os.path.exists(target) and not (
        os.path.isdir(target) and all(map(is_draft, os.listdir(target)))
    ):
        raise BadValueError(f"-o {path} exists and is not an empty directory")
    with _cleaning_up_at_sigterm(), whole_directory(target) as draft:
        yield draft


@contextlib.contextmanager
def _cleaning_up_at_sigterm() -> Iterator[None]:
    """A scheduler's time limit then leaves no draft behind, as with Ctrl-C."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def folder_of(run: str) -> str:
    """A path for a run below an output directory. Its name may be a URL's."""
    parts = (part for part in run.split("/") if part not in ("", "."))
    safe = ("__" if part == ".." else part for part in parts)
    return os.path.join("", *(re.sub(_FORBIDDEN, "_", part) for part in safe))


def _prepare(path: str) -> None:
    if store_of(path).remote:
        raise BadValueError(f"-o must be a local path, not {path}")
    make_directory(os.path.dirname(os.path.abspath(path)))


def valid_json(value: Any) -> Any:
    """NaN and infinity become the strings that JavaScript reads as such. Passwords are hidden."""
    if isinstance(value, str):
        return hide_passwords(value)
    if isinstance(value, dict):
        return {key: valid_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(valid_json, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
