"""Gather batches of points into one series per tag, and drop what a restart abandoned.

Points are kept in *blocks*, each sorted by tag, so that a point costs no memory beyond its three
numbers and NumPy's overhead is paid per block and tag, not per batch and tag.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tbwriter._format.arrays import Array
from tbwriter._format.scalar_decoder import Points
from tbwriter._series import Series

Purge = Literal["marked", "never", "rewind"]
_BLOCK_POINTS = 1 << 17


@dataclass
class _Block:
    spans: Array  # a row per tag: its number, and where its points start and stop
    columns: list[Array]  # steps, values, wall times
    restart: int | None  # the step of a restart that came right after these points


class Collector:
    """Takes points whose `tag_ids` number the tags from 0."""

    def __init__(self) -> None:
        self._batches: list[Points] = []
        self._waiting = 0
        self._blocks: list[_Block] = []

    def add(self, points: Points) -> None:
        self._batches.append(points)
        self._waiting += len(points.steps)
        if self._waiting >= _BLOCK_POINTS:
            self._seal()

    def restart(self, step: int) -> None:
        """Drop the points so far whose step is `step` or more."""
        self._seal()
        if self._blocks:
            last = self._blocks[-1]
            last.restart = step if last.restart is None else min(last.restart, step)

    def finish(self, wide: set[int]) -> dict[int, Series]:
        """The series by tag number. Those in `wide` get float64 values."""
        self._seal()
        self._drop_abandoned()
        spans: dict[int, list[tuple[_Block, int, int]]] = {}
        for block in self._blocks:
            for tag, start, stop in block.spans.tolist():
                if start < stop:
                    spans.setdefault(tag, []).append((block, start, stop))
        columns: dict[int, list[Array]] = {tag: [] for tag in spans}
        for dtype in (np.int64, np.float32, np.float64):  # a column at a time, to free it early
            for tag, parts in spans.items():
                pieces = [block.columns[0][start:stop] for block, start, stop in parts]
                as_type = np.float64 if dtype is np.float32 and tag in wide else dtype
                columns[tag].append(np.concatenate(pieces, dtype=as_type))
            for block in self._blocks:
                del block.columns[0]
        return {tag: Series(*arrays) for tag, arrays in columns.items()}

    def _seal(self) -> None:
        batches, self._batches = self._batches, []
        waiting, self._waiting = self._waiting, 0
        if not waiting:
            return
        tags, *columns = (np.concatenate(column) for column in zip(*batches, strict=True))
        # NumPy sorts integers of one or two bytes in linear time.
        tags = tags.astype(np.min_scalar_type(tags.max()))
        order = tags.argsort(kind="stable")
        tags = tags.take(order)
        edges = np.concatenate([[0], np.flatnonzero(tags[1:] != tags[:-1]) + 1, [waiting]])
        spans = np.stack([tags[edges[:-1]], edges[:-1], edges[1:]], axis=1)
        self._blocks.append(_Block(spans, [column.take(order) for column in columns], None))

    def _drop_abandoned(self) -> None:
        cutoff = None
        for block in reversed(self._blocks):
            if block.restart is not None:
                cutoff = block.restart if cutoff is None else min(cutoff, block.restart)
            if cutoff is not None:
                keep = block.columns[0] < cutoff
                block.spans[:, 1:] = np.append(0, keep.cumsum())[block.spans[:, 1:]]
                block.columns = [column[keep] for column in block.columns]


def rewound(series: Series) -> Series:
    """Apply the Rust loader's rule: a point removes earlier ones at the same or a higher step."""
    lowest_later = np.minimum.accumulate(series.step[:0:-1])[::-1]
    keep = np.append(series.step[:-1] < lowest_later, True)
    return Series(series.step[keep], series.value[keep], series.wall_time[keep])
