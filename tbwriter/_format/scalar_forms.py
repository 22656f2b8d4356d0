"""Recognise serialised scalar values in bulk, by comparing them with ones that protobuf parsed.

A *form* is a `Summary.Value` with a hole where its number is. protobuf parses one sample of each
form and proves where the hole is. Any value that equals the sample outside the hole is then the
same tag in the same encoding, and its number can be read straight from the bytes. Values are
looked up by a hash of their tag and length; the comparison, not the hash, decides.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.summary_pb2 import Summary

from tbwriter._format.arrays import Array, at_every_byte
from tbwriter._format.events import tag_of
from tbwriter._format.tensors import FLOAT_VAL_KEY, scalar_of
from tbwriter._signals import reraise_interrupt

_MAX_TABLE_BYTES = 1 << 26  # a full table learns no more, and protobuf takes the other values
_SLOT_BITS = 17
_HASH_FACTOR = 0x9E3779B97F4A7C15
# How a number may be stored. No byte is the same in the two probes.
_NUMBER_FORMATS = ("<f", "<d", "<i", "<q")
_PROBES = (bytes.fromhex("1122334455660100"), bytes.fromhex("a1b2c3b4e5f6edff"))


class Matches(NamedTuple):
    """For each value: whether it is a known scalar and, if so, its tag id and its number."""

    found: Array
    tag_ids: Array
    numbers: Array


class _Form(NamedTuple):
    tag_id: int  # -1 for a sample that is no scalar, or whose number has no fixed place
    hole: int
    number_format: int
    size: int
    compared: int  # how many leading bytes, the hole aside, must equal the sample's


_NO_FORM = _Form(-1, 0, 0, 0, 0)


class FormTable:
    """The forms of values up to `width` bytes long. `width` is a multiple of 8."""

    def __init__(self, width: int, tag_id: Callable[[str, bool], int]) -> None:
        self._width, self._tag_id = width, tag_id
        # Row n keeps the first n bytes of a value.
        self._prefixes = (np.tri(width + 1, width, -1, np.uint8) * np.uint8(0xFF)).view(np.uint64)
        self._factors = np.full(width // 8, _HASH_FACTOR, np.uint64).cumprod()
        # Index 0 is a form that no value has, so that an empty slot needs no special case.
        self._hashes = np.zeros(1, np.uint64)
        self._sorted = np.zeros(1, np.intp)
        self._slots = np.zeros(1 << _SLOT_BITS, np.int32)
        self._forms = np.array([_NO_FORM], np.int32).T
        self._masks = np.zeros((1, self._width // 8), np.uint64)
        self._patterns = self._masks.copy()

    def match(self, data: Array, starts: Array, sizes: Array) -> Matches:
        """Recognise the values at `starts`. `data` extends `width` bytes past each of them."""
        words = at_every_byte(data, f"V{self._width}")[starts].view(np.uint64)
        words = words.reshape(len(starts), -1)
        hashes = self._hash(words, sizes)
        index, unknown = self._look_up(hashes)
        if len(unknown) and self._masks.nbytes + self._patterns.nbytes < _MAX_TABLE_BYTES:
            samples = unknown[np.unique(hashes[unknown], return_index=True)[1]]
            self._learn(words[samples], sizes[samples], hashes[samples])
            index[unknown] = self._look_up(hashes[unknown])[0]

        tag_ids, holes, formats, form_sizes = (row.take(index) for row in self._forms[:4])
        found = (tag_ids >= 0) & (form_sizes == sizes)
        words &= self._masks.take(index, axis=0)
        differs = words != self._patterns.take(index, axis=0)
        if differs.any():
            found[np.flatnonzero(differs) // words.shape[1]] = False

        number_at = starts + holes
        numbers = at_every_byte(data, "<f4")[number_at]
        if formats.any():
            with np.errstate(invalid="ignore"):  # widening a signalling NaN
                numbers = numbers.astype(np.float64)
            for code in range(1, len(_NUMBER_FORMATS)):
                these = np.flatnonzero(formats == code)
                numbers[these] = at_every_byte(data, _NUMBER_FORMATS[code])[number_at[these]]
        return Matches(found, tag_ids, numbers)

    def _hash(self, words: Array, sizes: Array) -> Array:
        """Hash each value's length and its first field, which is the tag: `0a length text`."""
        octets = words.view(np.uint8)
        tag_ends = octets[:, 1] + np.intp(2)
        if self._width > 0x80:  # the length may take two bytes
            tag_ends = np.where(
                tag_ends < 0x82, tag_ends, tag_ends - 127 + octets[:, 2] * np.intp(128)
            )
        tags = words & self._prefixes.take(tag_ends, axis=0, mode="clip")
        tags ^= tags >> np.uint64(29)  # or differences in a word's top byte would reach 8 bits only
        return (tags @ self._factors + sizes.view(np.uint64)) * np.uint64(_HASH_FACTOR)

    def _look_up(self, hashes: Array) -> tuple[Array, Array]:
        """The form index for each hash, and the positions of the hashes that have none."""
        index = self._slots.take(_slot(hashes)).astype(np.intp)
        (missed,) = (self._hashes.take(index) != hashes).nonzero()
        if len(missed):  # new, or sharing a slot with another form
            places = self._hashes.searchsorted(hashes[missed], sorter=self._sorted)
            index[missed] = self._sorted.take(places, mode="clip")
            missed = missed[self._hashes.take(index[missed]) != hashes[missed]]
        return index, missed

    def _learn(self, words: Array, sizes: Array, hashes: Array) -> None:
        """Add a form for each sample. `hashes` are new, and in ascending order."""
        samples = zip(words, sizes.tolist(), strict=True)
        forms = np.array([self._form_of(row.tobytes()[:size]) for row, size in samples], np.int32).T
        tag_ids, holes, formats, _, compared = forms
        hole_ends = holes + np.array([struct.calcsize(f) for f in _NUMBER_FORMATS])[formats]
        masks = self._prefixes[compared] ^ self._prefixes[hole_ends] ^ self._prefixes[holes]
        masks[tag_ids < 0] = 0

        self._slots[_slot(hashes)] = indices = np.arange(len(hashes)) + len(self._hashes)
        places = self._hashes.searchsorted(hashes, sorter=self._sorted)
        self._sorted = np.insert(self._sorted, places, indices)
        self._hashes = np.concatenate([self._hashes, hashes])
        self._forms = np.concatenate([self._forms, forms], axis=1)
        self._masks = np.concatenate([self._masks, masks])
        self._patterns = np.concatenate([self._patterns, words & masks])

    def _form_of(self, sample: bytes) -> _Form:
        """Find the hole: the place where any bytes put in come out of protobuf as the number."""
        if (parsed := _parse(sample)) is None:
            return _NO_FORM
        tag, number, wide = parsed
        for code, number_format in enumerate(_NUMBER_FORMATS):
            try:
                stored = struct.pack(number_format, int(number) if code > 1 else number)
            except (struct.error, OverflowError, ValueError) as error:
                reraise_interrupt(error)
                continue
            end = len(sample)
            while (hole := sample.rfind(stored, 0, end)) >= 0:
                end = hole + len(stored) - 1
                if all(
                    _parse(sample[:hole] + probe[: len(stored)] + sample[end + 1 :])
                    == (tag, struct.unpack_from(number_format, probe)[0], wide)
                    for probe in _PROBES
                ):
                    # `double_precision=True` puts a float32 copy last, which is never read.
                    spare = 4 if code == 1 and sample[end + 1 : -4] == FLOAT_VAL_KEY else 0
                    tag_id = self._tag_id(tag, wide)
                    return _Form(tag_id, hole, code, len(sample), len(sample) - spare)
        return _NO_FORM


def _slot(hashes: Array) -> Array:
    return (hashes >> np.uint64(64 - _SLOT_BITS)).view(np.int64)


def _parse(sample: bytes) -> tuple[str, float, bool] | None:
    try:
        value = Summary.Value.FromString(sample)
        scalar = scalar_of(value)
    except (DecodeError, ValueError, RecursionError) as error:
        reraise_interrupt(error)
        return None
    return None if scalar is None else (tag_of(value), *scalar)
