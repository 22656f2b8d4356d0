"""Create files and directories on a local disk."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

from tbwriter._errors import NotAFolderError, StorageError, storage_error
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


def draft_name() -> str:
    """An unused name for a file or a directory that is not complete yet."""
    return f".draft-{os.urandom(6).hex()}"


def draft_beside(path: str) -> str:
    """An unused name on the same file system, from which a rename is atomic."""
    return os.path.join(os.path.dirname(path), draft_name())


def is_draft(name: str) -> bool:
    """Whether a name is from `draft_name`. A process that is killed leaves its draft behind."""
    return bool(re.fullmatch(r"\.draft-[0-9a-f]{12}", name))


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


@contextlib.contextmanager
def whole_directory(target: str) -> Iterator[str]:
    """Fill a draft, whose content appears in `target` if all goes well. That is new or empty.

    A directory that exists is kept, as it may be a mount point or someone's working directory.
    """
    parent, exists = os.path.dirname(target), os.path.isdir(target)
    if on_mount := is_on_bucket_mount(target):  # which can neither rename nor reopen a file
        parent = tempfile.gettempdir()
    elif exists and (os.path.ismount(target) or not os.access(parent, os.W_OK)):
        parent = target
    draft = draft_beside(os.path.join(parent, ""))
    try:
        make_directory(draft)
        yield draft
        if on_mount or exists:
            _hand_over(draft, target, _copy_content if on_mount else shutil.move)
        else:
            os.rename(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _hand_over(draft: str, target: str, move: Callable[[str, str], object]) -> None:
    """Move all that is in `draft`, or take back what has arrived."""
    with contextlib.ExitStack() as undo:
        if not os.path.isdir(target):
            make_directory(target)
            undo.callback(_remove, target)
        for name in os.listdir(draft):
            if os.path.lexists(new := os.path.join(target, name)):
                raise StorageError(f"cannot create {new}: another program has just done so")
            undo.callback(_remove, new)
            move(os.path.join(draft, name), new)
        undo.pop_all()


def _copy_content(source: str, target: str) -> None:
    """`shutil.copytree` would set modes and times too, which a bucket does not have."""
    if not os.path.isdir(source):
        shutil.copyfile(source, target)
        return
    make_directory(target)
    for name in os.listdir(source):
        _copy_content(os.path.join(source, name), os.path.join(target, name))


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):  # the error that is on its way says more
        os.unlink(path)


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
