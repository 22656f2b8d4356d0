"""The background thread of a writer. It runs only while there is something to flush."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable

_LONGEST_WAIT = 3600.0
_JOIN_SECS = 2.0


class Timer:
    """Calls each of its jobs at least once in `seconds`. A writer shares it with its sub-runs."""

    def __init__(self, seconds: float) -> None:
        self._wait = min(seconds / 2, _LONGEST_WAIT)  # the other half is for the jobs themselves
        self._pid = 0
        self.after_fork()

    def after_fork(self) -> None:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._lock = threading.RLock()
            self._jobs: set[Callable[[], None]] = set()
            self._threads: list[tuple[threading.Thread, queue.SimpleQueue[bool]]] = []

    def add(self, job: Callable[[], None]) -> None:
        """Raises `RuntimeError` if no thread can be started, as at interpreter shutdown."""
        with self._lock:
            if not self._threads:
                orders: queue.SimpleQueue[bool] = queue.SimpleQueue()  # safe in signal handlers
                thread = threading.Thread(
                    target=self._run, args=(orders,), name="tbwriter", daemon=True
                )
                thread.start()
                self._threads.append((thread, orders))
            self._jobs.add(job)

    def remove(self, job: Callable[[], None]) -> list[threading.Thread]:
        """Return the threads that this ends, for `join`."""
        with self._lock:
            self._jobs.discard(job)
            if self._jobs:
                return []
            ending, self._threads = self._threads, []
        for _, orders in ending:
            orders.put(False)
        return [thread for thread, _ in ending]

    def has(self, job: Callable[[], None]) -> bool:
        return job in self._jobs

    def wake(self) -> None:
        for _, orders in self._threads:
            if orders.empty():
                orders.put(True)

    def _run(self, orders: "queue.SimpleQueue[bool]") -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                if not orders.get(timeout=self._wait):
                    return
            for job in self._jobs.copy():
                job()


def join(threads: list[threading.Thread]) -> None:
    for thread in threads:
        # The garbage collector may close a writer on its own thread, and a signal handler may
        # close one while the code it interrupted holds a lock that the thread is waiting for.
        if thread is not threading.current_thread():
            thread.join(_JOIN_SECS)
