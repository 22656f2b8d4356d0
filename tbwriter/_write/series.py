"""Whole curves: the checks of their arrays, and their records."""

import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tbwriter._errors import BadValueError
from tbwriter._format.arrays import Array
from tbwriter._format.records import Encoded
from tbwriter._format.scalar_encoder import RowEncoder, encode_series
from tbwriter._limits import check_values, shape_of
from tbwriter._values import as_real_array, as_steps
from tbwriter._write.device_values import is_foreign_array
from tbwriter._write.row_packer import RowPacker

_BATCH_BYTES = 1 << 19  # encoded at a time, so as to stay in the processor's cache
_FEWEST_ROWS = 256  # of a batch, which costs some calls of NumPy for each tag


def name_of(tags: Sequence[str]) -> str:
    return repr(tags[0]) if len(tags) == 1 else reprlib.repr(tags)


def check_series(
    tags: Sequence[str], values: Sequence[Any], steps: Any, walltimes: Any
) -> tuple[list[Any], Any, Array | None]:
    """The arguments as arrays of one length. A framework's array is left where it is."""
    name, times = name_of(tags), None
    columns = []
    for tag, value in zip(tags, values, strict=True):
        check_values(value, what := f"the values of {tag!r}")
        columns.append(value if is_foreign_array(value) else as_real_array(value, what))
    size = int(np.prod(shape_of(columns[0])))
    if isinstance(steps, range) and steps[size:]:  # too long, perhaps for memory too
        raise BadValueError(f"{tags[0]!r} has {size} values, and more steps: {steps}")
    if not is_foreign_array(steps):
        steps = as_steps(steps, f"the steps of {name}")
    shapes = {"steps": shape_of(steps)}
    if walltimes is not None:
        times = as_real_array(walltimes, f"the walltimes of {name}").astype(np.float64)
        if not np.isfinite(times).all():
            raise BadValueError(f"the walltimes of {name} must be finite")
        shapes["walltimes"] = times.shape
    for tag, column in zip(tags, columns, strict=True):
        shape = shape_of(column)
        if len(shape) != 1 or {shape} != set(shapes.values()):
            raise BadValueError(
                f"the arrays of {tag!r} must be one-dimensional and of equal length, "
                f"but their shapes are { {'values': shape} | shapes }"
            )
    return columns, steps, times


def series_records(
    packer: RowPacker,
    encoder: RowEncoder,
    tags: tuple[str, ...],
    columns: Sequence[Array],
    steps: Array,
    times: Array | float,
) -> Iterator[Encoded]:
    """An event for each step, in batches. Any warning comes before the first of them."""
    narrow = [packer.narrowed(tag, column) for tag, column in zip(tags, columns, strict=True)]
    stride = max(_BATCH_BYTES // sum(len(tag) + 48 for tag in tags), 1)
    if len(tags) > 1:
        stride, columns = max(stride, _FEWEST_ROWS), columns if packer.double else narrow
    for start in range(0, len(steps), stride):
        part = slice(start, start + stride)
        when = times if isinstance(times, float) else times[part]
        if len(tags) > 1:
            yield encoder.encode(packer.rows(tags, [c[part] for c in columns], steps[part], when))
        else:
            doubles = columns[0][part].astype(np.float64) if packer.double else None
            yield encode_series(tags[0], when, steps[part], narrow[0][part], doubles)
