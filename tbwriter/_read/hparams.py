"""A run's hyperparameters alone, for choosing the runs that are worth reading."""

from typing import Any

from tbwriter._format.scalar_decoder import ScalarDecoder
from tbwriter._read.run_cursor import RunCursor
from tbwriter._signals import ignoring
from tbwriter._storage import event_files


def read_hparams_of(location: str) -> dict[str, Any]:
    """Reading stops at the first recorded set. What cannot be read is not there."""
    cursor = RunCursor()
    with ignoring(OSError):
        for _ in cursor.read_new(event_files(location), ScalarDecoder(), {}):
            if cursor.recorded_hparams:
                break
    return cursor.hparams
