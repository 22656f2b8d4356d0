"""Mark the restart of a resumed run, in its directory and in its sub-runs.

A marker lists how long each event file was at the restart. Readers then abandon only what came
before it, and need no clock to tell what other writers in the directory logged afterwards. If the
run has a checkpoint mark of the restart's step, the marker also says where that was in each file.
"""

import os
import posixpath
import time

from tbwriter._format.checkpoints import Checkpoint
from tbwriter._format.records import frame
from tbwriter._format.restarts import Marker, Rollback, restart_records, rollback_records
from tbwriter._limits import HIGHEST_STEP
from tbwriter._read.checkpoints import highest_step_before, latest_mark
from tbwriter._read.run_info import RunInfo
from tbwriter._signals import ignoring
from tbwriter._storage import event_file_sizes, join
from tbwriter._write.checkpoints import Sizes, grown_since, list_sizes, own_files


def new_label() -> str:
    """What goes in the name of every file since a restart, also in those of children and copies."""
    return f".resumed{os.urandom(4).hex()}"


class Restart:
    """One restart, in the process and the writer that it happened in. No other may mark it.

    Attributes:
        mark: the checkpoint mark that it returns to, if the run has one of that step.
    """

    def __init__(self, directory: str, step: int, label: str) -> None:
        self._directory, self._step, self._label = directory, step, label
        self._pid = os.getpid()
        self._sizes: dict[str, Sizes] = {}  # by sub-run; "." is the run itself
        self._is_listed = False
        self.mark: Checkpoint | None = None
        with ignoring(OSError):  # without a listing, readers go by the marker's time
            self._sizes = list_sizes(directory)
            self._is_listed = True
        self._time = time.time()
        if "." in self._sizes:
            self.mark = latest_mark(directory, step)

    def records(self) -> bytes:
        return self._records(".", self._sizes.get(".", {}))

    def sub_runs_to_roll_back(self) -> list[str]:
        """Those that have grown since the mark, whether or not they will be written again."""
        return [name for name in self._sizes if name != "." and self._grown(name)]

    def records_for_sub_run(self, name: str) -> bytes:
        """There are none for a sub-run that is new, or where a child or a copy has written.

        TensorBoard's Python loader would drop what those logged.
        """
        if self._pid != os.getpid():
            return b""
        name = posixpath.normpath(name.replace(os.sep, "/"))
        then = self._sizes.get(name)
        if then is None and self._is_listed:
            return b""
        with ignoring(OSError):  # if the store does not answer, assume an earlier run
            now = event_file_sizes(join(self._directory, name))
            if not now or any(self._label in file for file in now):
                return b""
            if then is not None:
                return self._records(name, dict.fromkeys(now, 0) | then)
        return self._records(name, then or {})

    def _grown(self, name: str) -> Sizes:
        if self.mark is None:
            return {}
        return grown_since(self.mark.ends.get(name, {}), own_files(name, self._sizes[name]))

    def _records(self, name: str, sizes: Sizes) -> bytes:
        directory = self._directory if name == "." else join(self._directory, name)
        step = self._step
        if self.mark is None:
            records = restart_records(self._time, step, sizes)
        else:
            rollback = Rollback(self.mark.wall_time, self._grown(name))
            marker = Marker(step, self._time, sizes, rollback)
            highest = highest_step_before(directory, sizes, rollback.offsets)
            step = min(step, 0) if highest is None else min(highest + 1, HIGHEST_STEP)
            records = rollback_records(marker, step)
        # The Python loader purges hyperparameters like anything else, so store them again.
        if step <= 0 and (stored := RunInfo(directory).first_hparams()):
            records += frame(stored[1].SerializeToString())
        return records
