"""Gather batches of points into one series per tag, and drop what a restart abandoned.

Batches wait until there are enough of them to be worth sorting by tag. Each tag's share is then
appended to its own bytearrays, which grow in place and become the result's arrays uncopied.
"""

import itertools
from collections import defaultdict
from typing import Literal

import numpy as np

from tbwriter._format.arrays import Array
from tbwriter._format.scalar_decoder import Points
from tbwriter._series import Series

Purge = Literal["marked", "never", "rewind"]
_BLOCK_POINTS = 1 << 17


class _Columns:
    """The points of one tag."""

    def __init__(self) -> None:
        self._steps, self._values, self._times = bytearray(), bytearray(), bytearray()
        self._dtype: type = np.float32
        self._ends: dict[int, int] = {}  # by number of earlier restarts: where those points end

    def extend(self, steps: Array, values: Array, times: Array, wide: bool, restarts: int) -> None:
        if wide and self._dtype is np.float32:
            self._values = bytearray(np.frombuffer(self._values, np.float32).astype(np.float64))
            self._dtype = np.float64
        self._steps += steps.data
        self._values += values.astype(self._dtype, copy=False).data
        self._times += times.data
        self._ends[restarts] = len(self._steps) // steps.itemsize

    def series(self, cutoffs: list[int]) -> Series:
        """`cutoffs[n]` is the lowest step among restart `n` and those after it."""
        steps = np.frombuffer(self._steps, np.int64)
        whole = Series(steps, np.frombuffer(self._values, self._dtype), np.frombuffer(self._times))
        if not cutoffs:
            return whole
        keep, start = np.ones(len(steps), bool), 0
        for restarts, end in self._ends.items():
            if restarts < len(cutoffs):
                keep[start:end] = steps[start:end] < cutoffs[restarts]
            start = end
        return _only(whole, keep)


class Collector:
    """Takes points whose `tag_ids` number the tags from 0.

    `wide` holds the tags that need float64; the caller adds to it before it adds their points.
    """

    def __init__(self, wide: set[int]) -> None:
        self._wide = wide
        self._batches: list[Points] = []
        self._waiting = 0
        self._columns: dict[int, _Columns] = defaultdict(_Columns)
        self._restarts: list[int] = []

    def add(self, points: Points) -> None:
        self._batches.append(points)
        self._waiting += len(points.steps)
        if self._waiting >= _BLOCK_POINTS:
            self._distribute()

    def restart(self, step: int) -> None:
        """Drop the points so far whose step is `step` or more."""
        self._distribute()
        self._restarts.append(step)

    def finish(self) -> dict[int, Series]:
        """The series that have points, by tag number."""
        self._distribute()
        cutoffs = list(itertools.accumulate(reversed(self._restarts), min))[::-1]
        found = {tag: self._columns.pop(tag).series(cutoffs) for tag in list(self._columns)}
        return {tag: series for tag, series in found.items() if len(series)}

    def _distribute(self) -> None:
        batches, self._batches = self._batches, []
        waiting, self._waiting = self._waiting, 0
        if not waiting:
            return
        tags, *columns = map(np.concatenate, zip(*batches, strict=True))
        counts = np.bincount(tags)
        # NumPy sorts integers of one or two bytes in linear time.
        order = tags.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")
        steps, values, times = (column.take(order) for column in columns)
        (present,), start = counts.nonzero(), 0
        for tag, count in zip(present.tolist(), counts[present].tolist(), strict=True):
            own, start = slice(start, start + count), start + count
            self._columns[tag].extend(
                steps[own], values[own], times[own], tag in self._wide, len(self._restarts)
            )


def rewound(series: Series) -> Series:
    """Apply the Rust loader's rule: a point removes earlier ones at the same or a higher step."""
    lowest_later = np.minimum.accumulate(series.step[:0:-1])[::-1]
    return _only(series, np.append(series.step[:-1] < lowest_later, True))


def _only(series: Series, keep: Array) -> Series:
    if keep.all():
        return series
    return Series(series.step[keep], series.value[keep], series.wall_time[keep])
