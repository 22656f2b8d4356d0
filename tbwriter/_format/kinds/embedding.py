"""Embeddings for the Projector. They are files beside the events, listed in one more file."""

import io
import math
import zlib
from itertools import islice
from typing import Any
from urllib.parse import quote

import numpy as np
from google.protobuf import text_format
from tensorboard.plugins.projector.projector_config_pb2 import EmbeddingInfo, ProjectorConfig

from tbwriter._errors import BadValueError
from tbwriter._format.kinds.common import wrong_shape
from tbwriter._format.kinds.image import png
from tbwriter._format.kinds.pixels import as_pictures, grid
from tbwriter._limits import MAX_IMPLIED_VALUES, check_size, check_values, shape_of, utf8_size
from tbwriter._signals import reraise_interrupt
from tbwriter._values import as_real_array, as_utf8

CONFIG_FILE = "projector_config.pbtxt"
_MAX_COORDINATES = 1 << 28  # 1 GiB as float32, which is how the Projector holds them
_MAX_LABEL_BYTES = 1 << 30
_ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})


def embedding(
    tag: str, step: int, mat: Any, labels: Any, header: Any, images: Any
) -> tuple[EmbeddingInfo, dict[str, bytes]]:
    """The entry for the config, and the content of each file by its path within the run."""
    what = f"the embedding {tag!r}"
    points = as_real_array(mat, what, _MAX_COORDINATES)
    if points.ndim != 2 or not points.size:
        raise wrong_shape(what, points, "(N, D), not empty")
    folder = f"{step:05d}/{_folder_name(tag)}"
    info = EmbeddingInfo(tensor_name=f"{tag}:{step:05d}", tensor_path=f"{folder}/tensors.tsv")
    files = {}
    if labels is not None:
        info.metadata_path = f"{folder}/metadata.tsv"
        files[info.metadata_path] = _label_table(labels, header, len(points), what)
    if images is not None:
        pictures = as_pictures(
            images, "NCHW", f"label_img of {what}", lambda count: _side(count) ** 2
        )
        if len(pictures) != len(points):
            raise BadValueError(f"{what} has {len(points)} points and {len(pictures)} images")
        side = _side(len(points))
        info.sprite.image_path = f"{folder}/sprite.png"
        info.sprite.single_image_dim.extend([pictures.shape[2], pictures.shape[1]])
        files[info.sprite.image_path] = png(grid(pictures, side, side))
    if not np.isfinite(points).all():
        raise BadValueError(f"{what} has NaN or infinite values, which the Projector cannot show")
    table = io.BytesIO()
    np.savetxt(table, points, "%.9g", "\t")
    return info, {info.tensor_path: table.getvalue(), **files}


def config_with(existing: bytes, info: EmbeddingInfo) -> tuple[bytes, bool]:
    """The config file with `info` added, and whether that replaced an entry of the same name."""
    try:
        config = text_format.Parse(existing.decode(), ProjectorConfig())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        reraise_interrupt(error)
        raise BadValueError(f"the run's {CONFIG_FILE} cannot be parsed: {error}") from error
    same = [entry for entry in config.embeddings if entry.tensor_name == info.tensor_name]
    (same[0] if same else config.embeddings.add()).CopyFrom(info)
    return text_format.MessageToString(config).encode(), bool(same)


def _side(count: int) -> int:
    """The side of the smallest square with so many cells."""
    return math.isqrt(count - 1) + 1


def _folder_name(tag: str) -> str:
    name = quote(tag, safe=" ").replace(".", "%2E").replace("tfevents", "%74fevents")
    return name if len(name) <= 255 else f"{name[:240]}~{zlib.crc32(tag.encode()):08x}"


def _label_table(labels: Any, header: Any, count: int, what: str) -> bytes:
    where = f"the metadata of {what}"
    check_values(labels, where, MAX_IMPLIED_VALUES)
    check_values(header, f"the header of {where}", MAX_IMPLIED_VALUES)
    found = next(iter(shape_of(labels)), count)
    if found == count:  # as far as its shape tells: it may be an endless iterator
        rows = labels.tolist() if hasattr(labels, "tolist") else list(islice(labels, count + 1))
        found = len(rows)
    if found != count:
        raise BadValueError(f"{what} has {count} points and {found} rows of metadata")
    columns = [] if header is None else list(header)
    rows = [row if columns and _is_row(row) else [row] for row in rows]
    if columns and any(len(row) != len(columns) for row in rows):
        raise BadValueError(f"each row of metadata of {what} must have {len(columns)} columns")
    if len(columns) > 1:  # with one column, the Projector would take the header for a label
        rows.insert(0, columns)
    texts = (cell for row in rows for cell in row if isinstance(cell, str))
    check_size(where, sum(map(utf8_size, texts)), _MAX_LABEL_BYTES)
    lines = ("\t".join(str(cell).translate(_ESCAPES) for cell in row) for row in rows)
    # The Projector skips blank lines, which would move every later label to the wrong point.
    lines = (line if line.strip() else f'""{line}' for line in lines)
    return as_utf8("".join(f"{line}\n" for line in lines), where, _MAX_LABEL_BYTES)


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple) or bool(getattr(item, "ndim", 0))
