"""Compare the vector decoder with protobuf. The property tests and the fuzzer share this."""

import numpy as np

from tbwriter._format.records import Records
from tbwriter._format.scalar_decoder import ScalarDecoder
from tbwriter._format.scanner import Scanner


def scan(data, window=1 << 20):
    """(offset, piece) for everything in `data`, and the offset at which the scan stopped."""
    scanner = Scanner(window)
    pieces = list(scanner.scan(lambda at, size: data[at : at + size], len(data)))
    return pieces, scanner.offset


def decode(data, *, vector, window=1 << 20):
    """Everything that a decoder finds, in a form that `==` compares, NaN included."""
    decoder = ScalarDecoder(vector_bytes=0 if vector else 1 << 62)
    found = []
    for offset, piece in scan(data, window)[0]:
        if not isinstance(piece, Records):
            found.append((offset, piece))
            continue
        with np.errstate(invalid="ignore"):
            points, owners, findings = decoder.decode(piece)
        for owner, tag, step, value, time in zip(
            *(c.tolist() for c in (owners, *points)), strict=True
        ):
            found.append((owner, decoder.tags[tag], step, repr(value), repr(time)))
        found.append(repr(findings))
    return found
