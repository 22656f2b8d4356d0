"""Create the file or the directory that `-o` names, so that it appears whole or not at all."""

import contextlib
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from typing import BinaryIO

from tbwriter._errors import BadValueError
from tbwriter._storage import store_of
from tbwriter._storage.disk import is_draft, make_directory, whole_directory, whole_file

_FORBIDDEN = r'[\0<>:"\\|?*]' if sys.platform == "win32" else r"\0"  # in a file's name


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


def folder_of(run: str) -> str:
    """A path for a run below an output directory. Its name may be a URL's."""
    parts = (part for part in run.split("/") if part not in ("", "."))
    safe = ("__" if part == ".." else part for part in parts)
    return os.path.join("", *(re.sub(_FORBIDDEN, "_", part) for part in safe))


def _prepare(path: str) -> None:
    if store_of(path).remote:
        raise BadValueError(f"-o must be a local path, not {path}")
    make_directory(os.path.dirname(os.path.abspath(path)))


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
