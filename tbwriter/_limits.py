"""Measure input without reading it, so that what is past a limit is refused before any copy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tbwriter._errors import BadValueError
from tbwriter._signals import reraise_interrupt

LOWEST_STEP, HIGHEST_STEP = -(2**63), 2**63 - 1  # a step is an int64
MAX_NESTING = 64
MAX_TEXT_BYTES = 255 << 20  # one reply of TensorBoard's default loader holds 256 MiB
MAX_POINTS = 1 << 24  # a histogram's bins, a PR curve's thresholds, or the points of a grid
MAX_VALUES = 1 << 32
# A range, a list or a broadcast view can stand for any number of values at no cost to its owner.
MAX_IMPLIED_VALUES = 1 << 27

# How the frameworks refuse to turn an array into a number or to give its shape.
REFUSALS = (AttributeError, TypeError, ValueError, OverflowError, RuntimeError)
_CHUNK = 1 << 20


def check_size(what: str, size: int, limit: int, unit: str = "bytes") -> None:
    if size > limit:
        shown = size if size < 1 << 128 else f"2**{size.bit_length() - 1} or more"
        raise BadValueError(f"{what} has {shown} {unit}; the limit is {limit}")


def check_nesting(depth: int, what: str) -> None:
    if depth > MAX_NESTING:
        raise BadValueError(
            f"{what} is nested {depth} or more levels deep; the limit is {MAX_NESTING}"
        )


def check_values(value: Any, what: str, most: int | None = None) -> None:
    """Refuse an array of more than `most` values, or by default than any call should take."""
    count = count_of(value)
    if most is None and count > MAX_IMPLIED_VALUES and _is_implied(value):
        what, most = f"{what}, as a sequence or a broadcast view,", MAX_IMPLIED_VALUES
    check_size(what, count, MAX_VALUES if most is None else most, "values")


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape that `value` would have as an array; () where only converting it can tell."""
    return _layout(value)[0]


def count_of(value: Any) -> int:
    return math.prod(shape_of(value))


def bytes_of(value: Any) -> int:
    """How many bytes `value` would take as an array, with bfloat16 and its kin as float32."""
    shape, item = _layout(value)
    if isinstance(item, bool | complex):
        width = np.dtype(type(item)).itemsize
    elif "bfloat" in (name := str(getattr(item, "dtype", ""))) or "float8" in name:
        width = 4
    elif hasattr(item, "element_size"):  # torch
        width = item.element_size()
    else:
        dtype = getattr(item, "dtype", None)
        width = getattr(dtype, "itemsize", None) or getattr(dtype, "size", 8)  # TensorFlow's
    return math.prod(shape) * width


def utf8_size(text: str) -> int:
    if text.isascii():
        return len(text)
    parts = (text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK))
    return sum(len(part.encode(errors="surrogatepass")) for part in parts)


def _layout(value: Any) -> tuple[tuple[int, ...], Any]:
    """The shape, and the first number or array. A sequence is taken to be like its first item."""
    shape: list[int] = []
    while not hasattr(value, "shape"):
        if isinstance(value, range):  # `len` fails on a very long one
            return (*shape, max(-((value.start - value.stop) // value.step), 0)), 0
        if isinstance(value, str | bytes) or not isinstance(value, Sequence):
            return tuple(shape), value
        shape.append(len(value))
        if not shape[-1]:
            return tuple(shape), 0
        check_nesting(len(shape), "a sequence")
        value = value[0]
    try:
        return (*shape, *map(int, value.shape)), value
    except REFUSALS as error:  # a symbolic or ragged tensor
        reraise_interrupt(error)
        return tuple(shape), value


def _is_implied(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        strides = value.strides
    elif "strided" in str(getattr(value, "layout", "")):  # torch
        strides = value.stride()
    else:
        return isinstance(value, Sequence)
    return any(size > 1 and not stride for size, stride in zip(value.shape, strides, strict=True))
