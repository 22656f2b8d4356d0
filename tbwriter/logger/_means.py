"""Means of logged values: over the calls for one row, and over the ranks of a communicator."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tbwriter._errors import BadValueError, Error, warn
from tbwriter._limits import check_nesting
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._values import PLAIN_NUMBERS, as_float, as_real_array
from tbwriter._write.any_value import children_of


def as_numbers(value: Any, key: Any, depth: int = 1) -> Any:
    """A copy, as a float, an array of floats, or a dict of those for nested metrics."""
    if type(value) is float:
        return value
    what = f"the value of {key!r}"
    if type(value) in PLAIN_NUMBERS or isinstance(value, str | bytes):
        return as_float(value, what)
    if (children := children_of(value)) is not None:
        check_nesting(depth, what[:80])
        return {
            name: as_numbers(item, f"{key}/{name}", depth + 1)
            for name, item in children
            if item is not None
        }
    if not (isinstance(value, Sequence) or hasattr(value, "__array__")):
        return as_float(value, what)
    array = as_real_array(value, what).astype(np.float64)
    return array.item() if array.size == 1 else array


def joint_mean(mean: Any, count: int, other: Any, other_count: int, key: Any) -> Any:
    """The mean of two means, element by element. Both are results of `as_numbers`."""
    if _form(mean) != _form(other):
        raise BadValueError(
            f"cannot average {key!r}: it had {_form(mean)}, and now has {_form(other)}"
        )
    if isinstance(mean, dict):
        return {
            name: joint_mean(item, count, other[name], other_count, f"{key}/{name}")
            for name, item in mean.items()
        }
    total = count + other_count
    return mean * count / total + other * other_count / total


def mean_over_ranks(comm: Any, row: Mapping[Any, Any], counts: Mapping[Any, int]) -> dict[Any, Any]:
    """The row of all ranks, on rank 0; elsewhere an empty one. Every rank must call it."""
    sent = {key: (_sendable(value, key), counts.get(key, 1)) for key, value in row.items()}
    by_key: dict[Any, list[tuple[Any, int]]] = defaultdict(list)
    for each in comm.gather(sent) or ():  # `None` on the other ranks
        for key, (value, count) in each.items():
            by_key[key] += [] if value is None else [(value, count)]
    return {key: _weighted_mean(parts, key) if parts else None for key, parts in by_key.items()}


def _sendable(value: Any, key: Any) -> Any:
    """It will be pickled, so it must not be on a device."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    with ignoring(Error):
        return as_numbers(value, key)
    return str(value)


def _weighted_mean(parts: list[tuple[Any, int]], key: Any) -> Any:
    """Where there is nothing to average, it is the lowest rank's value."""
    (first, count), *rest = parts
    if isinstance(first, int | str) and all(type(v) is type(first) and v == first for v, _ in rest):
        return first  # so that a count stays an integer
    try:
        mean = as_numbers(first, key)
        for value, more in rest:
            mean, count = joint_mean(mean, count, as_numbers(value, key), more, key), count + more
    except Error as error:
        reraise_interrupt(error)
        warn(f"the ranks' values of {key!r} cannot be averaged; the lowest rank's is logged")
        return first
    return mean


def _form(numbers: Any) -> str:
    if isinstance(numbers, dict):
        return f"the keys {sorted(numbers, key=str)}"
    return "one number" if isinstance(numbers, float) else f"the shape {numbers.shape}"
