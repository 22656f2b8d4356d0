"""Sort a file's bytes into what TensorBoard can load and what it cannot."""

from collections.abc import Iterator

import numpy as np

from tbwriter._format.arrays import at_every_byte
from tbwriter._format.records import FOOTER, HEADER_SIZE, Records, frame
from tbwriter._format.scalar_decoder import ScalarDecoder
from tbwriter._read.event_file import EventFile
from tbwriter._series import Damage

_BAD_TIME = "the wall time is not finite, so TensorBoard would stop here; a repair sets it to 0"


def audit(file: EventFile) -> Iterator[bytes | Damage]:
    """Yield the damage, and bytes that together make a clean copy of the file."""
    decoder = ScalarDecoder()
    for piece in file.read_new():
        if isinstance(piece, Damage):
            yield piece
            continue
        with np.errstate(invalid="ignore"):
            invalid = dict(decoder.decode(piece)[2].invalid)
        faults = dict.fromkeys(_without_a_time(piece), _BAD_TIME) | invalid
        copied = 0
        for index, reason in sorted(faults.items()):
            start, end = int(piece.starts[index]), int(piece.ends[index])
            yield piece.data[copied : start - HEADER_SIZE]
            yield file.invalid(piece, index, reason)
            if index not in invalid:
                yield frame(piece.data[start + 9 : end])  # the event without its first field
            copied = end + FOOTER.size
        yield piece.data[copied : piece.size]


def _without_a_time(records: Records) -> list[int]:
    """The records that begin with a wall time, as all writers' do, and whose time is not finite."""
    octets = np.frombuffer(records.data, np.uint8)
    timed = np.flatnonzero((octets[records.starts] == 0x09) & (records.ends - records.starts >= 9))
    times = at_every_byte(records.data, "<f8")[records.starts[timed] + 1]
    return timed[~np.isfinite(times)].tolist()
