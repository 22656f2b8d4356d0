"""Mark the restart of a resumed run, in its directory and in the sub-runs that it writes again.

A marker lists how long each event file was at the restart. Readers then abandon only what came
before it, and need no clock to tell what other writers in the directory logged afterwards.
"""

import os
import posixpath
import time

from tbwriter._errors import NotFoundError
from tbwriter._format.records import frame
from tbwriter._format.restarts import restart_records
from tbwriter._read.discovery import find_folders
from tbwriter._read.run_info import RunInfo
from tbwriter._signals import ignoring
from tbwriter._storage import event_file_sizes, is_event_file, join
from tbwriter._write import process_hooks

Sizes = dict[str, int]


def new_label() -> str:
    """What goes in the name of every file since a restart, also in those of children and copies."""
    return f".resumed{os.urandom(4).hex()}"


class Restart:
    """One restart, in the process and the writer that it happened in. No other may mark it."""

    def __init__(self, directory: str, step: int, label: str) -> None:
        self._directory, self._step, self._label = directory, step, label
        self._pid = os.getpid()
        for buffer in process_hooks.members():  # what an earlier writer holds came before, too
            buffer.flush_if_in(directory)
        self._time = time.time()
        self._sizes: dict[str, Sizes] = {}  # by sub-run; "." is the run itself
        self._is_listed = False
        with ignoring(OSError):  # without a listing, readers go by the marker's time
            with ignoring(NotFoundError):
                runs = find_folders(directory, is_event_file)
                self._sizes = {name: event_file_sizes(where) for name, where in runs.items()}
            self._is_listed = True

    def records(self) -> bytes:
        return self._records(self._directory, self._sizes.get(".", {}))

    def records_for_sub_run(self, name: str) -> bytes:
        """There are none for a sub-run that is new, or where a child or a copy has written.

        TensorBoard's Python loader would drop what those logged.
        """
        if self._pid != os.getpid():
            return b""
        directory, then = join(self._directory, name), self._sizes.get(posixpath.normpath(name))
        if then is None and self._is_listed:
            return b""
        with ignoring(OSError):  # if the store does not answer, assume an earlier run
            now = event_file_sizes(directory)
            if not now or any(self._label in file for file in now):
                return b""
            if then is not None:
                return self._records(directory, dict.fromkeys(now, 0) | then)
        return self._records(directory, then or {})

    def _records(self, directory: str, sizes: Sizes) -> bytes:
        records = restart_records(self._time, self._step, sizes)
        # The Python loader purges hyperparameters like anything else, so store them again.
        if self._step <= 0 and (stored := RunInfo(directory).first_hparams()):
            records += frame(stored[1].SerializeToString())
        return records
