"""Find the runs at or below a location."""

import os
from collections.abc import Callable

from tbwriter._errors import BadValueError, NotFoundError, listing
from tbwriter._storage import (
    event_files,
    is_directory,
    is_event_file,
    is_url,
    join,
    list_directory,
    natural_key,
)


def find_runs(root: str) -> dict[str, str]:
    """The location of each run at or below `root`, by its path from there. A file is a run."""
    return find_folders(root, is_event_file) if is_directory(root) else {".": root}


def find_some_runs(root: str) -> dict[str, str]:
    if runs := find_runs(root):
        return runs
    raise NotFoundError(f"there are no event files (*tfevents*) in or below {root}")


def find_folders(root: str, wanted: Callable[[str], bool]) -> dict[str, str]:
    """The directories that hold a wanted file, by their path from `root`, in natural order.

    The root itself is ".". A directory that cannot be listed is included, so that reading it
    reports the fault. Links are followed, but no directory is visited twice.
    """
    runs, seen = {}, set()
    folders = [(".", root)]
    links: list[tuple[str, str]] = []
    while folders or links:  # links last, so that a run is known by its real name
        name, location = folders.pop() if folders else links.pop()
        try:
            if not is_url(location):
                status = os.stat(location)  # some network file systems have no inode numbers
                identity = (
                    (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(location)
                )
                if identity in seen:
                    continue
                seen.add(identity)
            children, files = list_directory(location)
        except OSError:
            if name == ".":
                raise
            runs[name] = location
            continue
        if any(map(wanted, files)):
            runs[name] = location
        for child in sorted(children, key=natural_key, reverse=True):
            path = join(location, child)
            entry = child if name == "." else f"{name}/{child}", path
            (links if os.path.islink(path) else folders).append(entry)
    return {name: runs[name] for name in sorted(runs, key=natural_key)}


def find_one_run(location: str) -> tuple[str, list[str]]:
    """The run at `location`, or else the only one below it, with its event files."""
    if files := event_files(location):
        return location, files
    runs = find_some_runs(location)
    if len(runs) > 1:
        raise BadValueError(
            f"{location} holds {len(runs)} runs: {listing(list(runs))}; "
            "pass one of them, or read them all with read_runs"
        )
    (location,) = runs.values()
    return location, event_files(location)
