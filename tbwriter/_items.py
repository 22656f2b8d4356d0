"""What `read_summaries` yields. Every item has a `tag`, a `step`, a `wall_time` and a `value`."""

import io
import re
import wave
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbwriter._errors import BadValueError, require
from tbwriter._limits import check_size
from tbwriter._signals import reraise_interrupt

# Pillow joins equal frames of a GIF into a longer one. This comment lets us part them again.
GIF_FRAME_NOTE = b"tbwriter: %d ms a frame"
_MAX_REPEATED_BYTES = 1 << 32


@dataclass(eq=False)
class _Logged:
    tag: str
    step: int
    wall_time: float


@dataclass(eq=False)
class Histogram(_Logged):
    """One logged histogram.

    Args:
        tag, step, wall_time: under which name, and when, it was logged.
        value: a row for each bucket: left edge, right edge, count.
    """

    __module__ = "tbwriter"

    value: NDArray[np.float64] = field(repr=False)


@dataclass(eq=False)
class Image(_Logged):
    """One logged image, or a video as a GIF. `value` decodes it when first used.

    Args:
        tag, step, wall_time: under which name, and when, it was logged.
        encoded: the PNG, GIF or JPEG file.
        width, height: in pixels, as the log states them.
    """

    __module__ = "tbwriter"

    encoded: bytes = field(repr=False)
    width: int
    height: int

    @cached_property
    def value(self) -> NDArray[Any]:
        """The pixels as (H, W, C), or for a GIF as (T, H, W, C). Needs Pillow.

        They are uint8, except in a grey picture that has more bits.
        """
        images = require("PIL.Image", "images")
        try:
            with images.open(io.BytesIO(self.encoded)) as picture:
                if picture.format == "GIF":
                    return _frames(picture)
                plain = picture.mode in ("L", "LA", "RGB", "I", "I;16", "F")
                return np.atleast_3d(np.array(picture if plain else picture.convert("RGBA")))
        except (OSError, SyntaxError, images.DecompressionBombError) as error:
            reraise_interrupt(error)
            raise BadValueError(f"cannot decode {self}: {error}") from error


@dataclass(eq=False)
class Audio(_Logged):
    """One logged clip. `value` decodes it when first used.

    Args:
        tag, step, wall_time: under which name, and when, it was logged.
        encoded: the WAV file.
        sample_rate: frames a second; NaN if the log does not tell.
    """

    __module__ = "tbwriter"

    encoded: bytes = field(repr=False)
    sample_rate: float

    @cached_property
    def value(self) -> NDArray[np.float32]:
        """The samples, from -1 to 1, as (frames, channels)."""
        try:
            with wave.open(io.BytesIO(self.encoded)) as file:
                return _samples(file)
        except (wave.Error, EOFError, RuntimeError, ValueError) as error:
            reraise_interrupt(error)
            raise BadValueError(f"cannot decode {self}: {error}") from error


@dataclass(eq=False)
class Text(_Logged):
    """One logged text.

    Args:
        tag, step, wall_time: under which name, and when, it was logged.
        value: a string, or for a table an array of them.
    """

    __module__ = "tbwriter"

    value: str | NDArray[Any]


@dataclass(eq=False)
class Tensor(_Logged):
    """Any other logged tensor.

    Args:
        tag, step, wall_time: under which name, and when, it was logged.
        value: the array.
        plugin: its dashboard, such as "pr_curves" or "mesh"; empty if the log names none.
    """

    __module__ = "tbwriter"

    value: NDArray[Any] = field(repr=False)
    plugin: str


def _samples(file: wave.Wave_read) -> NDArray[np.float32]:
    channels, width, _, frames, *_ = file.getparams()
    data = file.readframes(frames)
    if len(data) != frames * channels * width:
        raise ValueError(f"it declares {frames} frames, but has only {len(data)} bytes of them")
    if width == 1:  # the one width that is unsigned
        samples = np.frombuffer(data, np.uint8) - np.float32(128)
    elif width == 3:
        padded = np.pad(np.frombuffer(data, np.uint8).reshape(-1, 3), ((0, 0), (1, 0)))
        samples = (padded.view("<i4") >> 8).astype(np.float32)
    elif width in (2, 4):
        samples = np.frombuffer(data, f"i{width}").astype(np.float32)
    else:
        raise ValueError(f"its samples have {width} bytes each; `encoded` has them")
    return samples.reshape(frames, channels) / np.float32(1 << 8 * width - 1)


def _frames(gif: Any) -> NDArray[np.uint8]:
    note = re.fullmatch(GIF_FRAME_NOTE.replace(b"%d", rb"([1-9]\d*)"), gif.info.get("comment", b""))
    frames, repeated = [], 0
    for frame in require("PIL.ImageSequence", "images").Iterator(gif):
        repeats = int(frame.info.get("duration", 0)) // int(note[1]) if note else 1
        repeated += max(repeats - 1, 0) * 3 * frame.width * frame.height
        check_size("what a GIF repeats", repeated, _MAX_REPEATED_BYTES)
        frames += [np.array(frame.convert("RGB"))] * max(repeats, 1)
    return np.stack(frames)


Item = Histogram | Image | Audio | Text | Tensor
