"""Log whatever a framework reports: nested, of any kind, and on any device."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tbwriter._errors import for_each
from tbwriter._limits import check_nesting
from tbwriter._values import PLAIN_NUMBERS
from tbwriter._write.any_value import add_any
from tbwriter._write.device_values import is_device_number
from tbwriter._write.tags import SCALARS
from tbwriter._write.writer import SummaryWriter, run_of

Metrics = Iterable[tuple[str, Any]]


def leaves(metrics: Metrics, depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Nested metrics, each under its keys joined with "/". A list of numbers is one value."""
    for tag, value in metrics:
        if type(value) in PLAIN_NUMBERS or (children := _children(value)) is None:
            yield tag, value
        else:
            check_nesting(depth, f"the value of {tag[:80]!r}")
            yield from leaves(((f"{tag}/{key}", child) for key, child in children), depth + 1)


def _children(value: Any) -> Iterable[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return zip(value._fields, value, strict=True)
    if isinstance(value, list | tuple) and any(isinstance(each, Mapping) for each in value):
        return enumerate(value)
    if dataclasses.is_dataclass(type(value)):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def log_metrics(writer: SummaryWriter, metrics: Metrics, step: int) -> None:
    """Log each leaf as `add_any` does. A bad one raises once the others are logged.

    Tensors of one number are passed on unread and together, so the writer decides when to fetch
    them, and does so in one transfer.
    """
    values, kind_of = dict(leaves(metrics)), run_of(writer).tags.kind_of
    tensors = {
        tag: value
        for tag, value in values.items()
        if is_device_number(value) and kind_of(tag) in (None, SCALARS)
    }

    def add(tag: str | None) -> None:
        if tag is not None:
            add_any(writer, tag, values[tag], step)
        elif tensors:
            writer.log(tensors, step)

    for_each([None, *(tag for tag in values if tag not in tensors)], add)
