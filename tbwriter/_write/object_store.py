"""Event files in an object store.

An object cannot be appended to, so each write uploads a *segment*: a complete event file whose
name sorts after the last one's. A segment's name and content are fixed before its first upload,
so trying again can never store a point twice.
"""

import os
import sys
import time

from tbwriter._format.events import version_record
from tbwriter._signals import ignoring
from tbwriter._storage import file_names, next_file_name, store_of
from tbwriter._write.destination import Destination
from tbwriter._write.signal_safe import Version


class ObjectStore(Destination):
    remote = True
    batch = 1 << 23

    def __init__(self, backlog: bytearray, directory: str, suffix: str) -> None:
        super().__init__(backlog)
        self._directory, self._store = directory, store_of(directory)
        self._suffix = f".{os.urandom(4).hex()}{suffix}"  # an upload replaces a namesake
        self._names: list[str] = []  # the names that the next one must follow
        self._segments: list[tuple[str, bytes]] = []
        self._version = Version()

    def open(self) -> None:
        with self._lock:
            self._cut_segment()
        self.write()

    def write(self, *, sync: bool = False) -> None:
        if sys.is_finalizing() and self.waiting():  # the client's threads have stopped
            raise OSError("the interpreter is shutting down; log before the exit hooks end")
        with self._lock:
            self._upload()  # first, so that an outage does not pile up segments
            if self._backlog:
                self._cut_segment()
                self._upload()

    def waiting(self) -> int:
        return len(self._backlog) + sum(len(records) for _, records in self._segments[:])

    def unwritten(self) -> bytes:
        return b"".join([*(records for _, records in self._segments[:]), bytes(self._backlog)])

    def _upload(self) -> None:
        for segment in self._segments[:]:
            location = self._store.join(self._directory, segment[0])
            self._store.write_whole(location, version_record(time.time()) + segment[1])
            with ignoring(ValueError):  # a signal handler got there first
                self._segments.remove(segment)

    def _cut_segment(self) -> None:
        seen = self._version.read()
        name = next_file_name(self._names or file_names(self._directory), self._suffix)
        records = bytes(self._backlog)
        self._version.commit(
            seen,
            (self._segments.append, (name, records)),
            (self._backlog.__delitem__, slice(len(records))),
            (self._names.__setitem__, slice(None), [name]),
        )
