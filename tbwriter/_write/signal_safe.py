"""Steps that neither a signal handler nor another thread can come between.

No lock can keep a handler out, since it runs on the very thread that it interrupts. This module
relies on CPython with the GIL instead. Handlers run, and threads switch, only between bytecodes
or where a built-in waits. When built-in iterators call built-ins, there is no bytecode between
the calls. Before Python 3.12, making a container may start the garbage collector, and with it
Python code, so everything is made before the first step.
"""

from collections.abc import Iterator
from io import FileIO
from itertools import repeat, starmap
from typing import Any

from tbwriter._signals import reraise_interrupt

Step = tuple[Any, ...]  # a built-in function or method, and its arguments


def write_and_drop(file: FileIO, data: bytearray) -> Iterator[None]:
    """An endless iterator. Each `next` is `del data[:file.write(data)]`, as one step.

    Other threads run during the write, so they must be kept from `data` by a lock.
    """
    return map(data.__delitem__, map(slice, map(file.write, repeat(data))))


def move_all(source: bytearray, target: bytearray) -> Iterator[object]:
    """An endless iterator. Each `next` moves all of `source` to the end of `target`."""
    copying, clearing = map(target.extend, repeat(source)), map(bytearray.clear, repeat(source))
    return zip(copying, clearing, strict=True)


class Version:
    """Compare-and-swap: work that was prepared from a snapshot counts only if that is current.

    Call `read`, take the snapshot, prepare, and `commit`.
    """

    def __init__(self) -> None:
        self._current = [object()]

    def read(self) -> object:
        return self._current[0]

    def commit(self, seen: object, *steps: Step) -> bool:
        """Take all the steps at once; or none, if there was another commit since `read`."""
        steps = (self._current.remove, seen), (self._current.append, object()), *steps
        try:
            list(map(next, [starmap(step[0], (step[1:],)) for step in steps]))
        except ValueError as error:
            reraise_interrupt(error)
            return False
        return True
