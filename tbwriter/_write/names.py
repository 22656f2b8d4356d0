"""Names for event files and sub-runs."""

import os
import platform
import re
import time
from collections.abc import Iterable

from tbwriter._errors import BadValueError
from tbwriter._values import as_utf8

_STAMP = re.compile(r"events\.out\.tfevents\.(\d{10})(?:\.(\d{6})\.tbwriter\.)?")


def host_name() -> str:
    return re.sub(r"[^\w.-]", "_", platform.node(), flags=re.ASCII)[:64] or "host"


def next_file_name(existing: Iterable[str], suffix: str) -> str:
    """A name that sorts last even if the clock went back: TensorBoard reads in string order."""
    stamp = time.time_ns() // 1000
    for name in existing:
        if match := _STAMP.match(name):
            # After another writer's name, only the next second is sure to sort later.
            seconds, microseconds = int(match[1]), int(match[2] or 999_999)
            stamp = max(stamp, seconds * 1_000_000 + microseconds + 1)
    seconds, microseconds = divmod(stamp, 1_000_000)
    return (
        f"events.out.tfevents.{seconds:010d}.{microseconds:06d}"
        f".tbwriter.{host_name()}.{os.getpid()}{suffix}"
    )


def check_sub_run_name(name: str) -> str:
    """Refuse a name that would leave the run's directory, or that TensorBoard cannot load."""
    as_utf8(name, "a sub-run's name")
    parts = re.split(r"[/\\]", name)
    if not parts[0] or ".." in parts or name == "." or os.path.splitdrive(name)[0]:
        raise BadValueError(f"the sub-run {name!r} would not lie below the run's directory")
    if "tfevents" in name or "\0" in name or any(len(part.encode()) > 255 for part in parts):
        raise BadValueError(
            f"the sub-run {name[:300]!r} cannot be a directory: a name has at most 255 bytes, "
            'no NUL, and no "tfevents", which TensorBoard takes for a file'
        )
    return name
