"""Gather batches of points into one series for each tag that a query selects.

Batches wait until there are enough of them to be worth sorting by tag. Each tag's share is then
appended to its own bytearrays, which grow in place and become the result's arrays uncopied.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tbwriter._format.arrays import Array
from tbwriter._format.scalar_decoder import Points
from tbwriter._read.query import Query
from tbwriter._series import Series

_BLOCK_POINTS = 1 << 17
_BLOCK_POINTS_PER_TAG = 32  # or with very many tags, each would be appended to point by point
_UNSEEN, _UNWANTED = -2, -1


class _Columns:
    """The points of one tag."""

    def __init__(self) -> None:
        self._steps, self._values, self._times = bytearray(), bytearray(), bytearray()
        self._dtype: type = np.float32

    def extend(self, steps: Array, values: Array, times: Array, dtype: type) -> None:
        if dtype is not self._dtype:
            self._values = bytearray(np.frombuffer(self._values, self._dtype).astype(dtype))
            self._dtype = dtype
        self._steps += steps.data
        self._values += values.astype(dtype, copy=False).data
        self._times += times.data

    def series(self) -> Series:
        steps, times = np.frombuffer(self._steps, np.int64), np.frombuffer(self._times)
        return Series(steps, np.frombuffer(self._values, self._dtype), times)


class Collector:
    """Takes the points of one pass over one run.

    Attributes:
        tags: every tag met so far, selected or not, and whether it needs float64.
    """

    def __init__(
        self, query: Query, ids: Sequence[tuple[str, bool]], earlier: Mapping[str, bool]
    ) -> None:
        """`ids` is the decoder's growing list of tags, and `earlier` the last pass's `tags`."""
        self.tags = dict(earlier)
        self._query, self._ids = query, ids
        # The decoder has two ids for a tag that was stored both narrow and wide.
        self._numbers: dict[str, int] = {}
        self._number_of_id = np.empty(0, np.int32)
        self._batches: list[Points] = []
        self._waiting = 0
        self._columns: dict[str, _Columns] = defaultdict(_Columns)

    def add(self, points: Points, kept: Array | None) -> None:
        """`kept` says which of the points no restart abandoned; None for all."""
        points = Points(self._numbered(points.tag_ids), *points[1:])
        if self._query.tags.names is not None:
            wanted = points.tag_ids != _UNWANTED
            kept = wanted if kept is None else kept & wanted
        if kept is not None and not kept.all():
            points = points.select(kept)
        self._batches.append(points)
        self._waiting += len(points.steps)
        if self._waiting >= max(_BLOCK_POINTS, _BLOCK_POINTS_PER_TAG * len(self._numbers)):
            for tag, *share in self._shares():
                self._columns[tag].extend(share[0], share[1], share[2], self._dtype(tag))

    def finish(self) -> dict[str, Series]:
        """The series that have points."""
        found = {}
        for tag, steps, values, times in self._shares():
            if tag in self._columns:
                self._columns[tag].extend(steps, values, times, self._dtype(tag))
            else:
                found[tag] = Series(steps.copy(), values.astype(self._dtype(tag)), times.copy())
        found |= {tag: columns.series() for tag, columns in self._columns.items()}
        if self._query.tags.globs:  # one of them may have turned out to be a tag
            chosen = self._query.tags.among(self.tags)
            found = {tag: series for tag, series in found.items() if chosen.selects(tag)}
        if self._query.purge == "rewind":
            return {tag: _rewound(series) for tag, series in found.items()}
        return found

    def _dtype(self, tag: str) -> type:
        return np.float64 if self.tags[tag] else np.float32

    def _numbered(self, tag_ids: Array) -> Array:
        """The number of each point's tag in this pass, or `_UNWANTED`."""
        if new := len(self._ids) - len(self._number_of_id):
            self._number_of_id = np.concatenate(
                [self._number_of_id, np.full(new, _UNSEEN, np.int32)]
            )
        numbers = self._number_of_id.take(tag_ids)
        if numbers.min(initial=0) != _UNSEEN:
            return numbers
        unseen = np.bincount(tag_ids[numbers == _UNSEEN]).nonzero()[0].tolist()
        for tag, wide in map(self._ids.__getitem__, unseen):
            self.tags[tag] = wide or self.tags.get(tag, False)
        chosen, known = self._query.tags.among(self.tags), self._numbers
        self._number_of_id[unseen] = [
            known.setdefault(tag, len(known)) if chosen.selects(tag) else _UNWANTED
            for tag, _ in map(self._ids.__getitem__, unseen)
        ]
        return self._number_of_id.take(tag_ids)

    def _shares(self) -> Iterator[tuple[str, Array, Array, Array]]:
        """Sort the waiting points, and yield each tag with its steps, values and times."""
        batches, self._batches = self._batches, []
        waiting, self._waiting = self._waiting, 0
        if not waiting:
            return
        joined = map(np.concatenate, zip(*batches, strict=True))
        numbers, *columns = joined if len(batches) > 1 else batches[0]
        counts = np.bincount(numbers)
        # NumPy sorts integers of one or two bytes in linear time.
        order = numbers.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")
        steps, values, times = (column.take(order) for column in columns)
        start = 0
        for tag, count in zip(self._numbers, counts.tolist(), strict=False):
            if count:
                own, start = slice(start, start + count), start + count
                yield tag, steps[own], values[own], times[own]


def _rewound(series: Series) -> Series:
    """Apply the Rust loader's rule: a point removes earlier ones at the same or a higher step."""
    lowest_later = np.minimum.accumulate(series.step[:0:-1])[::-1]
    keep = np.append(series.step[:-1] < lowest_later, True)
    if keep.all():
        return series
    return Series(series.step[keep], series.value[keep], series.wall_time[keep])
