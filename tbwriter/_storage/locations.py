"""A *location* is a path or a URL, as text. This module alone tells the two apart."""

import os
import re

from tbwriter._errors import BadTypeError, BadValueError
from tbwriter._storage.local import LocalStore
from tbwriter._storage.remote import RemoteStore
from tbwriter._storage.store import Store

StrPath = str | os.PathLike[str]

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::.*://)")
_LOCAL, _REMOTE = LocalStore(), RemoteStore()


def as_location(path: StrPath, argument: str) -> str:
    """Check a user's path or URL. `file://` URLs become paths, and a leading `~` is expanded."""
    location = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(location, str):
        raise BadTypeError(f"{argument} must be a path or a URL, not {path!r}")
    if "\0" in location:
        raise BadValueError(f"{argument} holds a NUL character: {location!r}")
    if location.startswith("file://"):
        from urllib.request import url2pathname

        location = url2pathname(re.sub("^file://(localhost(?=/))?", "", location))
    return os.path.expanduser(location)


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


def join(location: str, name: str) -> str:
    return store_of(location).join(location, name)
