"""The message of a `SessionLog` event that tbwriter writes: a prefix, and then a JSON object."""

import json
from collections.abc import Mapping
from typing import Any

from tbwriter._signals import ignoring


def json_message(prefix: str, fields: Mapping[str, Any], *, ascii_only: bool = True) -> str:
    return prefix + json.dumps(fields, separators=(",", ":"), ensure_ascii=ascii_only)


def json_after(prefix: str, message: str) -> dict[str, Any] | None:
    """The JSON object that follows `prefix`; None for any other message."""
    if message.startswith(prefix):
        with ignoring(ValueError, RecursionError):
            if isinstance(fields := json.loads(message.removeprefix(prefix)), dict):
                return fields
    return None


def are_integers(by_name: Any) -> bool:
    return isinstance(by_name, dict) and all(type(each) is int for each in by_name.values())
