"""Interpolate one curve, and average along it: by points, or by a width of the x axis."""

from typing import Any

import numpy as np

from tbwriter._format.arrays import Array


def interpolated(at: Array, x: Array, y: Array) -> Array:
    """Interpolate linearly, with NaN past the ends. `x` must rise."""
    if origin := _origin(x):
        at, x = at - origin, x - origin
    return np.interp(at, x, y, left=np.nan, right=np.nan)


def _origin(x: Array) -> Any:
    """What to subtract from steps that are too large for floats to tell them apart."""
    return x[0] if x[0] > 2**52 else 0


def smoothed(values: Array, smoothing: float) -> Array:
    """The exponential average, divided by that of ones to remove the pull of its initial 0."""
    return _decayed_sums(values, smoothing) / _decayed_sums(np.ones(len(values)), smoothing)


def _decayed_sums(values: Array, decay: float) -> Array:
    """`sums[i] = values[i] + decay * sums[i - 1]`. Each round doubles how far back it reaches."""
    sums, reach = values.astype(np.float64), 1
    while reach < len(sums) and decay**reach > 0:
        sums[reach:] += decay**reach * sums[:-reach]
        reach *= 2
    return sums


def windowed(x: Array, y: Array, window: float) -> Array:
    """At each point, the mean height of the line through all points, over a centred window.

    That is an integral, so it does not depend on how densely the line was logged. The window is
    cut off at the ends of the line. `x` rises strictly, and `y` is finite.
    """
    x = (x - _origin(x)).astype(np.float64)
    left, right = np.maximum(x - window / 2, x[0]), np.minimum(x + window / 2, x[-1])
    first, last = x.searchsorted(left), x.searchsorted(right, "right") - 1  # the points inside
    area = _range_sums(np.diff(x) * (y[:-1] + y[1:]) / 2, first, last)
    area += (x[first] - left) * (np.interp(left, x, y) + y[first]) / 2
    area += (right - x[last]) * (np.interp(right, x, y) + y[last]) / 2
    return np.divide(area, right - left, out=y.copy(), where=right > left)


def _range_sums(values: Array, starts: Array, stops: Array) -> Array:
    """Each `values[start:stop].sum()`, from the sums of pairs, of pairs of pairs, and so on.

    Differences of a running sum would be simpler, but one loss of 1e30 would erase all later ones.
    """
    sums = np.zeros(len(starts))
    while (unfinished := starts < stops).any():
        values = np.append(values, [0] * (2 - len(values) % 2))
        sums += np.where(unfinished & (starts % 2 == 1), values.take(starts, mode="clip"), 0)
        sums += np.where(unfinished & (stops % 2 == 1), values[stops - 1], 0)
        starts, stops, values = (starts + 1) // 2, stops // 2, values[::2] + values[1::2]
    return sums
