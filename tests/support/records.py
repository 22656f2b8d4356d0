"""A plain, slow implementation of the file format, independent of the package's own."""

import struct
from pathlib import Path

from crc32c import crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog


def checksum(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def record(payload):
    payload = payload if isinstance(payload, bytes) else payload.SerializeToString()
    return header(len(payload)) + payload + checksum(payload)


def scalar(tag, value, step=0, wall_time=1.5):
    event = Event(wall_time=wall_time, step=step)
    event.summary.value.add(tag=tag, simple_value=value)
    return event


def restart(step):
    return Event(wall_time=1.5, step=step, session_log=SessionLog(status=SessionLog.START))


def write_file(directory, events, name="events.out.tfevents.1000000000.host"):
    """`events` is the file's bytes, or a list of events and payloads."""
    path = Path(directory, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(events if isinstance(events, bytes) else b"".join(map(record, events)))
    return path


def parse(data):
    """The events in `data`, which must be nothing but whole and valid records."""
    data, offset, events = bytes(data), 0, []
    while offset < len(data):
        (length,) = struct.unpack_from("<Q", data, offset)
        payload = data[offset + 12 : offset + 12 + length]
        assert data[offset : offset + 16 + length] == record(payload)
        events.append(Event.FromString(payload))
        offset += 16 + length
    return events


def files_in(directory):
    return sorted(Path(directory).glob("*tfevents*"))


def events_in(directory):
    return [event for path in files_in(directory) for event in parse(path.read_bytes())]


def points_in(directory):
    """(tag, step, value) for each value, in the order of the files."""
    return [
        (value.tag, event.step, value.simple_value)
        for event in events_in(directory)
        for value in event.summary.value
    ]
