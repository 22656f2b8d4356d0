"""What a spool needs from the place where its records go."""

import threading
from collections.abc import Callable

from tbwriter._format.records import Encoded

Notify = Callable[[str], None]


def is_alarm(error: Exception) -> bool:
    """Whether a signal handler raised it to end a wait. A failed system call has an errno."""
    return isinstance(error, TimeoutError) and error.errno is None


class Destination:
    """Holds encoded records until `write` stores them. This base class discards them.

    The spool appends whole records to `backlog` while it holds `lock`. Every method may be
    re-entered by a signal handler, and raises only `OSError`.
    """

    slow = False
    """Whether a write takes so long that only the timer and `flush` should make one."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.backlog = bytearray()
        self.lock = threading.RLock()

    def open(self) -> None:
        """Make the run visible, before it has any records."""

    def write(self) -> None:
        """Store the backlog. After an error, what was not stored is still held."""
        with self.lock:
            self.backlog.clear()

    def write_directly(self, records: Encoded) -> bool:
        """If all is well, add `records` to the backlog and try one write. Says if it did."""
        return False

    def sync(self) -> None:
        """Make what was written survive a power cut."""

    def close(self) -> None:
        """Let go of all resources. A later `write` starts a new file."""

    def look_at_next_write(self) -> None:
        """Have the next `write` check that the file still exists, however recent the last look."""

    def waiting(self) -> int:
        """How many bytes are not stored yet."""
        return len(self.backlog)

    def unwritten(self) -> bytes:
        """The records that are not stored, or not completely."""
        return bytes(self.backlog)

    def put_file(self, name: str, content: bytes) -> None:
        """Store another file of the run, such as an embedding, whole or not at all."""

    def get_file(self, name: str) -> bytes:
        """The content of a file of the run; empty if there is none."""
        return b""

    def after_fork(self) -> None:
        """Forget all that belongs to the parent process."""
        self.lock = threading.RLock()
        self.backlog = bytearray()
