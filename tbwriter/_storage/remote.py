"""The store for URLs, through fsspec."""

import contextlib
import os
import posixpath
from collections.abc import Hashable, Iterator
from typing import Any, BinaryIO

from tbwriter._errors import BadValueError, MissingExtraError, NotFoundError, require
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._storage.store import Entry, Store, reading


class RemoteStore(Store):
    remote = True

    def absolute(self, location: str) -> str:
        return location

    def join(self, location: str, name: str) -> str:
        return f"{location.rstrip('/')}/{name}"

    def check(self, location: str) -> None:
        _resolve(location)

    def is_directory(self, location: str) -> bool:
        filesystem, path = _resolve(location)
        with reading(location), ignoring(FileNotFoundError):
            filesystem.invalidate_cache()
            return bool(filesystem.info(path)["type"] == "directory")
        raise NotFoundError(f"{location} does not exist")

    def list(self, directory: str) -> list[Entry]:
        filesystem, path = _resolve(directory)
        with reading(directory), ignoring(FileNotFoundError):
            filesystem.invalidate_cache(path)
            return [
                Entry(posixpath.basename(name), info["type"] == "directory", size=info.get("size"))
                for info in filesystem.ls(path, detail=True)
                if (name := info["name"].rstrip("/")) != path.rstrip("/")
            ]
        return []  # an object store has no empty directories

    def identity(self, directory: str) -> Hashable:
        return directory

    def size(self, file: str) -> int:
        filesystem, path = _resolve(file)
        with reading(file):
            return int(filesystem.size(path))

    def read_whole(self, file: str) -> bytes:
        with _requesting(file) as (filesystem, path), ignoring(FileNotFoundError):
            return bytes(filesystem.cat_file(path))
        return b""

    def write_whole(self, file: str, content: bytes) -> None:
        with _requesting(file) as (filesystem, path):
            try:
                filesystem.pipe_file(path, content)
            except FileNotFoundError as error:
                reraise_interrupt(error)
                if filesystem.async_impl:  # an object store: the bucket is missing
                    raise
                filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
                filesystem.pipe_file(path, content)

    def create_unique(self, directory: str) -> str:
        """An object store cannot create a name exclusively, so the name gets a random end."""
        return f"{directory} {os.urandom(3).hex()}"

    def _open(self, file: str) -> BinaryIO:
        filesystem, path = _resolve(file)
        return filesystem.open(path, "rb")


def _resolve(url: str) -> tuple[Any, str]:
    """The file system for a URL, and the path within it.

    It is looked up each time: fsspec keeps one instance per process, as a fork requires.
    """
    core = require("fsspec.core", "remote")
    try:
        filesystem, path = core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        reraise_interrupt(error)
        kind = MissingExtraError if isinstance(error, ImportError) else BadValueError
        raise kind(f"cannot open {url}: {error}") from error
    return filesystem, path


@contextlib.contextmanager
def _requesting(url: str) -> Iterator[tuple[Any, str]]:
    """Whatever goes wrong is an `OSError`, although each client library has errors of its own."""
    try:
        yield _resolve(url)
    except OSError:
        raise
    except Exception as error:
        reraise_interrupt(error)
        raise OSError(f"{type(error).__name__}: {error}") from error
