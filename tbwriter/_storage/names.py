"""The names of event files: which files count, their order, and the name of the next one."""

import os
import platform
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

from tbwriter._errors import NotFoundError, StorageError
from tbwriter._signals import ignoring
from tbwriter._storage.fetching import list_together
from tbwriter._storage.locations import store_of
from tbwriter._storage.store import Entry

_NUMBER = re.compile(r"((?<==)-?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,3})?|[0-9]+)")
_ANY_STAMP = re.compile(r"tfevents\.([0-9]+)")
_STAMP = re.compile(r"events\.out\.tfevents\.(\d{10})(?:\.(\d{6})\.tbwriter\.)?")
_COPY = re.compile(r"\..+\.[A-Za-z0-9]{6}|.+\.[a-z0-9]{8}\.partial")  # of rsync, and of rclone
_TOKEN = re.compile(r"\.tbwriter\.(.+?\.\d+\.[0-9a-f]{8})")  # the host, the process, and a token
_HOST_LENGTH = 15  # so that a run's paths fit the 260 characters of Windows


def is_event_file(name: str) -> bool:
    """As in TensorBoard, but a copy in progress, whose points would count twice, is none."""
    return "tfevents" in name and not (name.endswith(".profile-empty") or _COPY.fullmatch(name))


def is_own_file(name: str) -> bool:
    return ".tbwriter." in name


def is_resumed_file(name: str) -> bool:
    """Our own files that begin with a restart marker say so in their names."""
    return ".resumed" in name


def file_names(directory: str) -> list[str]:
    """The names of everything in a directory that is not itself one."""
    return [entry.name for entry in store_of(directory).list(directory) if not entry.is_directory]


def event_files(location: str) -> list[str]:
    """The event files of one directory, in the order written; or the file that `location` is."""
    store, entries = store_of(location), []
    if store.remote and not is_event_file(os.path.basename(location)):
        with ignoring(StorageError):  # where it has entries, one request tells all
            entries = store.list(location)
    if not entries:
        if not store.is_directory(location):
            return [location]
        entries = store.list(location)
    return list(_event_files_among(entries, location))


def event_files_of_each(directories: Sequence[str]) -> dict[str, list[str]]:
    """`event_files` for the directories that are quicker to list together; see `list_together`."""
    listings = list_together(directories).items()
    return {where: list(_event_files_among(entries, where)) for where, entries in listings}


def event_file_sizes(directory: str) -> dict[str, int]:
    """The present size of each event file that can be read, by name, in the order written."""
    return {os.path.basename(file): size for file, size in sized_event_files(directory).items()}


def sized_event_files(directory: str) -> dict[str, int]:
    """`event_file_sizes` by location."""
    store, sizes = store_of(directory), {}
    try:
        entries = store.list(directory) if store.is_directory(directory) else []
    except NotFoundError:
        entries = []
    for file, entry in _event_files_among(entries, directory).items():
        with ignoring(StorageError):
            sizes[file] = store.size(file) if entry.size is None else entry.size
    return sizes


def writer_of(name: str) -> str:
    """What the names of one writer's files share. Only those in a bucket are several."""
    match = _TOKEN.search(name)
    return match[1] if match else name


def next_file_name(existing: Iterable[str], suffix: str) -> str:
    """A name that sorts last even if the clock went back: TensorBoard reads in string order."""
    stamp = time.time_ns() // 1000
    for name in existing:
        if match := _STAMP.match(name):
            # After another writer's name, only the next second is sure to sort later.
            seconds, microseconds = int(match[1]), int(match[2] or 999_999)
            stamp = max(stamp, seconds * 1_000_000 + microseconds + 1)
    seconds, microseconds = divmod(stamp, 1_000_000)
    return (
        f"events.out.tfevents.{seconds:010d}.{microseconds:06d}"
        f".tbwriter.{host_name()[:_HOST_LENGTH]}.{os.getpid()}{suffix}"
    )


def host_name() -> str:
    return re.sub(r"[^\w.-]", "_", platform.node(), flags=re.ASCII)[:64] or "host"


def natural_key(name: str) -> tuple[list[Any], str]:
    """Sorts `run9` before `run10`, and `lr=0.25` before `lr=0.5`."""
    parts: list[Any] = _NUMBER.split(name)
    parts[1::2] = [int(part) if part.isdigit() else float(part) for part in parts[1::2]]
    return parts, name


def _event_files_among(entries: list[Entry], directory: str) -> dict[str, Entry]:
    """By location, in the order written."""
    store, files = store_of(directory), {e.name: e for e in entries if not e.is_directory}
    names = _in_writing_order(list(filter(is_event_file, files)))
    return {store.locate(directory, files[name], files): files[name] for name in names}


def _in_writing_order(names: list[str]) -> list[str]:
    return sorted(names, key=_writing_order) if len(names) > 1 else names


def _writing_order(name: str) -> tuple[int, Any]:
    stamp = _ANY_STAMP.search(name)
    return int(stamp[1]) if stamp else 0, natural_key(name)
