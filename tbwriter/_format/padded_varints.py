"""Protobuf's varints: one at a time, or many padded to one width, which every parser accepts."""

import numpy as np

from tbwriter._format.arrays import Array


def varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return b"%c" % number
    if 0 < number < 0x4000:
        return b"%c%c" % (number & 0x7F | 0x80, number >> 7)
    number &= (1 << 64) - 1
    octets = bytearray()
    while number > 0x7F:
        octets.append(number & 0x7F | 0x80)
        number >>= 7
    octets.append(number)
    return bytes(octets)


def padded_varints(numbers: Array, key: int) -> tuple[int, Array]:
    """The width of the widest int64, and each as a varint of that width.

    Checksums go two bytes at a time, so a varint of odd width brings the field's key with it.
    """
    unsigned = np.ascontiguousarray(numbers).view(np.uint64)
    width = len(varint(int(unsigned.max())))
    words: Array
    if width > 8:
        width, words = 10, np.empty((len(numbers), 2), np.uint64)
        words[:, 0] = _spread(unsigned & np.uint64(2**56 - 1), 8) | np.uint64(1 << 63)
        words[:, 1] = _spread(unsigned >> np.uint64(56), 2)
    else:
        words = _spread(unsigned.astype(np.uint32 if width <= 4 else np.uint64), width)[:, None]
        if width % 2:
            words = words << 8 | key
    size = width + width % 2
    return width, words.view(np.uint8)[:, :size].view(f"V{size}")[:, 0]


def _spread(numbers: Array, width: int) -> Array:
    """Turn numbers into varints, in place. Adding their upper bits to them shifts those by one."""
    constant = numbers.dtype.type
    for byte in range(1, width):
        numbers += numbers & ~constant((1 << 8 * byte - 1) - 1)
    numbers |= constant(int.from_bytes(b"\x80" * (width - 1), "little"))
    return numbers
