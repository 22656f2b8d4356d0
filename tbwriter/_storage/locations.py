"""A *location* is a path or a URL, as text. This module alone tells the two apart."""

import os
import re

from tbwriter._errors import BadTypeError, BadValueError
from tbwriter._storage.local import LocalStore
from tbwriter._storage.remote import Listed, RemoteStore
from tbwriter._storage.store import Store
from tbwriter._storage.urls import from_upath, options_of, with_options

StrPath = str | os.PathLike[str]

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::.*://)")
_ON_DISK = ("", "file", "local")  # as the protocol of a `UPath`
_LOCAL, _REMOTE = LocalStore(), RemoteStore()


def as_location(path: StrPath, argument: str) -> str:
    """Check a user's path or URL. `file://` URLs become paths, and a leading `~` is expanded."""
    location: object = path
    if getattr(path, "protocol", "") not in _ON_DISK and hasattr(path, "storage_options"):
        location = from_upath(path)
    elif isinstance(path, os.PathLike):
        location = os.fspath(path)
    if not isinstance(location, str):
        raise BadTypeError(f"{argument} must be a path or a URL, not {path!r}")
    if "\0" in location:
        raise BadValueError(f"{argument} holds a NUL character: {location!r}")
    if location.startswith("file://"):
        location = _path_of(location)
    return os.path.expanduser(location)


def _path_of(url: str) -> str:
    from urllib.request import url2pathname

    path = url2pathname(rest := re.sub("^file://(localhost(?=/))?", "", url))
    if re.match(r"[^/\\:|.~][^/\\:|]*/.", rest) and url2pathname("/") != "/":
        return url2pathname(f"//{rest}")  # on Windows, a server and its share
    return path


def as_local_path(path: StrPath, argument: str, reason: str) -> str:
    """`as_location` for an argument that cannot be a URL. `reason` says why, in the error."""
    location = as_location(path, argument)
    if store_of(location).remote:
        raise BadValueError(f"{reason}, so {argument} must be a local path, not {location}")
    return location


def store_of(location: str) -> Store:
    return _REMOTE if _URL.match(location) else _LOCAL


def absolute(location: str) -> str:
    return store_of(location).absolute(location)


def beside(file: str, name: str) -> str | None:
    """The location of another file in the same directory; None if a listing showed none."""
    if isinstance(file, Listed) and name not in file.listing:
        return None
    return with_options(file.removesuffix(os.path.basename(file)) + name, options_of(file))


def join(location: str, name: str) -> str:
    return store_of(location).join(location, name)
