"""Create files and directories on a local disk."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import BinaryIO, cast

from tbwriter._errors import NotAFolderError, storage_error
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._storage.mounts import is_on_bucket_mount


def make_directory(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise NotAFolderError(f"cannot create {path}: it, or a parent of it, is a file") from error
    except OSError as error:
        reraise_interrupt(error)
        raise storage_error(f"cannot create {path}: {error.strerror}", error) from error


def draft_beside(path: str) -> str:
    """An unused name on the same file system, from which a rename is atomic."""
    return os.path.join(os.path.dirname(path), f".draft-{os.urandom(6).hex()}")


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write a local file that appears whole or not at all."""
    target = os.path.realpath(path)
    if is_on_bucket_mount(target):  # which stores a file when it is closed, and may not rename
        with tempfile.TemporaryFile() as spool:
            yield cast(BinaryIO, spool)
            spool.seek(0)
            with open(target, "wb") as file:
                shutil.copyfileobj(spool, file)
        return
    draft = draft_beside(target)
    try:
        with open(draft, "xb") as file:
            yield file
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def sync_to_disk(descriptor: int) -> None:
    """Wait until a file would survive a power cut. On macOS, `fsync` leaves it in a cache."""
    if sys.platform != "win32":
        import fcntl

        if hasattr(fcntl, "F_FULLFSYNC"):
            with ignoring(OSError):  # network file systems refuse it
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
    os.fsync(descriptor)


def exclusively(path: str, flags: int) -> int:
    """An `opener` that fails if the file exists. Mode "x" does too, but does not append."""
    return os.open(path, flags | os.O_EXCL, 0o666)
