"""Requests through fsspec: one kind of error for all clients, and a new connection when needed."""

import errno
from collections.abc import Callable
from typing import Any, TypeVar

from tbwriter._errors import Error, require
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._storage.urls import cause, explain, protocols, resolve

_Result = TypeVar("_Result")
SFTP = ("sftp", "ssh")
_ANSWERS = (FileNotFoundError, FileExistsError, PermissionError, NotADirectoryError)


def request(url: str, action: Callable[[Any, str], _Result]) -> _Result:
    """Call `action` with the URL's file system and path. It must be safe to call twice.

    Whatever the client raises becomes an `OSError` that shows no password.
    """
    try:
        filesystem, path = resolve(url)
        try:
            return action(filesystem, path)
        except Exception as error:
            reraise_interrupt(error)
            if not _may_be_disconnected(filesystem, error):
                raise
            for protocol in protocols(url):  # or fsspec would hand out the dead instance for ever
                require("fsspec", "remote").get_filesystem_class(protocol).clear_instance_cache()
            if not (isinstance(error, ConnectionError | EOFError) or _has_a_host(filesystem)):
                raise
        return action(*resolve(url))
    except Error:
        raise
    except Exception as error:
        reraise_interrupt(error)
        raise _as_os_error(error, url) from cause(error, url)


def _may_be_disconnected(filesystem: Any, error: Exception) -> bool:
    if filesystem.async_impl or isinstance(error, _ANSWERS):  # those clients connect by themselves
        return False
    if type(error) is OSError:  # which is also how paramiko passes on a server's refusal
        with ignoring(AttributeError):
            return bool(filesystem.ftp.get_channel().closed)
    return True


def _has_a_host(filesystem: Any) -> bool:
    return "host" in filesystem.storage_options


def _as_os_error(error: Exception, url: str) -> OSError:
    text = explain(error, url)
    if isinstance(error, KeyError) and len(protocols(url)) > 1:  # archives, in older fsspec
        return FileNotFoundError(errno.ENOENT, text)
    if not isinstance(error, OSError):
        name = type(error).__name__
        return OSError(text if text == name else f"{name}: {text}")
    if text.startswith("Forbidden"):  # gcsfs
        return PermissionError(errno.EACCES, text)
    kind = next((kind for kind in _ANSWERS if isinstance(error, kind)), OSError)
    return kind(error.errno, text) if error.errno else kind(text)
