"""The restart marker: a `SessionLog.START` event, which may list the files that came before it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from tbwriter._format.records import frame
from tbwriter._signals import ignoring

_PREFIX = "tbwriter.restart.v1 "


class Marker(NamedTuple):
    """`sizes` has each event file's size when the marker was made; None if it does not say."""

    step: int
    wall_time: float
    sizes: Mapping[str, int] | None


def restart_records(wall_time: float, step: int, sizes: Mapping[str, int]) -> bytes:
    """The mark of a restart. It stands twice, as the Python loader ignores a run's first."""
    log = SessionLog(status=SessionLog.START, msg=_message({"sizes": dict(sizes)}))
    return 2 * frame(Event(wall_time=wall_time, step=step, session_log=log).SerializeToString())


def marker_of(event: Event) -> Marker | None:
    """The marker that an event is, whoever wrote it."""
    if not (event.HasField("session_log") and event.session_log.status == SessionLog.START):
        return None
    sizes = _fields(event.session_log.msg).get("sizes")
    usable = isinstance(sizes, dict) and all(type(size) is int for size in sizes.values())
    return Marker(event.step, event.wall_time, sizes if usable else None)


def with_smaller_sizes(payload: bytes, sizes: Mapping[str, int]) -> bytes:
    """A marker's payload with another listing, padded to the same length so that nothing moves."""
    old = Event.FromString(payload).session_log.msg
    new = _message(_fields(old) | {"sizes": dict(sizes)}, ascii_only=old.isascii())
    return payload.replace(old.encode(), new.encode().ljust(len(old.encode())))


def _message(fields: Mapping[str, Any], ascii_only: bool = True) -> str:
    return _PREFIX + json.dumps(fields, separators=(",", ":"), ensure_ascii=ascii_only)


def _fields(message: str) -> dict[str, Any]:
    if message.startswith(_PREFIX):
        with ignoring(ValueError, RecursionError):
            if isinstance(fields := json.loads(message.removeprefix(_PREFIX)), dict):
                return fields
    return {}
