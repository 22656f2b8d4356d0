"""Steps that a signal cannot come between.

Python runs signal handlers, and so raises `KeyboardInterrupt`, only between bytecodes. Built-in
functions that another built-in calls run with no bytecode between them. A handler therefore
sees either none of these steps or all of them, which no lock can offer: it runs on the very
thread that it interrupts.
"""

from collections.abc import Callable, Iterator
from functools import partial
from io import FileIO
from itertools import repeat
from operator import methodcaller

_call = methodcaller("__call__")


def write_and_drop(file: FileIO, data: bytearray) -> Iterator[None]:
    """An endless iterator. Each `next` is `del data[:file.write(data)]`, as one step."""
    return map(data.__delitem__, map(slice, map(file.write, repeat(data))))


class Turn:
    """Lets work that was prepared from a snapshot take effect, unless a handler overtook it.

    Call `begin`, take the snapshot, prepare, and `commit`, all under one re-entrant lock.
    """

    def __init__(self) -> None:
        self._tickets: list[object] = []

    def begin(self) -> Callable[[], None]:
        ticket = object()
        self._tickets[:] = [ticket]  # revokes the ticket of a call that this one interrupts
        return partial(self._tickets.remove, ticket)

    @staticmethod
    def commit(ticket: Callable[[], None], *steps: Callable[[], object]) -> bool:
        """Run all the steps, each a `partial` of a built-in, or none if the ticket is revoked."""
        try:
            list(map(_call, (ticket, *steps)))
        except ValueError:
            return False
        return True
