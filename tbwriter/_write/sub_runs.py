"""Names for sub-runs."""

import os
import re

from tbwriter._errors import BadValueError
from tbwriter._signals import reraise_interrupt
from tbwriter._values import as_utf8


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


def as_directory_name(name: str) -> str:
    """Where the locale lacks one of its characters, the name that a UTF-8 locale would store."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError as error:
        reraise_interrupt(error)
        return os.fsdecode(name.encode())
    return name
