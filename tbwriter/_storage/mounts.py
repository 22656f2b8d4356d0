"""Tell whether a path lies in a bucket that is mounted as a directory.

Such a mount stores a file only when it is closed, and may refuse to rename or to overwrite one.
"""

import os
import re
from pathlib import Path

from tbwriter._signals import ignoring

VARIABLE = "TBWRITER_BUCKET_MOUNTS"
_TABLE = "/proc/self/mounts"
_DRIVERS = frozenset(
    ["gcsfuse", "mountpoint-s3", "rclone", "s3fs", "goofys", "geesefs", "blobfuse", "blobfuse2"]
)


def is_on_bucket_mount(path: str) -> bool:
    """The path need not exist yet."""
    mounts = _mounted()
    for named in filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)):
        mounts[os.path.realpath(os.path.expanduser(named))] = True
    if not any(mounts.values()):
        return False
    real = Path(os.path.realpath(path))
    return next((mounts[at] for at in map(str, (real, *real.parents)) if at in mounts), False)


def _mounted() -> dict[str, bool]:
    """Whether each mount point shows a bucket. A later mount hides an earlier one."""
    mounts = {}
    with ignoring(OSError):  # only Linux has the table
        for line in Path(_TABLE).read_bytes().splitlines():
            source, point, kind = os.fsdecode(line).split(" ")[:3]
            driver = source if kind == "fuse" else kind.removeprefix("fuse.")
            point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), point)
            mounts[point] = driver in _DRIVERS
    return mounts
