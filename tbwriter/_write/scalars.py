"""The calls that log scalars.

Each call checks and captures its values, and hands them to the buffer. The fast paths check by
packing: `struct` refuses a step that is no int64 and a value beyond float32, and whatever it
refuses takes the careful path, which converts it or names the fault. The fast path of
`add_scalar` itself is inline in `SummaryWriter`, to save a call.
"""

import reprlib
import struct
from collections.abc import Callable, Iterator
from time import time
from typing import Any

import numpy as np

from tbwriter._errors import BadValueError
from tbwriter._format.arrays import Array
from tbwriter._format.metric_trees import tags_of, take_apart
from tbwriter._format.scalar_encoder import (
    ROW,
    Style,
    encode_double,
    encode_series,
    pack_ids,
    row_format,
)
from tbwriter._signals import reraise_interrupt
from tbwriter._values import (
    PLAIN_NUMBERS,
    as_float,
    as_real_array,
    as_step,
    as_steps,
    as_tag,
    as_wall_time,
    only_item,
)
from tbwriter._write.buffer import Buffer, WriteThrough
from tbwriter._write.tags import SCALARS, TagBook

_Layout = tuple[Callable[..., bytes], bytes]  # how to pack a row for some keys, and their ids

_all_plain = PLAIN_NUMBERS.issuperset
_MAX_LAYOUTS = 256
_SERIES_BYTES = 1 << 19  # encoded at a time, so as to stay in the processor's cache


class Scalars:
    """The scalars of one run.

    Attributes:
        ids: the encoder's id for each tag that was logged in the plain style.
        rows: where a row of one point is appended.
        next_step: the step of the next `log` that is given none.
    """

    def __init__(self, buffer: Buffer, tags: TagBook, next_step: int, flush_secs: float) -> None:
        self.ids: dict[str, int] = {}
        self.rows = buffer.rows if flush_secs else WriteThrough(buffer)
        self.machine = buffer.machine
        self.buffer = buffer
        self.next_step = next_step
        self._tags = tags
        self._tensor_ids: dict[str, int] = {}
        self._layouts: dict[tuple[Any, ...], _Layout] = {}

    def add(
        self,
        tag: str,
        value: Any,
        step: Any,
        walltime: Any = None,
        as_tensor: bool = False,
        double: bool = False,
    ) -> None:
        """Log one point, by the careful path."""
        ids = self._tensor_ids if as_tensor else self.ids
        if type(tag) is not str or tag not in ids:
            tag = as_tag(tag)
        value = as_value(tag, value)
        step, walltime = check_moment(tag, step, walltime)
        if double:
            self._tags.claim([(tag, SCALARS)])
            narrow = self._tags.narrow(tag, value, kept=True)
            self.buffer.put([encode_double(tag, walltime, step, narrow, value)])
            return
        if tag not in ids:
            self._tags.claim([(tag, SCALARS)])
            ids[tag] = self.buffer.encoder.add_tag(tag, Style.TENSOR if as_tensor else Style.SIMPLE)
        self.rows.append(ROW.pack(walltime, step, ids[tag], self._tags.narrow(tag, value)))
        if len(self.rows) > self.machine.limit:
            self.buffer.attend()

    def log(self, values: Any, step: Any, walltime: Any, prefix: str, double: bool) -> None:
        leaves: list[Any] = []
        tags = tags_of(take_apart(values, leaves), prefix)
        numbers = tuple(leaves if _all_plain(map(type, leaves)) else map(as_value, tags, leaves))
        if double:
            step = self.next_step if step is None else step
            step, walltime = check_moment(reprlib.repr(tags), step, walltime)
            numbers = tuple(map(as_value, tags, numbers))
            self._tags.claim((tag, SCALARS) for tag in tags)
            self.next_step = step + 1
            for tag, number in zip(tags, numbers, strict=True):
                self.add(tag, number, step, walltime, double=True)
            return
        if walltime is not None:
            walltime = as_wall_time(walltime, f"the walltime of {reprlib.repr(tags)}")
        if step is None:
            with self.buffer.locked():  # so that threads get steps of their own, in rising order
                step = self.next_step
                self.capture(tags, numbers, step, walltime)
                self.next_step = step + 1
        else:
            if type(step) is not int:
                step = as_step(step, f"the step of {reprlib.repr(tags)}")
            self.capture(tags, numbers, step, walltime)
            self.next_step = step + 1
        if tags:
            self.buffer.attend_if_due()

    def capture(
        self,
        tags: tuple[Any, ...],
        numbers: tuple[Any, ...],
        step: int,
        walltime: float | None = None,
    ) -> None:
        """Take plain numbers, all or none. It never writes: call `buffer.attend_if_due` next."""
        walltime = time() if walltime is None else walltime
        try:
            pack, ids = self._layouts[tags]
            row = pack(walltime, step, ids, *numbers)
        except (KeyError, OverflowError, struct.error) as error:
            reraise_interrupt(error)
            row = self._pack_carefully(tags, numbers, step, walltime)
        if tags:
            self.buffer.append(row, len(tags))

    def _pack_carefully(
        self, keys: tuple[Any, ...], numbers: tuple[Any, ...], step: int, walltime: float
    ) -> bytes:
        tags = [key if key in self.ids else as_tag(key) for key in keys]
        floats = list(map(as_value, tags, numbers))
        as_step(step, f"the step of {reprlib.repr(keys)}")
        self._tags.claim((tag, SCALARS) for tag in tags)
        for tag in tags:
            if tag not in self.ids:
                self.ids[tag] = self.buffer.encoder.add_tag(tag, Style.SIMPLE)
        if len(self._layouts) >= _MAX_LAYOUTS:
            self._layouts.clear()
        pack, ids = row_format(len(tags)).pack, pack_ids([self.ids[tag] for tag in tags])
        self._layouts[keys] = pack, ids
        return pack(walltime, step, ids, *map(self._tags.narrow, tags, floats))

    def add_series(
        self, tag: str, values: Any, steps: Any, walltimes: Any, double_precision: bool
    ) -> None:
        tag = as_tag(tag)
        values = as_real_array(values, f"the values of {tag!r}")
        if isinstance(steps, range) and steps[values.size :]:  # too long, perhaps for memory too
            raise BadValueError(f"{tag!r} has {values.size} values, and more steps: {steps}")
        columns = {
            "values": values,
            "steps": as_steps(steps, f"the steps of {tag!r}"),
        }
        if walltimes is not None:
            times = as_real_array(walltimes, f"the walltimes of {tag!r}")
            if not np.isfinite(times).all():
                raise BadValueError(f"the walltimes of {tag!r} must be finite")
            columns["walltimes"] = times
        shapes = {name: column.shape for name, column in columns.items()}
        if len(set(shapes.values())) > 1 or columns["values"].ndim != 1:
            raise BadValueError(
                f"the arrays of {tag!r} must be one-dimensional and of equal length, "
                f"but their shapes are {shapes}"
            )
        self._tags.claim([(tag, SCALARS)])
        with np.errstate(over="ignore", invalid="ignore"):
            columns["narrow"] = narrow = columns["values"].astype(np.float32, copy=False)
        infinite = columns["values"][np.isinf(narrow)]
        for too_large in infinite[np.isfinite(infinite)][:1]:
            self._tags.narrow(tag, float(too_large), kept=double_precision)
        self.buffer.put(_series_records(tag, columns, double_precision))


def check_moment(tag: str, step: Any, walltime: Any) -> tuple[int, float]:
    """The step and the wall time of a call."""
    if walltime is None and (step is None or (type(step) is int and step.bit_length() < 64)):
        return step or 0, time()
    return as_step(step, f"the step of {tag!r}"), as_wall_time(walltime, f"the walltime of {tag!r}")


def as_value(tag: object, value: Any) -> float:
    number = value if type(value) is float else only_item(value)
    return number if type(number) is float else as_float(value, f"the value of {tag!r}")


def _series_records(tag: str, columns: dict[str, Array], double: bool) -> Iterator[bytearray]:
    now, stride = time(), max(_SERIES_BYTES // (len(tag) + 48), 1)
    for start in range(0, len(columns["steps"]), stride):
        part = {name: column[start : start + stride] for name, column in columns.items()}
        times = part["walltimes"].astype(np.float64) if "walltimes" in part else now
        doubles = part["values"].astype(np.float64) if double else None
        yield encode_series(tag, times, part["steps"], part["narrow"], doubles)
