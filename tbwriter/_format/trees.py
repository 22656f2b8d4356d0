"""Nested settings, such as hyperparameters: what counts as a branch, and how big a tree is."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from tbwriter._limits import MAX_NESTING, MAX_TEXT_BYTES, bytes_of, check_size, count_of, utf8_size

_ITEM_BYTES = 16  # about what a number takes as text
_MOST_VALUES = 1024  # of an array that is spelt out


def opened(value: Any) -> Any:
    """The fields of a dataclass or a namespace as a mapping. Anything else is unchanged."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if any(kind.__name__.endswith("Namespace") for kind in type(value).__mro__):
        return vars(value)
    return value


def is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | range)


def is_only_described(value: Any) -> bool:
    """Whether it is an array that is too big to spell out, or a tensor that has no data."""
    if isinstance(value, type) or not hasattr(value, "__array__"):
        return False
    return count_of(value) > _MOST_VALUES or getattr(value, "is_meta", False) is True


def check_tree(tree: Any, what: str) -> None:
    """Refuse a tree that would be too long as text. A branch counts as often as it occurs."""
    check_size(what, _size(tree, {}, 0), MAX_TEXT_BYTES, f"bytes, at {_ITEM_BYTES} for each item")


def _size(value: Any, known: dict[int, tuple[int, Any]], depth: int) -> int:
    """The bytes below `value`. Each branch is visited once, and counting stops past the limit."""
    if value is None or isinstance(value, int | float) or depth > MAX_NESTING:
        return 0
    if isinstance(value, str):
        return utf8_size(value)
    if isinstance(value, bytes):
        return len(value)
    if is_only_described(value):
        return 0
    if hasattr(value, "__array__") and not isinstance(value, type):
        return max(count_of(value) * _ITEM_BYTES, bytes_of(value))
    if id(value) in known:
        return known[id(value)][0]
    known[id(value)] = 0, value  # held, so that its id stays its own; a cycle adds nothing
    branch = opened(value)
    if not (isinstance(branch, Mapping) or is_list(branch)):
        return 0
    size = len(branch) * _ITEM_BYTES
    for item in chain(branch, branch.values()) if isinstance(branch, Mapping) else branch:
        if size > MAX_TEXT_BYTES:
            break
        size += _size(item, known, depth + 1)
    known[id(value)] = size, value
    return size
