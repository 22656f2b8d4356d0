"""Put the ends of batches back in order, when a pool of threads reports them."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

_lock = threading.Lock()  # not an attribute, so that callbacks can be copied


class BatchOrder:
    """One call may train several batches. It begins with the first, and ends with the last."""

    def __init__(self) -> None:
        self._begun: deque[int] = deque()
        self._ended: dict[int, Any] = {}

    def begin(self, first: int) -> None:
        self._begun.append(first)

    def end(self, last: int, logs: Any, take: Callable[[int, Any], None]) -> None:
        """Give `take` the calls that have ended, in order, up to the first that has not."""
        with _lock:
            self._ended[last] = logs
            while self._ended and (len(self._begun) < 2 or min(self._ended) < self._begun[1]):
                if self._begun:
                    self._begun.popleft()
                take(earliest := min(self._ended), self._ended.pop(earliest))
