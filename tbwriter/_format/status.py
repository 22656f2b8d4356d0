"""Status records: `SessionLog` events that tell of an attempt, or of the run as a whole.

They hold no summary and are never a `START`, so they add no tag and no loader purges for them.
The message is a prefix and JSON. Every record of an attempt says all that its status needs.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from tbwriter._format.records import frame
from tbwriter._format.session_messages import json_after, json_message

_PREFIX = "tbwriter.status.v1 "
ENDINGS = ("finished", "failed", "killed")
SYSTEM = "system"  # the role of a sub-run of system metrics
TEXT_STEP = -1  # of provenance and tracebacks: below any restart, so that TensorBoard keeps them

_TYPES: dict[str, type | tuple[type, ...]] = {
    # Of an attempt
    "attempt": str,  # a random token
    "start": float,
    "ending": str,  # absent at first; empty if a closed writer logs again
    "timeout": (int, float),  # after so many seconds without a record, it is gone
    "process": dict,  # see `_read/processes.py`
    "error": str,
    "traceback": str,
    "provenance": dict,
    # Of the run
    "id": str,
    "role": str,
    "unrecorded": bool,  # in a copy: whether the source's latest attempt left no record
    "pauses": list,  # in a copy, which is one file: the start and the end of each pause
    "changed_hparams": dict,
}


class Report(NamedTuple):
    """One status record. Its fields have the types above; the others are left out."""

    wall_time: float
    fields: Mapping[str, Any]


def status_record(wall_time: float, fields: Mapping[str, Any]) -> bytes:
    kind = SessionLog.STOP if fields.get("ending") else SessionLog.STATUS_UNSPECIFIED
    log = SessionLog(status=kind, msg=json_message(_PREFIX, fields))
    return frame(Event(wall_time=wall_time, session_log=log).SerializeToString())


def report_of(event: Event) -> Report | None:
    """The status record that an event is, if it is one."""
    fields = json_after(_PREFIX, event.session_log.msg)
    if fields is None or not math.isfinite(event.wall_time):
        return None
    known = {key: each for key, each in fields.items() if isinstance(each, _TYPES.get(key, ()))}
    return Report(event.wall_time, known)
