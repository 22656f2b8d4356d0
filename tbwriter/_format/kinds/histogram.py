"""Histograms, in the `histo` field, which every reader knows."""

import math
from functools import cache
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary

from tbwriter._errors import BadValueError, warn
from tbwriter._format.arrays import Array
from tbwriter._format.kinds.common import wrong_shape
from tbwriter._limits import MAX_POINTS, check_size, count_of, shape_of
from tbwriter._signals import reraise_interrupt
from tbwriter._values import as_count, as_float, as_real_array

# Before 2.3, NumPy puts no bound on the number of bins that "auto" gives.
_UNBOUNDED_RULES = ("fd", "auto") if np.lib.NumpyVersion(np.__version__) < "2.3.0" else ("fd",)


def histogram(tag: str, values: Any, bins: Any, max_bins: int | None) -> Summary.Value:
    what = f"the histogram {tag!r}"
    if shape_of(bins):
        check_size(what, count_of(bins) - 1, MAX_POINTS, "bins")
    elif hasattr(bins, "__index__"):
        check_size(what, bins := as_count(bins, f"the bins of {what}"), MAX_POINTS, "bins")
    everything = np.sort(as_real_array(values, what), axis=None).astype(np.float64, copy=False)
    # Sorting leaves -inf in front, and +inf and NaN at the end.
    data = everything[everything.searchsorted(-np.inf, "right") : everything.searchsorted(np.inf)]
    if not len(data):
        raise BadValueError(f"{what} {'has no finite value' if len(everything) else 'is empty'}")
    edges = _edges(data, bins, what)
    if max_bins is not None:
        merge = max((len(edges) - 1) // as_count(max_bins, f"max_bins of {what}"), 1)
        edges = np.append(edges[:-1:merge], edges[-1])
    below = data.searchsorted(edges)
    below[-1] = data.searchsorted(edges[-1], "right")  # the last bin includes its right edge
    counts = np.diff(below, prepend=below[0])  # by right edge, so the first is an empty bucket
    filled = np.flatnonzero(counts)
    if not len(filled):
        raise BadValueError(f"{what} has no value between its bins' edges")
    if len(data) < len(everything):
        warn(f"{what} has NaN or infinite values; only the finite ones are logged")
    if counts.sum() < len(data):
        warn(f"{what} has values outside its bins; they are in no bucket")
    shown = slice(filled[0] - 1, filled[-1] + 1)
    with np.errstate(over="ignore", invalid="ignore"):
        totals = (data[0], data[-1], len(data), data.sum(), np.einsum("i,i", data, data))
    return raw_histogram(tag, totals, edges[shown], counts[shown])


def raw_histogram(tag: str, totals: tuple[Any, ...], limits: Any, counts: Any) -> Summary.Value:
    """`totals` are the minimum, maximum, count, sum and sum of squares."""
    what = f"the histogram {tag!r}"
    limits = as_real_array(limits, f"bucket_limits of {what}", MAX_POINTS + 1).astype(np.float64)
    counts = as_real_array(counts, f"bucket_counts of {what}", MAX_POINTS + 1).astype(np.float64)
    if limits.ndim != 1 or not len(limits):
        raise wrong_shape(f"bucket_limits of {what}", limits, "(buckets,), with one or more")
    if counts.shape != limits.shape:
        raise wrong_shape(f"bucket_counts of {what}", counts, f"{limits.shape}, as bucket_limits")
    value = Summary.Value(tag=tag)
    for name, total in zip(("min", "max", "num", "sum", "sum_squares"), totals, strict=True):
        setattr(value.histo, name, as_float(total, f"{name} of {what}"))
    value.histo.bucket_limit.extend(limits.tolist())
    value.histo.bucket.extend(counts.tolist())
    return value


def _edges(data: Array, bins: Any, what: str) -> Array:
    if isinstance(bins, str) and bins == "tensorflow":
        edges = default_edges()
        outer = [end for end in (data[0], data[-1]) if abs(end) > edges[-1]]
        return np.union1d(edges, outer) if outer else edges
    if isinstance(bins, str) and bins in _UNBOUNDED_RULES:
        check_size(f"{what}, with bins={bins!r},", _freedman_diaconis(data), MAX_POINTS, "bins")
    try:
        edges = np.histogram_bin_edges(data, bins).astype(np.float64)
        if edges[0] == -np.inf:  # it would be the limit of the leading empty bucket
            edges[0] = min(data[0], edges[1])
        return edges
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        reraise_interrupt(error)
        raise BadValueError(f"the bins of {what} are unusable: {error}") from error


def _freedman_diaconis(data: Array) -> int:
    """How many bins that rule gives sorted data. One outlier can make it any number."""
    with np.errstate(all="ignore"):
        width = 2 * np.subtract(*np.percentile(data, [75, 25])) / len(data) ** (1 / 3)
        return math.ceil(np.nan_to_num((data[-1] - data[0]) / width)) if width else 1


@cache
def default_edges() -> Array:
    """TensorFlow's buckets: from 1e-12 to 1e20 on either side of 0, each 10% wider."""
    positive = np.cumprod([1e-12] + [1.1] * 800)
    positive = positive[positive < 1e20]
    return np.concatenate([-positive[::-1], [0.0], positive])
