"""Positions in a run's log: take one for a checkpoint mark, and tell what has come since.

A position is the size of each writer's last file, in the run and in its sub-runs. The files of a
sub-run say in their names how far below their run they lie. So a run that another writer keeps in
a directory below, such as the system metrics or a whole sweep, is never rolled back with this one.
"""

import re
import time
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from tbwriter._errors import NotFoundError, warn
from tbwriter._format.checkpoints import Checkpoint, checkpoint_record
from tbwriter._read.discovery import find_folders
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._storage import event_file_sizes, is_event_file, writer_of
from tbwriter._write import process_hooks
from tbwriter._write.buffer import Buffer

LOG_COUNTER = "log"  # the step of the next `log` that is given none

Sizes = dict[str, int]  # by file name, in the order written


def depth_label(depth: int) -> str:
    """What goes in the name of each file so many directories below its run."""
    return f".{depth}below" if depth else ""


def depth_label_in(file: str) -> str:
    return match[0] if (match := re.search(r"\.\d+below", file)) else ""


def depth_of(name: str) -> int:
    """How many directories down a sub-run lies; 0 for ".", the run itself."""
    return len(PurePath(name).parts)


def write_mark(
    buffers: Sequence[Buffer], directory: str, step: int, counters: Mapping[str, int]
) -> None:
    """Mark the present position. The buffers have been flushed, and the run's own is the last."""
    if any(buffer.errors.failure is not None for buffer in buffers):
        # What waits in memory would be written after the mark, and so be abandoned with the rest.
        warn(f"the checkpoint at step {step} is not marked, as writing to {directory} fails")
        return
    try:
        ends = position_of(list_sizes(directory))
    except OSError as error:  # credentials may allow writing alone
        reraise_interrupt(error)
        warn(f"the checkpoint at step {step} is not marked: {error}")
        return
    buffers[-1].put([checkpoint_record(Checkpoint(step, time.time(), ends, counters))])
    buffers[-1].flush(sync=True)


def list_sizes(directory: str) -> dict[str, Sizes]:
    """The files in and below a directory, once this process's writers there have written."""
    for buffer in process_hooks.members():
        buffer.flush_if_in(directory)
    with ignoring(NotFoundError):
        runs = find_folders(directory, is_event_file)
        return {name: event_file_sizes(location) for name, location in runs.items()}
    return {}


def own_files(name: str, sizes: Sizes) -> Sizes:
    """Those files in the directory `name` that belong to the run at "."."""
    label = depth_label(depth_of(name))
    return {file: size for file, size in sizes.items() if label in file}


def position_of(listing: Mapping[str, Sizes]) -> dict[str, Sizes]:
    ends = {}
    for name, sizes in listing.items():
        lasts = {writer_of(file): (file, size) for file, size in own_files(name, sizes).items()}
        if lasts:
            ends[name] = dict(lasts.values())
    return ends


def grown_since(ends: Mapping[str, int], sizes: Sizes) -> Sizes:
    """The files of one directory that have grown since a position, with the sizes they had."""
    lasts = {writer_of(file): file for file in ends}
    then = {
        file: ends.get(file, size) if file <= lasts.get(writer_of(file), "") else 0
        for file, size in sizes.items()
    }
    return {file: size for file, size in then.items() if size < sizes[file]}
