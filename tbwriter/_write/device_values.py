"""Take the device values of one call: all at once, later, or on a silent rank not at all.

`describe` names the value at an index for an error, as in "the value of 'loss'". With `series`
every value is a one-dimensional array, whose length the caller has checked; otherwise it must
hold one number.
"""

import math
import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tbwriter._errors import BadTypeError, BadValueError, StateError
from tbwriter._limits import REFUSALS, shape_of
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._values import PLAIN_NUMBERS, as_array
from tbwriter._write.frameworks import Copy, Framework, framework_of, gathered

Describe = Callable[[int], str]

_inherited: list[object] = []


class Transfer:
    """The values of one call and one device, on their way to the host."""

    def __init__(self, copy: Copy, groups: Sequence[tuple[str, int]], length: int | None) -> None:
        """`groups` are the dtypes, with how many values have each. `length` is that of a series."""
        self._groups, self._length = groups, length
        # The outcome replaces the copy, which holds pinned memory and an event of the driver.
        self._state: Copy | list[Any] | Exception = copy
        self._pid = os.getpid()

    def is_ready(self) -> bool:
        """Whether `read` would return at once."""
        if not isinstance(copy := self._state, Copy):
            return True
        if self._pid != os.getpid():
            leave_untouched(copy)
            self._state = StateError("the value belongs to the parent process")
            return True
        try:
            return copy.is_ready()
        except Exception as error:
            reraise_interrupt(error)
            self._state = error.with_traceback(None)
            return True

    def read(self) -> list[Any] | Exception:
        """A Python number or an array for each value; or else the device's error."""
        if not isinstance(state := self._state, Copy):
            return state
        outcome: list[Any] | Exception
        try:
            outcome = self._unpack(state.read())
        except Exception as error:
            reraise_interrupt(error)
            outcome = error.with_traceback(None)
        self._state = outcome
        return outcome

    def _unpack(self, packed: Any) -> list[Any]:
        values: list[Any] = []
        length, offset = self._length, 0
        for dtype, count in self._groups:
            part = np.frombuffer(packed, dtype, count * (length or 1), offset)
            values += part.tolist() if length is None else list(part.reshape(count, length))
            offset += part.nbytes
        return values


class Pending(NamedTuple):
    """One value of a transfer."""

    transfer: Transfer
    position: int


def leave_untouched(holder: object) -> None:
    """Keep what a forked child inherited. Even freeing it would call the parent's driver."""
    _inherited.append(holder)


def snapshot(values: Sequence[Any], describe: Describe, *, series: bool, wait: bool) -> list[Any]:
    """The values, with those on a device replaced: by their contents if `wait`, else `Pending`."""
    taken = list(values)
    devices: dict[tuple[Framework, Hashable], dict[Any, list[int]]] = {}
    for index, value in enumerate(values):
        if (framework := framework_of(value)) is None:
            continue
        try:
            taken[index], device = framework.locate(value)
        except REFUSALS as error:  # it was donated, for example
            reraise_interrupt(error)
            raise BadValueError(f"{describe(index)} cannot be read: {error}") from error
        if device is not None:
            if not series and value.shape:
                _check_is_one_number(value, describe(index))
            devices.setdefault((framework, device), {}).setdefault(value.dtype, []).append(index)
    for (framework, _), by_dtype in devices.items():
        for dtype, indices in by_dtype.items():
            if framework.wire_dtype(dtype) is None:
                raise _not_real(describe(indices[0]), dtype)
    for (framework, _), by_dtype in devices.items():
        _take_from_device(framework, list(by_dtype.values()), taken, describe, series, wait)
    if wait and devices:
        return [_awaited(value, index, describe) for index, value in enumerate(taken)]
    return taken


def stand_ins(values: Sequence[Any], describe: Describe, *, series: bool) -> list[Any]:
    """The values for a rank that does not write: a framework's array is checked, and not read."""
    taken = list(values)
    for index, value in enumerate(values):
        if is_foreign_array(value):
            gathered(value)
            if "complex" in str(dtype := getattr(value, "dtype", "")):
                raise _not_real(describe(index), dtype)
            if not series:
                _check_is_one_number(value, describe(index))
            taken[index] = np.zeros(shape_of(value), np.int8) if series else 0
    return taken


def is_foreign_array(value: Any) -> bool:
    """Whether it is an array that NumPy does not own, and that may thus be on a device."""
    if type(value) in PLAIN_NUMBERS or isinstance(value, np.ndarray | np.generic):
        return False
    return hasattr(value, "shape")


def is_device_number(value: Any) -> bool:
    """Whether it is one real number that `snapshot` can take without reading it."""
    framework = framework_of(value)
    if framework is None or math.prod(value.shape) != 1:
        return False
    return framework.wire_dtype(value.dtype) is not None


def _take_from_device(
    framework: Framework,
    groups: list[list[int]],
    taken: list[Any],
    describe: Describe,
    series: bool,
    wait: bool,
) -> None:
    """Replace the values at the indices of `groups`, which each have one dtype."""
    indices = [index for group in groups for index in group]
    if wait and len(indices) == 1:
        return  # reading it as any array is one transfer already
    with ignoring(RuntimeError):  # the transfer will meet the error again, and name the values
        arrays = framework.read_in_place([taken[index] for index in indices], wait=wait)
        if arrays is not None:
            for index, array in zip(indices, arrays, strict=True):
                taken[index] = as_array(array, "a series").copy() if series else array.item()
            return
    try:
        copy = framework.start_copy([[taken[index] for index in group] for group in groups])
    except REFUSALS as error:
        reraise_interrupt(error)
        if wait:
            return  # reading them one by one names the value at fault
        deleted = (index for index in indices if getattr(taken[index], "is_deleted", bool)())
        culprit = next(deleted, indices[0])
        raise BadValueError(f"{describe(culprit)} cannot be read: {error}") from error
    dtypes = [(str(framework.wire_dtype(taken[group[0]].dtype)), len(group)) for group in groups]
    transfer = Transfer(copy, dtypes, len(taken[indices[0]]) if series else None)
    for position, index in enumerate(indices):
        taken[index] = Pending(transfer, position)


def _awaited(value: Any, index: int, describe: Describe) -> Any:
    if type(value) is not Pending:
        return value
    outcome = value.transfer.read()
    if isinstance(outcome, Exception):
        raise BadValueError(f"{describe(index)} cannot be read: {outcome}") from outcome
    return outcome[value.position]


def _check_is_one_number(value: Any, what: str) -> None:
    if math.prod(shape := shape_of(value)) != 1:
        raise BadValueError(f"{what} must be one number, not an array of shape {shape}")


def _not_real(what: str, dtype: Any) -> BadTypeError:
    return BadTypeError(f"{what} must be a real number, not of dtype {dtype}")
