"""Worker processes that their parent ends with SIGTERM, as data loaders and pools do.

No hook of ours runs then, so such a worker writes each point at once, for as long as that
costs it little.
"""

import contextlib
import sys
import time
from collections.abc import Iterator

_FREE_WRITES = 1000
_SHARE_OF_TIME = 0.03
_SAVED_SECS = 1.0  # how much idle time a burst of writes may draw on


def is_daemonic_worker() -> bool:
    process = sys.modules.get("multiprocessing.process")
    return process is not None and bool(process.current_process().daemon)


class WriteAllowance:
    """The first writes are free. After those, writing may take a small share of the time."""

    def __init__(self) -> None:
        self._writes = 0
        self._paid_off_at = 0.0

    def is_left(self) -> bool:
        return self._writes < _FREE_WRITES or time.monotonic() >= self._paid_off_at

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._writes += 1
        if self._writes > _FREE_WRITES:
            cost = (time.monotonic() - start) / _SHARE_OF_TIME
            self._paid_off_at = max(self._paid_off_at, start - _SAVED_SECS) + cost
