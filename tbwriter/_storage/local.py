"""The store for paths."""

import itertools
import os
from collections.abc import Hashable
from contextlib import AbstractContextManager

from tbwriter._errors import NotFoundError, StorageError, storage_error
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._storage.disk import make_directory, whole_file
from tbwriter._storage.store import Entry, Read, Store, parts_of, reading


class LocalStore(Store):
    remote = False

    def absolute(self, location: str) -> str:
        return os.path.abspath(location)

    def join(self, location: str, name: str) -> str:
        return os.path.join(location, name)

    def check(self, location: str) -> None:
        """Any text is a path."""

    def is_directory(self, location: str) -> bool:
        found = os.path.isdir(location)
        if not (found or os.path.lexists(location)):
            raise NotFoundError(f"{location} does not exist")
        return found

    def list(self, directory: str) -> list[Entry]:
        with reading(directory), os.scandir(directory) as entries:
            return [
                Entry(entry.name, os.path.isdir(entry), True)
                if entry.is_symlink()
                else Entry(entry.name, entry.is_dir())
                for entry in entries
            ]

    def identity(self, directory: str) -> Hashable:
        status = os.stat(directory)  # some network file systems have no inode numbers
        return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(directory)

    def size(self, file: str) -> int:
        with self.open(file) as (_, size):  # NFS may answer a mere `stat` from its cache
            return size

    def read_whole(self, file: str) -> bytes:
        with ignoring(FileNotFoundError), open(file, "rb") as stream:
            return stream.read()
        return b""

    def write_whole(self, file: str, content: bytes) -> None:
        make_directory(os.path.dirname(file))
        with whole_file(file) as stream:
            stream.write(content)

    def create_unique(self, directory: str) -> str:
        """It is `directory`, or the first free `directory (n)`. `mkdir` settles races."""
        make_directory(os.path.dirname(directory))
        for number in itertools.count(1):
            candidate = directory if number == 1 else f"{directory} ({number})"
            try:
                with ignoring(FileExistsError):
                    os.mkdir(candidate)
                    break
            except OSError as error:
                reraise_interrupt(error)
                message = f"cannot create {directory}: {error.strerror}"
                raise storage_error(message, error) from error
        return candidate

    def open(self, file: str) -> AbstractContextManager[tuple[Read, int]]:
        with reading(file):
            if not os.path.isfile(file):
                if os.path.exists(file):
                    raise OSError("it is not a regular file")  # opening a pipe would wait for ever
                if os.path.islink(file):
                    raise StorageError(f"{file} is a broken link to {os.readlink(file)}")
            return parts_of(file, open(file, "rb"))
