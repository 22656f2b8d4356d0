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

# Pillow joins equal frames of a GIF into a longer one. This comment lets us part them again.
GIF_FRAME_NOTE = b"tbwriter: %d ms a frame"


@dataclass(eq=False)
class _Logged:
    tag: str
    step: int
    wall_time: float


@dataclass(eq=False)
class Histogram(_Logged):
    """`value` has a row for each bucket: left edge, right edge, count."""

    value: NDArray[np.float64] = field(repr=False)


@dataclass(eq=False)
class Image(_Logged):
    """`encoded` is the PNG, GIF or JPEG file."""

    encoded: bytes = field(repr=False)
    width: int
    height: int

    @cached_property
    def value(self) -> NDArray[np.uint8]:
        """The pixels as (H, W, C), or for a GIF as (T, H, W, C). Needs Pillow."""
        images = require("PIL.Image", "images")
        try:
            with images.open(io.BytesIO(self.encoded)) as picture:
                if picture.format == "GIF":
                    return _frames(picture)
                plain = picture.mode in ("L", "LA", "RGB")
                return np.atleast_3d(np.array(picture if plain else picture.convert("RGBA")))
        except (OSError, SyntaxError) as error:
            raise BadValueError(f"cannot decode {self}: {error}") from error


@dataclass(eq=False)
class Audio(_Logged):
    """`encoded` is the WAV file."""

    encoded: bytes = field(repr=False)
    sample_rate: float

    @cached_property
    def value(self) -> NDArray[np.float32]:
        """The samples, from -1 to 1, as (frames, channels)."""
        try:
            with wave.open(io.BytesIO(self.encoded)) as file:
                if file.getsampwidth() != 2:
                    raise ValueError("it is not 16-bit WAV; `encoded` has its bytes")
                samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
                return (samples.reshape(-1, file.getnchannels()) / 32768).astype(np.float32)
        except (wave.Error, EOFError, RuntimeError, ValueError) as error:
            raise BadValueError(f"cannot decode {self}: {error}") from error


@dataclass(eq=False)
class Text(_Logged):
    """`value` is a string, or for a table an array of them."""

    value: str | NDArray[Any]


@dataclass(eq=False)
class Tensor(_Logged):
    """Any other tensor. `plugin` tells PR curves and meshes from the rest."""

    value: NDArray[Any] = field(repr=False)
    plugin: str


def _frames(gif: Any) -> NDArray[np.uint8]:
    note = re.fullmatch(GIF_FRAME_NOTE.replace(b"%d", rb"([1-9]\d*)"), gif.info.get("comment", b""))
    frames = []
    for frame in require("PIL.ImageSequence", "images").Iterator(gif):
        repeats = int(frame.info.get("duration", 0)) // int(note[1]) if note else 1
        frames += [np.array(frame.convert("RGB"))] * max(repeats, 1)
    return np.stack(frames)


Item = Histogram | Image | Audio | Text | Tensor
