"""Encode scalar points as records, many at a time.

The records of one tag differ only in a few fields of fixed width:

    header | 09 WALL_TIME | 10 STEP | the tag's body, ending in NUMBER | CHECKSUM

So a batch is its tags' *templates* (records with zeros in those fields) laid end to end, with
the fields filled in by NumPy. Every step of a batch is padded to the width of the widest, which
protobuf allows. A checksum is the template's, xor the fields' contributions (see `checksum`).
"""

import enum
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from crc32c import crc32c
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_FLOAT

from tbwriter._format.arrays import Array, at_every_byte
from tbwriter._format.checksum import contributions, mask, masked_crc, shift_tables
from tbwriter._format.records import FOOTER, HEADER_SIZE, frame, header
from tbwriter._format.tensors import FLOAT_VAL_KEY

# A row is what one call captures: wall time, step, n tag ids, n float32 values.
ROW = struct.Struct("<dqIf")
_ROW_FIELDS = np.dtype([("time", "<f8"), ("step", "<i8"), ("id", "<u4"), ("value", "<f4")])
_ROW_PARTS = struct.Struct("<8sqI4s")  # the time and the value are on the wire as they are here
_ROW_HEAD = 16  # bytes of wall time and step
_POINT = 8  # bytes of one id and one value

_TIME_AT = HEADER_SIZE + 1
_STEP_AT = _TIME_AT + 9
_STEP_KEY = 0x10
_DOUBLE_TO_END = len(FLOAT_VAL_KEY) + 4  # the float32 follows the double
_LONGEST_PADDED = 256  # bytes of a template; padding all to a longer one would waste memory
_VECTOR_POINTS = 128  # below this, a plain loop beats NumPy's fixed costs
_TAGS_PER_POINT = 4  # copying so many templates costs what the plain loop does for one point
_SIMPLE_ZERO = Summary.Value(simple_value=0.0).SerializeToString()


class Style(enum.Enum):
    SIMPLE = enum.auto()  # simple_value
    TENSOR = enum.auto()  # a float32 tensor
    DOUBLE = enum.auto()  # the same with a float64 beside it, which TensorBoard ignores


def row_format(count: int) -> struct.Struct:
    """Packs a wall time, a step, the result of `pack_ids`, and `count` values."""
    return struct.Struct(f"<dq{4 * count}s{count}f")


def pack_ids(ids: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(ids)}I", *ids)


def count_points(rows: Sequence[bytes]) -> int:
    return (sum(map(len, rows)) - _ROW_HEAD * len(rows)) // _POINT


class _Templates(NamedTuple):
    """The templates for one step width, and facts about them, each indexed by tag id."""

    records: list[bytes]
    padded: Array  # a row per record, or no columns if a record is too long for that
    sizes: Array
    crcs: Array
    shift_at: Array  # where in `shifts` the tables for this tag's body length start
    shifts: Array


class RowEncoder:
    """Gives tags their ids, and turns rows into records in the same order.

    A signal handler may re-enter any method, so state only grows, by single assignments.
    """

    def __init__(self) -> None:
        self._bodies: list[bytes] = []  # by tag id, without the number
        self._templates: dict[int, _Templates] = {}
        self._tags_with_templates = self._points_since_templates = 0

    def add_tag(self, tag: str, style: Style) -> int:
        """Return a new id for a tag in one of the float32 styles."""
        body, earlier = _body(tag, style)[:-4], len(self._bodies)
        self._bodies.append(body)
        return self._bodies.index(body, earlier)

    def encode(self, rows: Sequence[bytes]) -> bytes | memoryview:
        data = b"".join(rows)
        points = (len(data) - _ROW_HEAD * len(rows)) // _POINT
        few = points < _VECTOR_POINTS or self._should_put_off_templates(points)
        if len(data) > ROW.size * len(rows):
            if few:
                return b"".join(self.encode_one(point) for row in rows for point in _split(row))
            return self._encode_many(*_unpack_wide_rows(rows, data))
        if few:
            return b"".join(map(self.encode_one, rows))
        table = np.frombuffer(data, _ROW_FIELDS)
        return self._encode_many(table["time"], table["step"], None, table["id"], table["value"])

    def encode_one(self, row: bytes) -> bytes:
        """Encode a row of one point."""
        time, step, tag_id, number = _ROW_PARTS.unpack(row)
        payload = b"".join((b"\x09", time, _step_field(step), self._bodies[tag_id], number))
        return header(len(payload)) + payload + FOOTER.pack(masked_crc(payload))

    def _should_put_off_templates(self, points: int) -> bool:
        """New tags mean new tables for all tags, so enough points must have come to pay for it."""
        if len(self._bodies) == self._tags_with_templates:
            return False
        self._points_since_templates += points
        return _TAGS_PER_POINT * self._points_since_templates < len(self._bodies)

    def _encode_many(
        self, times: Array, steps: Array, counts: Array | None, ids: Array, values: Array
    ) -> memoryview:
        """`times` and `steps` are by row, and `counts` says how many points each row has."""
        width, varints = _varints(steps)
        # Time and step are at a different distance from the end for each length of tag. Take
        # their contribution as if the record ended after the step, then shift it past the body.
        head = contributions(times, 1 + width) ^ contributions(varints, 0)
        if counts is not None:
            times, varints, head = times.repeat(counts), varints.repeat(counts), head.repeat(counts)
        ids = ids.astype(np.intp)
        templates = self._templates_for(width)
        crcs = templates.crcs.take(ids) ^ contributions(values, 0)
        shift_at = templates.shift_at.take(ids)
        for index, octets in enumerate(head[:, None].view(np.uint8).T):
            crcs ^= templates.shifts[256 * index :].take(shift_at + octets)

        sizes = templates.sizes.take(ids)
        ends = sizes.cumsum()
        starts: Array | slice = ends - sizes
        if stride := templates.padded.shape[1]:
            out, starts = templates.padded.take(ids, axis=0).ravel(), slice(None, None, stride)
        else:
            out = np.frombuffer(bytearray().join([templates.records[i] for i in ids]), np.uint8)
        at_every_byte(out, varints.dtype)[_STEP_AT - width % 2 :][starts] = varints
        at_every_byte(out, "<f8")[_TIME_AT:][starts] = times
        if len(out) > ends[-1]:  # copied in order, each record overwrites the last one's padding
            padded, out = out, np.empty(ends[-1] + stride, np.uint8)
            at_every_byte(out, f"V{stride}")[ends - sizes] = padded.view(f"V{stride}")
        footers = np.empty((len(ids), 2), np.uint32)  # the number and the checksum
        footers[:, 0], footers[:, 1] = values.view(np.uint32), mask(crcs)
        at_every_byte(out, np.uint64)[ends - 8] = footers.view(np.uint64).ravel()
        return out[: ends[-1]].data

    def _templates_for(self, width: int) -> _Templates:
        known = self._templates.get(width)
        if known is not None and len(known.records) == len(self._bodies):
            return known
        records, crcs = ([], []) if known is None else (known.records[:], known.crcs.tolist())
        for body in self._bodies[len(records) :]:
            record, crc = _template(body + bytes(4), width)
            records.append(record)
            crcs.append(crc)
        sizes = np.fromiter(map(len, records), np.intp, len(records))
        padded = np.empty((0, 0), np.uint8)
        if sizes.max() <= _LONGEST_PADDED:
            padded = np.array(records, f"S{sizes.max()}")[:, None].view(np.uint8)
        distances, which = np.unique(sizes - _STEP_AT - width - FOOTER.size, return_inverse=True)
        shifts = np.stack([shift_tables(distance) for distance in distances.tolist()])
        self._templates[width] = templates = _Templates(
            records,
            padded,
            sizes,
            np.array(crcs, np.uint32),
            which * shifts[0].size,
            shifts.ravel(),
        )
        self._tags_with_templates, self._points_since_templates = len(records), 0
        return templates


def encode_series(
    tag: str, times: Array | float, steps: Array, values: Array, doubles: Array | None = None
) -> bytearray:
    """Encode the points of one tag. `values` are float32; `doubles` selects `Style.DOUBLE`."""
    body = _body(tag, Style.SIMPLE if doubles is None else Style.DOUBLE)
    width, varints = _varints(steps)
    record, crc = _template(body, width, times if isinstance(times, float) else 0.0)
    out, every = bytearray(record) * len(steps), slice(None, None, len(record))
    at_every_byte(out, varints.dtype)[_STEP_AT - width % 2 :][every] = varints
    crcs = contributions(varints, len(body)) ^ np.uint32(crc)

    end = len(record) - FOOTER.size
    fields = [(values, end - 4)]
    if not isinstance(times, float):
        fields.append((times, _TIME_AT))
    if doubles is not None:
        fields.append((doubles, end - _DOUBLE_TO_END - 8))
    for column, offset in fields:
        at_every_byte(out, column.dtype)[offset:][every] = column
        crcs ^= contributions(column, end - offset - column.itemsize)
    at_every_byte(out, np.uint32)[end:][every] = mask(crcs)
    return out


def encode_double(tag: str, time: float, step: int, value: float, double: float) -> bytes:
    """Encode one point in `Style.DOUBLE`. `value` is `double`, brought into float32's range."""
    body = _body(tag, Style.DOUBLE)[: -_DOUBLE_TO_END - 8]
    head = struct.pack("<Bd", 0x09, time) + _step_field(step)
    return frame(head + body + struct.pack("<d2sf", double, FLOAT_VAL_KEY, value))


@lru_cache(maxsize=256)
def _body(tag: str, style: Style) -> bytes:
    """An event's `summary` field for the number 0, with the float32 as its last four bytes."""
    if style is Style.SIMPLE:
        value = _field(1, tag.encode()) + _SIMPLE_ZERO
    else:
        # Serialised messages merge when joined, which lets us choose the order of the fields.
        named = Summary.Value(tag=tag)
        named.metadata.plugin_data.plugin_name = "scalars"
        tensor = TensorProto(dtype=DT_FLOAT, double_val=[0.0] if style is Style.DOUBLE else [])
        numbers = tensor.SerializeToString() + TensorProto(float_val=[0.0]).SerializeToString()
        value = named.SerializeToString() + _field(8, numbers)
    return _field(5, _field(1, value))


def _field(number: int, content: bytes) -> bytes:
    return b"%c%b%b" % (number << 3 | 2, _varint(len(content)), content)


def _template(body: bytes, width: int, time: float = 0.0) -> tuple[bytes, int]:
    """A record with zeros for its checksum and for what `_varints` gives, and its payload's CRC."""
    payload = struct.pack("<BdB", 0x09, time, 0 if width % 2 else _STEP_KEY) + bytes(width) + body
    return header(len(payload)) + payload + bytes(FOOTER.size), crc32c(payload)


@lru_cache(maxsize=64)  # consecutive points tend to share their step
def _step_field(step: int) -> bytes:
    return b"%c%b" % (_STEP_KEY, _varint(step))


def _varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return b"%c" % number
    number &= (1 << 64) - 1
    octets = bytearray()
    while number > 0x7F:
        octets.append(number & 0x7F | 0x80)
        number >>= 7
    octets.append(number)
    return bytes(octets)


def _varints(steps: Array) -> tuple[int, Array]:
    """The width of the widest step, and every step as a varint of that width.

    Checksums go two bytes at a time, so a varint of odd width brings the field's key with it.
    """
    unsigned = np.ascontiguousarray(steps).view(np.uint64)
    width = len(_varint(int(unsigned.max())))
    words: Array
    if width > 8:
        width, words = 10, np.empty((len(steps), 2), np.uint64)
        words[:, 0] = _spread(unsigned & np.uint64(2**56 - 1), 8) | np.uint64(1 << 63)
        words[:, 1] = _spread(unsigned >> np.uint64(56), 2)
    else:
        words = _spread(unsigned.astype(np.uint32 if width <= 4 else np.uint64), width)[:, None]
        if width % 2:
            words = words << 8 | _STEP_KEY
    size = width + width % 2
    return width, words.view(np.uint8)[:, :size].view(f"V{size}")[:, 0]


def _spread(numbers: Array, width: int) -> Array:
    """Turn numbers into varints, in place. Adding their upper bits to them shifts those by one."""
    constant = numbers.dtype.type
    for byte in range(1, width):
        numbers += numbers & ~constant((1 << 8 * byte - 1) - 1)
    numbers |= constant(int.from_bytes(b"\x80" * (width - 1), "little"))
    return numbers


def _split(row: bytes) -> Iterator[bytes]:
    """A row for each point of a row."""
    ids_size = (len(row) - _ROW_HEAD) // 2
    for at in range(_ROW_HEAD, _ROW_HEAD + ids_size, 4):
        yield row[:_ROW_HEAD] + row[at : at + 4] + row[at + ids_size : at + ids_size + 4]


def _unpack_wide_rows(rows: Sequence[bytes], data: bytes) -> tuple[Array, ...]:
    """Each row's time, step and number of points, and each point's id and value."""
    sizes = np.fromiter(map(len, rows), np.intp, len(rows))
    starts = sizes.cumsum() - sizes
    counts = (sizes - _ROW_HEAD) // _POINT
    earlier = counts.cumsum() - counts
    id_at = np.repeat((starts + _ROW_HEAD) // 4 - earlier, counts) + np.arange(counts.sum())
    return (
        np.frombuffer(data, "<f8").take(starts // 8),
        np.frombuffer(data, "<i8").take(starts // 8 + 1),
        counts,
        np.frombuffer(data, "<u4").take(id_at),
        np.frombuffer(data, "<f4").take(id_at + counts.repeat(counts)),
    )
