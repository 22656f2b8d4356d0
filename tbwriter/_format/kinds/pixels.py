"""From arrays in any layout and range to 8-bit pictures, and from many pictures to one."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from tbwriter._errors import BadValueError, warn
from tbwriter._format.arrays import Array
from tbwriter._format.kinds.common import wrong_shape
from tbwriter._limits import check_size, shape_of
from tbwriter._values import as_real_array

MAX_PIXEL_BYTES = 1 << 30  # of a picture or a video, before it is compressed
_MAX_PICTURES = 1 << 22  # in a batch, a sprite or a video


def check_pixels(what: str, pictures: int, pixels: int, channels: int) -> None:
    """`pixels` counts those of the whole result. Grey is stored as three channels."""
    check_size(what, pixels * max(channels, 3), MAX_PIXEL_BYTES, "bytes of pixels")
    check_size(what, pictures, _MAX_PICTURES, "pictures")


def as_pictures(
    tensor: Any, dataformats: str, what: str, area: Callable[[int], int | Fraction] = int
) -> Array:
    """Return uint8 of shape (N, H, W, C), where C is 2, 3 or 4.

    `area(N)` is how many times as large as one picture the caller's result will be.
    """
    axes = dataformats.upper() if isinstance(dataformats, str) else ""
    sizes = {"N": 1, "C": 1} | dict(zip(axes, shape := shape_of(tensor), strict=False))
    if len(shape) == len(axes) and len(sizes) == 4 and {"H", "W"} <= {*axes} and sizes["C"] <= 4:
        pixels = int(area(sizes["N"]) * sizes["H"] * sizes["W"]) if all(shape) else 0
        check_pixels(what, sizes["N"], pixels, sizes["C"])
    array = as_real_array(tensor, what, MAX_PIXEL_BYTES)
    if "".join(sorted(axes)) not in ("HW", "CHW", "HNW", "CHNW"):
        raise BadValueError(
            f"{what} has shape {array.shape} and dataformats={dataformats!r}; "
            "expected HW, CHW, NHW or NCHW, with the letters in any order"
        )
    if (
        array.ndim != len(axes)
        or not array.size
        or ("C" in axes and array.shape[axes.index("C")] > 4)
    ):
        raise wrong_shape(
            what,
            array,
            f"({', '.join(axes)}) for dataformats={dataformats!r}, not empty and with 1 to 4 "
            "channels; other dataformats are HW, CHW, HWC, NCHW and NHWC",
        )
    missing = "".join(axis for axis in "NC" if axis not in axes)
    array = array.reshape(array.shape + (1,) * len(missing))
    pictures = _as_bytes(array, what).transpose([(axes + missing).index(axis) for axis in "NHWC"])
    return pictures.repeat(3, axis=3) if pictures.shape[3] == 1 else pictures


def grid(pictures: Array, columns: int, rows: int = 0) -> Array:
    """Lay out (N, ..., H, W, C) row by row as (..., rows * H, columns * W, C), on black."""
    count, *outer, height, width, channels = pictures.shape
    rows = rows or -(-count // columns)
    sheet = np.zeros((*outer, rows * height, columns * width, channels), np.uint8)
    for index, picture in enumerate(pictures):
        top, left = index // columns * height, index % columns * width
        sheet[..., top : top + height, left : left + width, :] = picture
    return sheet


def _as_bytes(array: Array, what: str) -> Array:
    """Floats and masks range from 0 to 1, and other integers from 0 to 255."""
    if array.dtype == np.uint8:
        return array
    low, high = array.min(), array.max()
    top = 255 if array.dtype.kind != "f" and high > 1 else 1
    with np.errstate(over="ignore"):
        scaled = array.astype(np.float32)
        scaled *= np.float32(255 / top)
    if not (low >= -1e-3 and high <= top + 1e-3):  # rounding errors are not worth a warning
        warn(f"{what} has values that are NaN or outside 0 to {top}; they are clipped")
        scaled = np.nan_to_num(scaled, copy=False)
    return scaled.clip(0, 255, out=scaled).astype(np.uint8)
