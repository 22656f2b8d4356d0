"""The buffer between the calls that log and a run's destination.

    rows (packed points)  ->  backlog (encoded records)  ->  destination

The spool owns when data moves along these arrows, and the bound on what may wait. It must not
know what a tag or a summary is, nor how a destination stores bytes.

Logging a scalar takes no lock. The caller appends to `rows`, which is atomic, and then calls
`attend` if there are more than `limit`. A limit of 0 is how the spool asks to see every call:
when it is closed, new after a fork, unbuffered, or has trouble to tell.

Each arrow is a single step for a signal handler (see `atomic`). So a handler that flushes, or
a `KeyboardInterrupt`, finds every point in exactly one place.
"""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial

from tbwriter._errors import NotAFolderError
from tbwriter._format.records import Encoded, boundaries
from tbwriter._format.scalar_encoder import ROW, RowEncoder, count_points
from tbwriter._write import process_hooks, timer
from tbwriter._write.atomic import Turn
from tbwriter._write.destination import Destination, is_alarm
from tbwriter._write.trouble import Trouble

BATCH_POINTS = 1 << 13
_BATCH_BYTES = 1 << 18  # of ready-made records
_SEGMENT_BYTES = 1 << 23  # a slow destination's timer is woken early from here on
MAX_WAITING = 1 << 25
_ONE_POINT = ROW.size


class Spool:
    def __init__(
        self, destination: Destination, trouble: Trouble, clock: timer.Timer, *, buffered: bool
    ) -> None:
        self.rows: list[bytes] = []  # never replaced: the writer holds it too
        self.limit = 0
        self.encoder = RowEncoder()
        self.destination = destination
        self._trouble, self._timer, self._buffered = trouble, clock, buffered
        self._turn = Turn()
        self._active = False  # whether it has been used since it was made, closed or forked
        self._full = False  # whether writing fails and `MAX_WAITING` bytes wait
        self._pid = os.getpid()
        process_hooks.enrol(self)

    def open(self) -> None:
        """Create the run now, and not with its first point."""
        try:
            self.destination.open()
        except NotAFolderError:
            raise  # a mistake in the arguments, whatever `on_error` says
        except OSError as error:
            self._trouble.failed(error)
            self._trouble.tell()
        self._activate()
        self._set_limit()

    def attend(self) -> None:
        """Pass on the rows, and raise or warn if there is trouble."""
        if not self._active:
            self._activate()
        self._pass_on()
        self._tell()

    def begin_with(self, records: bytes) -> None:
        """Write a new spool's first records now. An error is left for a later call to tell."""
        with self.destination.lock:
            self.destination.backlog.extend(records)
        self._write(quietly=self.destination.slow)

    def put(self, batches: Iterable[Encoded]) -> None:
        """Queue whole records behind the rows. All are taken or counted before any error."""
        if not self._active:
            self._activate()
        destination = self.destination
        for records in batches:
            if self._full:
                self._pass_on()
            with destination.lock:
                self._encode_rows()
                if self._full:
                    self._trouble.gave_up(sum(1 for _ in boundaries(records)))
                    continue
                destination.backlog.extend(records)
            if self.limit <= 0 or len(destination.backlog) >= _BATCH_BYTES:
                self._pass_on()
        self._tell()

    @contextlib.contextmanager
    def other_files(self) -> Iterator[Destination]:
        """Lend the destination, for files that are not buffered. Errors follow `on_error`."""
        try:
            with self.destination.lock:
                yield self.destination
        except OSError as error:
            self._trouble.lost_file(error)

    def flush(self, *, sync: bool = False) -> None:
        self._write(sync=sync)
        if not self._active:  # it wrote, at most, what a `close` that failed had left
            with self.destination.lock:
                self._close_destination()
        self._tell()

    def close(self) -> None:
        destination = self.destination
        with destination.lock:
            self._active, self.limit = False, 0
            destination.look_at_next_write()
            self._write()
            self._close_destination()
            if self._trouble.failure is not None:
                self._trouble.closed_with(sum(1 for _ in boundaries(destination.unwritten())))
            ending = self._timer.remove(self._tick)
        timer.join(ending)
        self._trouble.tell()

    def close_unattended(self) -> None:
        """Close where nobody could catch an error."""
        # A child may collect its parent's objects before it is told of the fork.
        if self._pid == os.getpid() and self._in_use():
            with _printing_errors():
                self.close()

    def before_exit(self, *, last: bool) -> None:
        # Other threads and exit hooks may go on logging, so stay open, unbuffered. That would
        # be too costly for a slow destination, as long as its timer and one more hook remain.
        if last or not self.destination.slow:
            self._buffered, self.limit = False, 0
        if self._in_use():
            self.destination.look_at_next_write()
            with _printing_errors():
                self.flush()

    def after_fork(self) -> None:
        self.rows.clear()
        self._active, self._full, self.limit = False, False, 0
        self._trouble.reset()
        self._timer.after_fork()
        self.destination.after_fork()
        self._pid = os.getpid()

    def _in_use(self) -> bool:
        return bool(self._active or self.rows or self.destination.waiting())

    def _close_destination(self) -> None:
        try:
            self.destination.close()
        except OSError as error:  # a network file system may report a failed write only now
            self._trouble.failed(error)

    def _activate(self) -> None:
        with self.destination.lock:
            if process_hooks.is_ending() and not self.destination.slow:
                self._buffered = False
            if self._buffered:
                try:
                    self._timer.add(self._tick)
                except RuntimeError:
                    self._buffered = False
            self._active = True

    def _tick(self) -> None:
        if self._active:
            self._write(quietly=self.destination.slow)

    def _pass_on(self) -> None:
        """Write, unless that is slow and can be left to the timer."""
        destination = self.destination
        if not (destination.slow and self._buffered):
            self._write()
            return
        with destination.lock:
            self._encode_rows()
        waiting = destination.waiting()
        if self._trouble.failure is not None:
            self._check_room()
        elif waiting >= MAX_WAITING:
            self._write()  # the caller logs faster than the store takes it, and has to wait
        elif waiting >= _SEGMENT_BYTES:
            self._timer.wake()
        self._set_limit()

    def _write(self, *, sync: bool = False, quietly: bool = False) -> None:
        destination, trouble = self.destination, self._trouble
        try:
            if self._full:
                destination.write()
                self._full = False
            if self.rows:
                with destination.lock:
                    self._encode_rows()
            destination.write()
            if sync:
                destination.sync()
        except OSError as error:
            if is_alarm(error) and not destination.slow:
                raise
            trouble.failed(error, quietly=quietly)
            self._check_room()
        else:
            if trouble.failure is not None:
                trouble.recovered()
        self._set_limit()

    def _check_room(self) -> None:
        with self.destination.lock:
            if self.destination.waiting() >= MAX_WAITING:
                self.limit = 0
                self._encode_rows()  # the first time these are kept: their calls have returned
                self._full = True

    def _encode_rows(self) -> None:
        """Move the rows to the backlog, or refuse them if it is full. Needs the lock."""
        rows, turn = self.rows, self._turn
        while rows:
            ticket = turn.begin()
            taken = rows[:]
            drop = partial(rows.__delitem__, slice(len(taken)))
            if self._full:
                if turn.commit(ticket, drop):
                    self._trouble.gave_up(count_points(taken))
                    return
            elif turn.commit(
                ticket, drop, partial(self.destination.backlog.extend, self.encoder.encode(taken))
            ):
                return

    def _set_limit(self) -> None:
        with self.destination.lock:
            calm = self._active and self._buffered and not self._full and not self._trouble.urgent
            self.limit = BATCH_POINTS if calm else 0
            if self._buffered and not self._timer.has(self._tick):  # a signal handler closed it
                self._active, self.limit = False, 0

    def _tell(self) -> None:
        if self._trouble.urgent:
            self._trouble.tell()
            if self._trouble.failure is None:
                self._set_limit()


@contextlib.contextmanager
def _printing_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"tbwriter: {error}", file=sys.stderr)


class WriteThrough(list[bytes]):
    """Takes the place of `Spool.rows` where each call must write. It is always empty."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def append(self, row: bytes) -> None:
        spool = self._spool
        encoder = spool.encoder
        records = encoder.encode_one(row) if len(row) == _ONE_POINT else encoder.encode([row])
        if not spool.destination.write_directly(records):
            spool.put([records])
        elif spool.destination.backlog:
            spool.attend()
