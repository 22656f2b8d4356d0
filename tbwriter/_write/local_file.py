"""The life of an event file on a local disk: creation, short writes, deletion, closing.

It must not know what the records mean or when to write them.
"""

import contextlib
import errno
import os
import time
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from tbwriter._format.events import version_record
from tbwriter._format.records import Encoded, boundaries
from tbwriter._storage import make_directory, whole_file
from tbwriter._write.atomic import write_and_drop
from tbwriter._write.destination import Destination, Notify
from tbwriter._write.names import next_file_name

# After these the same file will work again, and a new one would fare no better.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOOK_EVERY = 1.0  # seconds between looks at whether the file still exists


class _OpenFile(NamedTuple):
    path: str
    file: FileIO
    writes: Iterator[None]


class LocalFile(Destination):
    """Appends to one file, unbuffered.

    A record that a full disk cut short is completed before anything else is written. If its file
    is given up instead, the whole record goes to the next file.
    """

    def __init__(self, directory: str, suffix: str, notify: Notify) -> None:
        super().__init__(directory)
        self._suffix, self._notify = suffix, notify
        self._open: list[_OpenFile] = []  # one at most; see `open`
        self._torn = b""  # the written part of the backlog's first record
        self._next_look = 0.0

    def open(self) -> None:
        with self.lock:
            created = self._create()
            self._open.append(created)
            if len(self._open) > 1:  # a signal handler opened one meanwhile
                self._open.remove(created)
                _discard(created.file, created.path)

    def write(self) -> None:
        with self.lock:
            if time.monotonic() >= self._next_look and self._was_deleted():
                self._give_up_file()
                self.open()
            backlog = self.backlog
            while backlog:
                try:
                    current = self._open[0]
                except IndexError:
                    self.open()
                    continue
                attempt = self._torn + backlog
                try:
                    next(current.writes)
                except ValueError:
                    if not current.file.closed:  # by a signal handler
                        raise
                except OSError as error:
                    if error.errno not in _NO_ROOM:
                        self._give_up_file()
                    raise
                self._torn = _torn_part(attempt, len(backlog)) if backlog else b""

    def write_directly(self, records: Encoded) -> list[Encoded] | None:
        with self.lock:
            if self.backlog or time.monotonic() >= self._next_look:
                return [records]
            try:
                written = self._open[0].file.write(records)
            except (IndexError, ValueError, OSError):  # `write` knows what to do about these
                return [records]
            if written == len(records):
                return None
            self.backlog.extend(records[written:])
            self._torn = _torn_part(bytes(records), len(self.backlog))
            return [b""]

    def sync(self) -> None:
        with self.lock:
            for current in self._open[:1]:
                os.fsync(current.file.fileno())
                with contextlib.suppress(OSError):  # Windows cannot open a directory
                    folder = os.open(self.directory, os.O_RDONLY)
                    try:
                        os.fsync(folder)  # or a power cut may lose the file's name
                    finally:
                        os.close(folder)

    def close(self) -> None:
        with self.lock:
            self._give_up_file()

    def look_at_next_write(self) -> None:
        self._next_look = 0.0

    def unwritten(self) -> bytes:
        return self._torn + self.backlog

    def put_file(self, name: str, content: bytes) -> None:
        path = Path(self.directory, name)
        make_directory(str(path.parent))
        with whole_file(path) as file:
            file.write(content)

    def get_file(self, name: str) -> bytes:
        path = Path(self.directory, name)
        return path.read_bytes() if path.exists() else b""

    def after_fork(self) -> None:
        super().after_fork()
        self._torn = b""
        self._give_up_file()

    def _create(self) -> _OpenFile:
        make_directory(self.directory)
        while True:
            name = next_file_name(os.listdir(self.directory), self._suffix)
            path = os.path.join(self.directory, name)
            with contextlib.suppress(FileExistsError):
                file = FileIO(path, "x")
                break
        try:
            version = version_record(time.time())
            while version:
                version = version[file.write(version) :]
        except BaseException:
            _discard(file, path)
            raise
        self._next_look = time.monotonic() + _LOOK_EVERY
        return _OpenFile(path, file, write_and_drop(file, self.backlog))

    def _was_deleted(self) -> bool:
        self._next_look = time.monotonic() + _LOOK_EVERY
        for path, file, _ in self._open[:1]:
            try:
                if os.path.samestat(os.stat(path), os.fstat(file.fileno())):
                    return False
            except (FileNotFoundError, NotADirectoryError):
                pass
            except (OSError, ValueError):  # no answer is not a deletion
                return False
            self._notify(
                f"{path} was deleted, moved or replaced, with the points that it held; "
                "logging goes on in a new file"
            )
            return True
        return False

    def _give_up_file(self) -> None:
        torn, self._torn = self._torn, b""
        self.backlog[:0] = torn
        for current in self._open[:1]:
            self._open.clear()
            current.file.close()


def _torn_part(attempt: bytes, left: int) -> bytes:
    """What was written of the record in which a write of `attempt` stopped."""
    written, start = len(attempt) - left, 0
    for end in boundaries(attempt):
        if end > written:
            break
        start = end
    return attempt[start : max(written, 0)]


def _discard(file: FileIO, path: str) -> None:
    with contextlib.suppress(OSError):
        file.close()
    with contextlib.suppress(OSError):
        os.unlink(path)
