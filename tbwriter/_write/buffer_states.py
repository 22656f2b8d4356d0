"""The states of a `Buffer`, and all the transitions between them.

A call that logs a scalar only appends a row, unless there are then more rows than `limit`. The
limit follows from the state: it is a batch while `BUFFERING`, and otherwise 0, so that every
call goes through `Buffer.attend`.
"""

import enum

from tbwriter._write.signal_safe import Version

BATCH_POINTS = 1 << 13


class State(enum.Enum):
    CLOSED = "It has no file and no timed job: it is new, closed, a copy, or in a forked child."
    CHECKING = "The next call raises or warns if there is cause, and decides how to go on."
    BUFFERING = "Calls only append. The scheduler's thread writes."
    WRITING_THROUGH = "Each call writes its own points, straight to the destination."
    FULL = "Writing fails and no more may wait, so new points are refused and counted."


class Trigger(enum.Enum):
    USE = "A call logs."
    CHECK = "The timer has run, a write has failed, or the process is about to fork or end."
    BUFFER = "A call found all well, and a timer running."
    WRITE_THROUGH = "A call found all well, and `flush_secs=0`."
    OVERFLOW = "A write failed with the buffer at its bound."
    DRAIN = "A write worked again."
    CLOSE = "The writer was closed or collected, or the process is a new child."


# A trigger that is not listed for a state changes nothing.
TRANSITIONS = {
    State.CLOSED: {Trigger.USE: State.CHECKING},
    State.CHECKING: {
        Trigger.BUFFER: State.BUFFERING,
        Trigger.WRITE_THROUGH: State.WRITING_THROUGH,
        Trigger.OVERFLOW: State.FULL,
        Trigger.CLOSE: State.CLOSED,
    },
    State.BUFFERING: {Trigger.CHECK: State.CHECKING, Trigger.CLOSE: State.CLOSED},
    State.WRITING_THROUGH: {Trigger.CHECK: State.CHECKING, Trigger.CLOSE: State.CLOSED},
    State.FULL: {Trigger.DRAIN: State.CHECKING, Trigger.CLOSE: State.CLOSED},
}


class StateMachine:
    """`state` and `limit` are for reading. Only `fire` changes them, both in one step."""

    def __init__(self) -> None:
        self.state = State.CLOSED
        self.limit = 0
        self._version = Version()

    def fire(self, trigger: Trigger) -> None:
        while True:
            seen = self._version.read()
            state = TRANSITIONS[self.state].get(trigger)
            if state is None:
                return
            limit = BATCH_POINTS if state is State.BUFFERING else 0
            steps = (setattr, self, "state", state), (setattr, self, "limit", limit)
            if self._version.commit(seen, *steps):
                return
