"""Decode the scalars in a batch of records.

The vector path takes the events that are laid out the way every known writer does it:

    09 WALL_TIME | 10 STEP (absent for 0) | 2a length | (0a length VALUE)+

and whose values are all recognised (`scalar_forms`). Every other record goes through protobuf,
and the two results are merged in the order of the file.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tbwriter._errors import BadValueError
from tbwriter._format.arrays import Array, at_every_byte
from tbwriter._format.events import kind_of, parse_event, tag_of
from tbwriter._format.hparams import HPARAMS_TAG, read_hparams
from tbwriter._format.records import Records
from tbwriter._format.restarts import Marker, marker_of
from tbwriter._format.scalar_forms import FormTable, Matches
from tbwriter._format.status import Report, report_of
from tbwriter._format.tensors import scalar_of
from tbwriter._signals import reraise_interrupt

# A value is compared at the smallest of these widths that holds it.
_WIDTHS = (24, 32, 48, 64, 96, 128, 256, 512)
_VECTOR_BYTES = 1 << 13  # below this, protobuf beats NumPy's fixed costs
_VECTOR_EVENTS = 8  # the same for one round of `_split_values`
_NARROW_ROW = np.dtype("i8, i4, i8, f4, f8")  # a record's index, and the columns of `Points`
_WIDE_ROW = np.dtype("i8, i4, i8, f8, f8")


class Points(NamedTuple):
    """Columns of equal length. `values` is float32, or float64 if any may need it."""

    tag_ids: Array
    steps: Array
    values: Array
    wall_times: Array

    def select(self, which: Array | slice) -> "Points":
        return Points(*(column[which] for column in self))


_NO_POINTS = Points(*(np.empty(0, dtype) for dtype in ("i4", "i8", "f4", "f8")))


class NonScalar(NamedTuple):
    """A value that is no scalar. `kind` is empty if only an earlier value can tell."""

    record: int
    tag: str
    kind: str
    step: int
    wall_time: float


@dataclass
class Findings:
    """What a batch holds besides points. Each entry starts with the index of its record."""

    others: list[NonScalar] = field(default_factory=list)
    restarts: list[tuple[int, Marker]] = field(default_factory=list)
    reports: list[tuple[int, Report]] = field(default_factory=list)
    graphs: list[int] = field(default_factory=list)
    invalid: list[tuple[int, str]] = field(default_factory=list)  # ..., reason
    hparams: dict[str, Any] = field(default_factory=dict)


class ScalarDecoder:
    """Decodes the batches of one run, and numbers the tags that it meets."""

    def __init__(self, vector_bytes: int = _VECTOR_BYTES) -> None:
        self.tags: list[tuple[str, bool]] = []  # by id: the name, and if it is wider than float32
        self._tag_id = partial(_tag_id, {}, self.tags)  # no method: that would be a cycle
        self._tables: dict[int, FormTable] = {}
        self._vector_bytes = vector_bytes

    def decode(self, records: Records) -> tuple[Points, Array, Findings]:
        """Return the points, the index of each point's record, and everything else."""
        findings = Findings()
        count = len(records.starts)
        if records.size < self._vector_bytes or count < _VECTOR_EVENTS:
            return *self._decode_plainly(records, np.arange(count), findings), findings
        points, owners, decoded = self._decode_regular(records)
        if not decoded.all():
            more, more_owners = self._decode_plainly(records, (~decoded).nonzero()[0], findings)
            if len(more_owners):
                places = owners.searchsorted(more_owners)
                dtype = np.result_type(points.values, more.values)
                with np.errstate(invalid="ignore"):  # widening a signalling NaN
                    points = points._replace(values=points.values.astype(dtype, copy=False))
                points = Points(*map(np.insert, points, [places] * len(more), more))
                owners = np.insert(owners, places, more_owners)
        return points, owners, findings

    def _decode_plainly(
        self, records: Records, which: Array, findings: Findings
    ) -> tuple[Points, Array]:
        rows, any_wide = [], False
        chosen = Records(records.data, records.starts[which], records.ends[which])
        for index, payload in zip(which.tolist(), chosen.payloads(), strict=True):
            try:
                event = parse_event(payload)
            except BadValueError as error:
                reraise_interrupt(error)
                findings.invalid.append((index, str(error)))
                continue
            for value in event.summary.value:
                try:
                    if (scalar := scalar_of(value)) is not None:
                        tag_id = self._tag_id(tag_of(value), scalar[1])
                        rows.append((index, tag_id, event.step, scalar[0], event.wall_time))
                        any_wide |= scalar[1]
                        continue
                    moment = event.step, event.wall_time
                    findings.others.append(NonScalar(index, tag_of(value), kind_of(value), *moment))
                    if value.tag == HPARAMS_TAG and not findings.hparams:
                        findings.hparams = read_hparams(value)
                except BadValueError as error:
                    reraise_interrupt(error)
                    findings.invalid.append((index, f"the value of {tag_of(value)!r}: {error}"))
            if not event.HasField("summary") and (marker := marker_of(event)):
                findings.restarts.append((index, marker))
            elif event.HasField("session_log") and (report := report_of(event)):
                findings.reports.append((index, report))
            elif event.WhichOneof("what") in ("graph_def", "meta_graph_def", "tagged_run_metadata"):
                findings.graphs.append(index)
        if not rows:
            return _NO_POINTS, which[:0]
        table = np.array(rows, _WIDE_ROW if any_wide else _NARROW_ROW)
        owners, *columns = (table[f"f{index}"] for index in range(5))
        return Points(*columns), owners

    def _decode_regular(self, records: Records) -> tuple[Points, Array, Array]:
        """Return points, their records' indices, and which records those account for in full."""
        # With padding, a misread length can send a cursor astray but never out of bounds.
        data = np.zeros(records.size + _WIDTHS[-1] + 64, np.uint8)
        data[: records.size] = np.frombuffer(records.data, np.uint8, records.size)
        starts, ends = records.starts, records.ends

        regular = data.take(starts) == 0x09
        wall_times = at_every_byte(data, "<f8")[1:][starts]
        has_step = data[9:].take(starts) == 0x10
        steps, cursor = _read_varints(data, starts + 10, 10, regular, has_step)
        if not has_step.all():
            steps *= has_step
            cursor = np.where(has_step, cursor, starts + 9)
        regular &= data.take(cursor) == 0x2A
        sizes, cursor = _read_varints(data, cursor + 1, 4, regular)
        regular &= cursor + sizes == ends

        owners, value_starts, value_sizes = _split_values(data, cursor, ends, regular)
        found, tag_ids, numbers = self._match(data, value_starts, value_sizes)
        if not found.all():
            regular[owners[~found]] = False
            keep = regular.take(owners)
            owners, tag_ids, numbers = owners[keep], tag_ids[keep], numbers[keep]
        return (
            Points(tag_ids, steps.take(owners), numbers, wall_times.take(owners)),
            owners,
            regular,
        )

    def _match(self, data: Array, starts: Array, sizes: Array) -> Matches:
        if not len(starts):
            return Matches(np.empty(0, bool), np.empty(0, np.int32), np.empty(0, np.float32))
        width = next(width for width in _WIDTHS if width >= sizes.max())
        if width not in self._tables:
            self._tables[width] = FormTable(width, self._tag_id)
        return self._tables[width].match(data, starts, sizes)


def _tag_id(
    ids: dict[tuple[str, bool], int], tags: list[tuple[str, bool]], tag: str, wide: bool
) -> int:
    tag_id = ids.setdefault((tag, wide), len(tags))
    if tag_id == len(tags):
        tags.append((tag, wide))
    return tag_id


def _read_varints(
    data: Array, starts: Array, most: int, valid: Array, present: Array | None = None
) -> tuple[Array, Array]:
    """Read an int64 at each start, and return it with the offset that follows it.

    Clears `valid` where one is longer than `most` bytes or overflows.
    """
    octets = data.take(starts)
    numbers = (octets & 0x7F).astype(np.int64)
    goes_on = (octets > 0x7F) & (valid if present is None else valid & present)
    widths = np.ones(len(starts), np.uint8)
    for index in range(1, most):
        if not goes_on.any():
            return numbers, starts + widths
        widths += goes_on
        octets = data[index:].take(starts) * goes_on
        numbers |= (octets & 0x7F).astype(np.int64) << 7 * index
        goes_on = octets > (1 if index == 9 else 0x7F)  # a tenth byte has room for one bit
    valid &= ~goes_on
    return numbers, starts + widths


def _split_values(
    data: Array, cursor: Array, ends: Array, regular: Array
) -> tuple[Array, Array, Array]:
    """The record index, start and size of every value in the regular records, in file order.

    Round n reads the nth value of all events that have one. Clears `regular` for an event that
    is not just a series of small values, or that has so many more than the others that rounds
    would cost more than protobuf does.
    """
    (active,) = regular.nonzero()
    if len(active) < len(regular):
        cursor, ends = cursor[active], ends[active]
    rounds = []
    while True:
        valid = data.take(cursor) == 0x0A
        sizes, starts = _read_varints(data, cursor + 1, 2, valid)
        cursor = starts + sizes
        valid &= (cursor <= ends) & (sizes <= _WIDTHS[-1])
        if not valid.all():
            regular[active[~valid]] = False
            active, starts, sizes = active[valid], starts[valid], sizes[valid]
            cursor, ends = cursor[valid], ends[valid]
        rounds.append((active, starts, sizes))
        more = cursor < ends
        if not more.all():
            active, cursor, ends = active[more], cursor[more], ends[more]
        if len(active) < _VECTOR_EVENTS:
            regular[active] = False
            break
    if len(rounds) == 1 and not len(active):
        return rounds[0]

    counts = np.zeros(len(regular), np.intp)
    for number, (owners, _, _) in enumerate(rounds, 1):
        counts[owners] = number
    firsts = counts.cumsum() - counts
    owners = np.arange(len(regular)).repeat(counts)
    starts, sizes = np.empty((2, len(owners)), np.int64)
    for number, (active, round_starts, round_sizes) in enumerate(rounds):
        places = firsts.take(active) + number
        starts[places], sizes[places] = round_starts, round_sizes
    keep = regular.take(owners)
    return (owners, starts, sizes) if keep.all() else (owners[keep], starts[keep], sizes[keep])
