"""Find the one directory of a run that has an id.

On a disk, the root keeps an index: `.tbwriter-ids/<digest of the id>-1/run/path` holds the run's
path from the root. That file arrives by the renaming of its directory, which fails if another is
there. So it appears whole, exactly one process wins, and one that is killed leaves no lock behind.

An entry never changes. Once its run has been deleted, the id gets the entry with the next number.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import time
from numbers import Integral
from pathlib import Path
from typing import Any

from tbwriter._errors import BadTypeError, BadValueError, storage_error
from tbwriter._experiment.run_names import run_name
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._storage import join, store_of
from tbwriter._storage.disk import draft_beside, make_directory

_INDEX = ".tbwriter-ids"
_PATIENCE = 3.0  # seconds to leave the choice of a name to the process that came first


def as_id(given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | Integral):
        raise BadTypeError(f"id must be text or a whole number, not {given!r}")
    return str(given)


def undated_directory(root: str, name: str, run_id: str) -> str:
    """For an object store. The digest tells apart the texts that a name cannot."""
    return join(root, run_name("", f"{name} {run_id}"[:50], {}, _digest([name, run_id])[:16], None))


def dated_directory(root: str, run_id: str, wanted: str) -> str:
    """The directory of this id. The first call makes it, at `wanted` if that is free."""
    index = Path(root, _INDEX)
    make_directory(str(index))
    key, number = _digest(run_id)[:32], 1
    try:
        while (index / f"{key}-{number + 1}").exists():
            number += 1
        directory = join(root, _look_up(index / f"{key}-{number}", wanted))
        # A deleted run that would get the same name keeps it, or another id's might be taken.
        is_as_wanted = re.fullmatch(re.escape(wanted) + r"( \(\d+\))?", directory)
        if not (os.path.isdir(directory) or is_as_wanted):
            directory = join(root, _look_up(index / f"{key}-{number + 1}", wanted))
        make_directory(directory)
        return directory
    except OSError as error:
        reraise_interrupt(error)
        raise storage_error(
            f"cannot look up the id {run_id!r} in {index}: {error}", error
        ) from error


def _look_up(entry: Path, wanted: str) -> str:
    """The entry's path from the root. If it has none yet, a new directory's."""
    if not _is_first(entry):
        deadline = time.monotonic() + _PATIENCE
        while not (entry / "run").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
    if not (entry / "run").exists():
        _offer(entry, store_of(wanted).create_unique(wanted))
    return _read(entry / "run" / "path")


def _is_first(entry: Path) -> bool:
    """Whether this process is the first to ask for the entry.

    The others wait for it only to keep the name tidy: racing ranks would each take a numbered one.
    """
    with ignoring(FileExistsError):
        entry.mkdir()
        return True
    return False


def _offer(entry: Path, directory: str) -> None:
    """Enter a new, empty directory in the index; or remove it, if another got there first."""
    draft = Path(draft_beside(str(entry / "run")))
    try:
        draft.mkdir()
        with (draft / "path").open("xb") as file:
            file.write("/".join(Path(directory).parts[-2:]).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.rename(entry / "run")
    except OSError as error:
        reraise_interrupt(error)
        if not (entry / "run").exists():
            raise
        with contextlib.suppress(OSError):
            os.rmdir(directory)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _read(file: Path) -> str:
    path = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not path or "\0" in path or os.path.isabs(path) or ".." in Path(path).parts:
        raise BadValueError(f"{file} must hold a run's path from the root, not {path[:300]!r}")
    return os.path.normpath(path)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
