"""`Attempt`: the status records of one writer, from its construction to its end.

| State | Meaning | Leaves it by |
|---|---|---|
| running | a heartbeat is written each minute | `close`, garbage collection, the process's end |
| finished | | logging again; an exception through `with`; an uncaught one that passed `close` |
| failed, killed | final | |

Only the process that began an attempt writes its records, and a pickled writer has none.
"""

import collections
import os
import sys
import threading
import time
from collections.abc import Hashable
from types import FrameType
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event

from tbwriter._format.kinds.text import text
from tbwriter._format.records import frame
from tbwriter._format.status import TEXT_STEP, status_record
from tbwriter._read.processes import this_process
from tbwriter._write import endings, process_hooks
from tbwriter._write.buffer import Buffer
from tbwriter._write.endings import FINISHED, INTERRUPTED, Ending
from tbwriter._write.provenance import as_text, gather, verbatim
from tbwriter._write.scheduler import Scheduler

HEARTBEAT_SECS = 60.0
_LONGEST_HEARTBEAT_SECS = 3600.0
_MISSED_HEARTBEATS = 5
_HANDLER_POLL_SECS = 0.05

# Closed while an exception was on its way up, which may yet turn out to be uncaught.
_in_doubt: collections.deque["Attempt"] = collections.deque(maxlen=256)


class Attempt:
    def __init__(
        self,
        buffer: Buffer,
        scheduler: Scheduler,
        flush_secs: float,
        *,
        provenance: bool,
    ) -> None:
        self._buffer, self._scheduler = buffer, scheduler
        self._provenance = gather() if provenance else None
        self._pid = os.getpid()
        self._period = min(max(HEARTBEAT_SECS, flush_secs), _LONGEST_HEARTBEAT_SECS)
        self._has_timer = 0 < flush_secs <= HEARTBEAT_SECS
        self._fields: dict[str, Any] = {
            "attempt": os.urandom(8).hex(),
            "start": time.time(),
            "timeout": _MISSED_HEARTBEATS * self._period + buffer.destination.delay,
            "process": this_process(),
        }
        self._recorded: Ending | None = None
        self._verdict: Ending | None = None  # of a `with` block that is being left
        self._handler: FrameType | None = None  # of a signal; it has flushed, and may exit
        self._passing: tuple[Hashable, Ending] | None = None  # an exception that `close` saw

    def first_records(self) -> bytes:
        if self._provenance is None:
            return self.record()
        shown = self._text("provenance", as_text(self._provenance))
        return self.record(provenance=self._provenance) + shown

    def begin(self) -> None:
        """Call it once the buffer is open."""
        process_hooks.register(self)
        self._buffer.on_reopening.append(self._reopen)
        self._scheduler.add(self._beat, self._period)

    def record(self, **fields: Any) -> bytes:
        return status_record(time.time(), self._fields | fields)

    def note_flush(self) -> None:
        """A signal handler that flushes may be about to call `sys.exit`, whose code is hidden."""
        if (handler := endings.running_handler()) and endings.may_exit(handler):
            self._handler = handler
            self._scheduler.add(self._watch_handler, _HANDLER_POLL_SECS)

    def leave_with(self, error: BaseException | None) -> None:
        """Tell the `close` that follows how a `with` block ended."""
        self._verdict = endings.ending_of(error)

    def close(self) -> None:
        """Queue the last record. The caller closes the buffer."""
        verdict, self._verdict = self._verdict, None
        if verdict is None and self._recorded is None:
            verdict = self._ending_at_close(sys.exc_info()[1])
        if verdict is not None and (records := self._end(verdict)):
            self._buffer.put([records])

    def close_unattended(self) -> None:
        """For the garbage collector, on whose thread the buffer may not be able to write."""
        if self._recorded is None and (records := self._end(self._ending_without_close())):
            self._buffer.put_aside(records, at_once=False)

    def before_exit(self) -> None:
        if self._pid != os.getpid():
            return
        if self._recorded is not None:
            ending = self._ending_after_close()
        else:
            ending = self._ending_without_close()
            if ending is FINISHED and not process_hooks.is_ending() and _other_threads_work():
                return  # the hook comes again when they have ended
        if records := self._end(ending):
            with process_hooks.printing_errors():
                self._buffer.put([records])
                self._buffer.flush()

    def before_fork(self) -> None:
        pass

    def after_fork(self) -> None:
        pass

    def flush_if_in(self, directory: str) -> None:
        pass

    def _ending_at_close(self, passing: BaseException | None) -> Ending:
        if isinstance(passing, Exception):  # the program may yet handle it
            self._passing = endings.identity(passing), endings.ending_of(passing)
            _in_doubt.append(self)
        elif passing is not None:
            return endings.ending_of(passing)
        return INTERRUPTED if endings.running_handler() else FINISHED

    def _ending_without_close(self) -> Ending:
        if error := endings.uncaught_exception():
            return endings.ending_of(error)
        if (handler := self._handler) and not endings.has_returned(handler):
            return INTERRUPTED
        return self._verdict or endings.ending_of_child() or FINISHED

    def _ending_after_close(self) -> Ending:
        if self._passing is not None:
            error = endings.uncaught_exception()
            if self._passing[0] in map(endings.identity, endings.with_causes(error)):
                return endings.ending_of(error)
            # Of a failed child only the exit code is known, so blame the last exception seen.
            latest = _in_doubt[-1]._passing  # noqa: SLF001
            if endings.ending_of_child() not in (None, FINISHED) and self._passing == latest:
                return self._passing[1]
        return FINISHED

    def _end(self, ending: Ending) -> bytes:
        """The records that state an ending; none if it changes nothing."""
        is_news = self._recorded is None or (self._recorded is FINISHED and ending is not FINISHED)
        if not is_news or self._pid != os.getpid():
            return b""
        details = {"error": ending.error, "traceback": ending.traceback}
        records = self.record(ending=ending.status, **{k: v for k, v in details.items() if v})
        if self._provenance is not None and ending.traceback:
            records = self._text("traceback", ending.traceback) + records
        self._recorded, self._handler = ending, None
        self._scheduler.remove(self._beat)
        self._scheduler.remove(self._watch_handler)
        return records

    def _reopen(self) -> None:
        # After the last exit hook, nothing would end it again.
        if (
            self._recorded is FINISHED
            and self._pid == os.getpid()
            and not process_hooks.is_ending()
        ):
            self._recorded = self._passing = None
            self._buffer.put_aside(self.record(ending=""), at_once=False)
            self._scheduler.add(self._beat, self._period)

    def _watch_handler(self) -> None:
        """Let go of a handler that has returned, as its frame keeps the program's tensors alive."""
        if (handler := self._handler) is None or endings.has_returned(handler):
            self._scheduler.remove(self._watch_handler)
            if self._handler is handler:
                self._handler = None

    def _beat(self) -> None:
        if self._recorded is None:
            self._buffer.put_aside(self.record(), at_once=not self._has_timer)

    def _text(self, title: str, content: str) -> bytes:
        """Each attempt has tags of its own, as the default loader keeps one text for a step."""
        began = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(self._fields["start"]))
        event = Event(wall_time=time.time(), step=TEXT_STEP)
        tag = f"{title}/{began} {self._fields['attempt'][:4]}"
        event.summary.value.append(text(tag, verbatim(content)))
        return frame(event.SerializeToString())


def _other_threads_work() -> bool:
    main = threading.main_thread()
    return any(thread is not main and not thread.daemon for thread in threading.enumerate())
