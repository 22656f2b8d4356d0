"""The life of an event file on a local disk: creation, short writes, deletion, closing.

It must not know what the records mean or when to write them.
"""

import contextlib
import errno
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from io import FileIO
from pathlib import Path

from tbwriter._format.events import version_record
from tbwriter._format.records import Encoded, Records, intact_prefix
from tbwriter._format.scanner import Scanner
from tbwriter._storage import next_file_name
from tbwriter._storage.disk import exclusively, make_directory, whole_file
from tbwriter._write.atomic import Turn, write_and_drop
from tbwriter._write.destination import Destination, Notify, is_alarm

# After these the same file will work again, and a new one would fare no better.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOTE_BOUNDARY_BYTES = 1 << 16
_LOOK_EVERY = 1.0  # seconds between looks at whether the file still exists


@dataclass
class _OpenFile:
    path: str
    file: FileIO
    writes: Iterator[None]
    boundary: int = 0  # an offset at which some record starts; the later, the less to read back


class LocalFile(Destination):
    """Appends to one file, unbuffered.

    After a short write the backlog starts with the rest of a record, so that record is completed
    before anything else is written. If its file is given up instead, the written part is read
    back, and the whole record goes to the next file.
    """

    def __init__(self, directory: str, suffix: str, notify: Notify) -> None:
        super().__init__(directory)
        self._suffix, self._notify = suffix, notify
        self._open: list[_OpenFile] = []  # one at most; see `open`
        self._turn = Turn()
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
            due = time.monotonic() >= self._next_look
            if due and self._was_deleted():
                self.close()
                self.open()
            due = due or len(self.backlog) > _NOTE_BOUNDARY_BYTES
            while self.backlog:
                try:
                    next(self._open[0].writes)
                except IndexError:
                    self.open()
                except ValueError:  # a signal handler has closed that file
                    if any(current.file.closed for current in self._open):
                        raise
                except OSError as error:
                    if error.errno not in _NO_ROOM:
                        self.close()
                    raise
            if due:
                self._note_boundary()

    def write_directly(self, records: Encoded) -> bool:
        with self.lock:
            backlog = self.backlog
            if backlog or not self._open or time.monotonic() >= self._next_look:
                return False
            backlog += records
            try:
                next(self._open[0].writes)
            except (IndexError, ValueError, OSError) as error:  # `write` will meet these again
                if is_alarm(error):
                    raise
            return True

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
            ticket = self._turn.begin()
            for current in self._open[:1]:
                torn, lost = self._torn_record(current) if self.backlog else (b"", 0)
                mend = partial(self.backlog.__setitem__, slice(lost), torn)
                if self._turn.commit(ticket, mend, self._open.clear):
                    if lost:
                        self._notify(f"a record was cut short in {current.path}, and is lost")
                    current.file.close()

    def look_at_next_write(self) -> None:
        self._next_look = 0.0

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
        self.close()

    def _create(self) -> _OpenFile:
        make_directory(self.directory)
        while True:
            name = next_file_name(os.listdir(self.directory), self._suffix)
            path = os.path.join(self.directory, name)
            with contextlib.suppress(FileExistsError):
                file = FileIO(path, "a+", opener=exclusively)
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
        for current in self._open[:1]:
            try:
                if os.path.samestat(os.stat(current.path), os.fstat(current.file.fileno())):
                    return False
            except (FileNotFoundError, NotADirectoryError):
                pass
            except (OSError, ValueError):  # no answer is not a deletion
                return False
            self._notify(
                f"{current.path} was deleted, moved or replaced, with the points that it held; "
                "logging goes on in a new file"
            )
            return True
        return False

    def _note_boundary(self) -> None:
        for current in self._open[:1]:
            with contextlib.suppress(OSError, ValueError):
                end = current.file.seek(0, os.SEEK_END)
                if not self.backlog:  # a signal handler may have logged meanwhile
                    current.boundary = end

    def _torn_record(self, current: _OpenFile) -> tuple[bytes, int]:
        """The written part of the backlog's first record; or else the size of its useless rest."""
        try:
            current.file.seek(current.boundary)
            written = current.file.readall()
            return written[intact_prefix(written).size :], 0
        except (OSError, ValueError):
            rest = bytes(self.backlog)
            pieces = Scanner().scan(lambda at, size: rest[at : at + size], len(rest))
            return b"", next((at for at, piece in pieces if isinstance(piece, Records)), len(rest))


def _discard(file: FileIO, path: str) -> None:
    with contextlib.suppress(OSError):
        file.close()
    with contextlib.suppress(OSError):
        os.unlink(path)
