"""Log a value whose kind is not known in advance, as key/value loggers must."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tbwriter._errors import Error
from tbwriter._limits import check_nesting
from tbwriter._values import PLAIN_NUMBERS, as_real_array, escape_surrogates
from tbwriter._write.device_values import is_device_number, is_foreign_array
from tbwriter._write.frameworks import gathered
from tbwriter._write.tags import SCALARS
from tbwriter._write.writer import SummaryWriter, run_of

Metrics = Iterable[tuple[str, Any]]


def leaves(metrics: Metrics, depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Nested metrics, each under its keys joined with "/". A list of numbers is one value."""
    for tag, value in metrics:
        if type(value) in PLAIN_NUMBERS or (children := children_of(value)) is None:
            yield tag, value
        else:
            check_nesting(depth, f"the value of {tag[:80]!r}")
            yield from leaves(((f"{tag}/{key}", child) for key, child in children), depth + 1)


def children_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The keys and items of nested metrics; `None` for one metric."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return zip(value._fields, value, strict=True)
    if isinstance(value, list | tuple) and any(isinstance(each, Mapping) for each in value):
        return enumerate(value)
    if dataclasses.is_dataclass(type(value)):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def add_any(writer: SummaryWriter, key: str, value: Any, step: int) -> None:
    """One number is a scalar, several are a histogram, `None` is nothing, and the rest is text.

    A key that changes between the first two goes on under a longer tag, as text always does.
    """
    value = gathered(value)
    if value is None or (run_of(writer).options.discards and is_foreign_array(value)):
        return
    known = run_of(writer).tags.kind_of(key)
    try:
        is_number = type(value) in PLAIN_NUMBERS or is_device_number(value)
        numbers = value if is_number else as_real_array(value, key)
    except Error:
        is_number, numbers = False, np.empty(0)
    if is_number or numbers.size == 1:
        writer.add_scalar(key if known in (None, SCALARS) else f"{key}/scalar", numbers, step)
    elif numbers.size:
        writer.add_histogram(key if known != SCALARS else f"{key}/histogram", numbers, step)
    else:
        writer.add_text(key, escape_surrogates(str(value)), step)
