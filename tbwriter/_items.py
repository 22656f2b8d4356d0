"""What `read_summaries` yields. Every item has a `tag`, a `step`, a `wall_time` and a `value`."""

import io
import wave
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbwriter._errors import BadValueError, require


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
        images, frames = require("PIL.Image", "images"), require("PIL.ImageSequence", "images")
        try:
            with images.open(io.BytesIO(self.encoded)) as picture:
                if picture.format == "GIF":
                    return np.stack([frame.convert("RGB") for frame in frames.Iterator(picture)])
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


Item = Histogram | Image | Audio | Text | Tensor
