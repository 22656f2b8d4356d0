"""The restart marker: a `SessionLog.START` event, which may list the files that came before it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from tbwriter._format.records import frame
from tbwriter._format.session_messages import are_integers, json_after, json_message

_PREFIX = "tbwriter.restart.v1 "


class Rollback(NamedTuple):
    """A return to a checkpoint mark.

    Attributes:
        time: when the mark was made.
        offsets: for each file that has grown since, the size that it had at the mark.
    """

    time: float
    offsets: Mapping[str, int]


class Marker(NamedTuple):
    """`sizes` has each event file's size when the marker was made; None if it does not say."""

    step: int
    wall_time: float
    sizes: Mapping[str, int] | None
    rollback: Rollback | None = None


def restart_records(wall_time: float, step: int, sizes: Mapping[str, int]) -> bytes:
    """The marker of a restart that abandons the steps from `step` up."""
    return _records(wall_time, step, {"sizes": dict(sizes)})


def rollback_records(marker: Marker, first_unused_step: int) -> bytes:
    """The marker of a return to a checkpoint mark.

    TensorBoard's Python loader drops all from the event's own step up, so that step lies above
    whatever is kept, and the restart's step is in the message.
    """
    assert marker.sizes is not None and marker.rollback is not None
    time, offsets = marker.rollback
    fields = {"step": marker.step, "sizes": dict(marker.sizes), "from": dict(offsets), "at": time}
    return _records(marker.wall_time, first_unused_step, fields)


def _records(wall_time: float, step: int, fields: Mapping[str, Any]) -> bytes:
    """The event stands twice, as the Python loader ignores a run's first."""
    log = SessionLog(status=SessionLog.START, msg=json_message(_PREFIX, fields))
    return 2 * frame(Event(wall_time=wall_time, step=step, session_log=log).SerializeToString())


def marker_of(event: Event) -> Marker | None:
    """The marker that an event is, whoever wrote it."""
    if not (event.HasField("session_log") and event.session_log.status == SessionLog.START):
        return None
    fields = json_after(_PREFIX, event.session_log.msg) or {}
    sizes, offsets, step, time = map(fields.get, ("sizes", "from", "step", "at"))
    if sizes is None or not are_integers(sizes):
        return Marker(event.step, event.wall_time, None)
    if offsets is not None and are_integers(offsets) and type(step) is int and type(time) is float:
        return Marker(step, event.wall_time, sizes, Rollback(time, offsets))
    return Marker(event.step, event.wall_time, sizes)


def with_smaller_sizes(payload: bytes, moved: Callable[[str, int], int]) -> bytes:
    """A marker's payload with other offsets, padded to the same length so that nothing moves.

    `moved` gives the new offset for a file's name and an old one.
    """
    old = Event.FromString(payload).session_log.msg
    fields = json_after(_PREFIX, old) or {}
    for key in ("sizes", "from"):
        if are_integers(fields.get(key)):
            fields[key] = {name: moved(name, offset) for name, offset in fields[key].items()}
    new = json_message(_PREFIX, fields, ascii_only=old.isascii())
    return payload.replace(old.encode(), new.encode().ljust(len(old.encode())))
