"""Name, list and read the places where logs live: local paths, and URLs that fsspec serves."""

import contextlib
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from tbwriter._errors import (
    BadTypeError,
    BadValueError,
    MissingExtraError,
    NotFoundError,
    StorageError,
    require,
)

StrPath = str | os.PathLike[str]

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::.*://)")
_NUMBER = re.compile(r"((?<==)-?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,3})?|[0-9]+)")
_STAMP = re.compile(r"tfevents\.([0-9]+)")


def as_location(path: StrPath, argument: str) -> str:
    """Check a user's path or URL. `file://` URLs become plain paths."""
    location = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(location, str):
        raise BadTypeError(f"{argument} must be a path or a URL, not {path!r}")
    if "\0" in location:
        raise BadValueError(f"{argument} holds a NUL character: {location!r}")
    if location.startswith("file://"):
        from urllib.request import url2pathname

        return url2pathname(re.sub("^file://(localhost(?=/))?", "", location))
    return location


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def join(location: str, name: str) -> str:
    return f"{location.rstrip('/')}/{name}" if is_url(location) else os.path.join(location, name)


def open_url(url: str) -> tuple[Any, str]:
    """Return the fsspec file system for a URL, and the path within it."""
    core = require("fsspec.core", "remote")
    try:
        filesystem, path = core.url_to_fs(url)
    except ImportError as error:
        raise MissingExtraError(f"cannot open {url}: {error}") from error
    except ValueError as error:
        raise BadValueError(f"cannot open {url}: {error}") from error
    return filesystem, path


def natural_key(name: str) -> tuple[list[Any], str]:
    """Sorts `run9` before `run10`, and `lr=0.25` before `lr=0.5`."""
    parts: list[Any] = _NUMBER.split(name)
    parts[1::2] = [int(part) if part.isdigit() else float(part) for part in parts[1::2]]
    return parts, name


def event_files(location: str) -> list[str]:
    """The event files of one directory, in the order written; or the file that `location` is."""
    if not is_directory(location):
        return [location]
    names = filter(is_event_file, list_directory(location)[1])
    return [join(location, name) for name in sorted(names, key=_writing_order)]


@contextlib.contextmanager
def open_file(location: str) -> Iterator[tuple[Callable[[int, int], bytes], int]]:
    """A function that reads any part of a file, and the file's present size."""
    with _reading(location):
        if is_url(location):
            filesystem, path = open_url(location)
            file = filesystem.open(path, "rb")
        elif os.path.exists(location) and not os.path.isfile(location):
            raise OSError("it is not a regular file")  # opening a pipe would wait for ever
        else:
            file = open(location, "rb")  # noqa: SIM115

    def read(offset: int, size: int) -> bytes:
        try:
            file.seek(offset)
            return file.read(size)
        except Exception as error:
            raise _read_error(location, error) from error

    with file:
        yield read, file.seek(0, os.SEEK_END)


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.endswith(".profile-empty")


def _writing_order(name: str) -> tuple[int, Any]:
    stamp = _STAMP.search(name)
    return int(stamp[1]) if stamp else 0, natural_key(name)


def is_directory(location: str) -> bool:
    if is_url(location):
        filesystem, path = open_url(location)
        with _reading(location), contextlib.suppress(FileNotFoundError):
            filesystem.invalidate_cache()
            return bool(filesystem.info(path)["type"] == "directory")
    elif os.path.lexists(location):
        return os.path.isdir(location)
    raise NotFoundError(f"{location} does not exist")


def list_directory(location: str) -> tuple[list[str], list[str]]:
    """The names of the directories, and of everything else, in a directory."""
    if is_url(location):
        filesystem, path = open_url(location)
        with _reading(location):
            kinds = [
                (posixpath.basename(name), info["type"] == "directory")
                for info in filesystem.ls(path, detail=True)
                if (name := info["name"].rstrip("/")) != path.rstrip("/")
            ]
    else:
        with _reading(location), os.scandir(location) as entries:
            kinds = [
                (entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())
                for entry in entries
            ]
    return [name for name, folder in kinds if folder], [
        name for name, folder in kinds if not folder
    ]


@contextlib.contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each cloud client has errors of its own
        raise _read_error(location, error) from error


def _read_error(location: str, error: Exception) -> StorageError:
    if os.path.islink(location) and not os.path.exists(location):
        return StorageError(f"{location} is a broken link to {os.readlink(location)}")
    return StorageError(f"cannot read {location}: {getattr(error, 'strerror', None) or error}")
