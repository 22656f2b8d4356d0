"""The checkpoint mark: a `SessionLog.CHECKPOINT` event that says how far the log had come."""

from collections.abc import Mapping
from typing import NamedTuple

from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from tbwriter._format.records import frame
from tbwriter._format.session_messages import are_integers, json_after, json_message

CHECKPOINT_PREFIX = "tbwriter.checkpoint.v1 "


class Checkpoint(NamedTuple):
    """One mark.

    Attributes:
        ends: for the run (".") and each sub-run, the name and the size of each writer's last file.
        counters: the counts that a resumed writer goes on from, by name.
    """

    step: int
    wall_time: float
    ends: Mapping[str, Mapping[str, int]]
    counters: Mapping[str, int]


def checkpoint_record(mark: Checkpoint) -> bytes:
    fields = {"ends": mark.ends, "counters": mark.counters}
    log = SessionLog(status=SessionLog.CHECKPOINT, msg=json_message(CHECKPOINT_PREFIX, fields))
    event = Event(wall_time=mark.wall_time, step=mark.step, session_log=log)
    return frame(event.SerializeToString())


def checkpoint_of(event: Event) -> Checkpoint | None:
    """The mark that an event is. Other writers' checkpoint events hold no position."""
    fields = json_after(CHECKPOINT_PREFIX, event.session_log.msg) or {}
    ends, counters = fields.get("ends"), fields.get("counters", {})
    if isinstance(ends, dict) and all(map(are_integers, [*ends.values(), counters])):
        return Checkpoint(event.step, event.wall_time, ends, counters)
    return None
