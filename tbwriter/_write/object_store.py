"""Event files in an object store, through fsspec.

An object cannot be appended to, so each write uploads a *segment*: a complete event file whose
name sorts after the last one's. A segment's name and content are fixed before its first upload,
so trying again can never store a point twice.
"""

import contextlib
import os
import posixpath
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from tbwriter._format.events import version_record
from tbwriter._storage import next_file_name
from tbwriter._storage.remote import _resolve as open_url
from tbwriter._write.atomic import Turn
from tbwriter._write.destination import Destination


class ObjectStore(Destination):
    slow = True

    def __init__(self, directory: str, suffix: str) -> None:
        super().__init__(directory)
        open_url(directory)  # an unknown scheme or a missing package is the caller's mistake
        self._suffix = f".{os.urandom(4).hex()}{suffix}"  # an upload replaces a namesake
        self._names: list[str] = []  # the names that the next one must follow
        self._segments: list[tuple[str, bytes]] = []
        self._turn = Turn()
        self._uploading = threading.RLock()  # `lock` is never taken while this is held

    def open(self) -> None:
        self._cut_segment()
        self.write()

    def write(self) -> None:
        if self.backlog:
            self._cut_segment()
        with self._uploading:
            for segment in self._segments[:]:
                self.put_file(segment[0], version_record(time.time()) + segment[1])
                with contextlib.suppress(ValueError):  # a signal handler got there first
                    self._segments.remove(segment)

    def waiting(self) -> int:
        return len(self.backlog) + sum(len(records) for _, records in self._segments[:])

    def unwritten(self) -> bytes:
        return b"".join([*(records for _, records in self._segments[:]), self.backlog])

    def put_file(self, name: str, content: bytes) -> None:
        with self._store() as (filesystem, root):
            path = posixpath.join(root, name)
            try:
                filesystem.pipe_file(path, content)
            except FileNotFoundError:
                if filesystem.async_impl:  # an object store: the bucket is missing
                    raise
                filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
                filesystem.pipe_file(path, content)

    def get_file(self, name: str) -> bytes:
        with self._store() as (filesystem, root), contextlib.suppress(FileNotFoundError):
            return bytes(filesystem.cat_file(posixpath.join(root, name)))
        return b""

    def after_fork(self) -> None:
        super().after_fork()
        self._segments, self._uploading = [], threading.RLock()

    def _cut_segment(self) -> None:
        if not self._names:
            with self._store() as (filesystem, root), contextlib.suppress(FileNotFoundError):
                filesystem.invalidate_cache(root)
                self._names += map(posixpath.basename, filesystem.ls(root, detail=False))
        with self.lock:
            ticket = self._turn.begin()
            records = bytes(self.backlog)
            name = next_file_name(self._names, self._suffix)
            self._turn.commit(
                ticket,
                partial(self._segments.append, (name, records)),
                partial(self.backlog.__delitem__, slice(len(records))),
                partial(self._names.__setitem__, slice(None), [name]),
            )

    @contextlib.contextmanager
    def _store(self) -> Iterator[tuple[Any, str]]:
        # Looked up each time: fsspec keeps one instance per process, as a fork requires.
        try:
            yield open_url(self.directory)
        except OSError:
            raise
        except Exception as error:  # each client library has errors of its own
            raise OSError(f"{type(error).__name__}: {error}") from error
