"""One run's curve: averaged, smoothed, and sampled on a grid that several runs share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tbwriter._errors import BadValueError
from tbwriter._format.arrays import Array
from tbwriter._series import Run
from tbwriter._values import as_count, as_real_array

_GRID_POINTS = 10_000


class Curve(NamedTuple):
    """`x` rises strictly. `y` is NaN where no finite value was logged."""

    x: Array
    y: Array

    def at(self, grid: Array) -> Array:
        """Interpolate linearly, and never past the ends."""
        return np.interp(grid, self.x, self.y, left=np.nan, right=np.nan)


def curve_of(run: Run, tag: str, x: str, smoothing: float) -> Curve:
    series = run[tag]
    places: Array = series.step
    if x == "time":
        places = series.wall_time - min(each.wall_time.min() for each in run.values())
    distinct, which = np.unique(places, return_inverse=True)
    finite = np.isfinite(series.value)
    counts = np.bincount(which, finite)
    y = np.bincount(which, np.where(finite, series.value, 0)) / np.maximum(counts, 1)
    if smoothing:
        # Dividing by the same average of ones removes the pull of the 0 that it starts from.
        y = _decayed_sums(y, smoothing) / np.maximum(_decayed_sums(np.sign(counts), smoothing), 1)
    return Curve(distinct, np.where(counts > 0, y, np.nan))


def _decayed_sums(values: Array, decay: float) -> Array:
    """`sums[i] = values[i] + decay * sums[i - 1]`. Each round doubles how far back it reaches."""
    sums, reach = values.astype(np.float64), 1
    while reach < len(sums) and decay**reach > 0:
        sums[reach:] += decay**reach * sums[:-reach]
        reach *= 2
    return sums


def common_grid(curves: Sequence[Curve], grid: Any) -> Array:
    """The given points; so many evenly spaced ones; or by default those that the curves have."""
    if grid is None:
        places = np.unique(np.concatenate([curve.x for curve in curves]))
        most = max(_GRID_POINTS, *(len(curve.x) for curve in curves))
        if len(places) > most:  # or the work would grow with the square of the number of runs
            places = places[np.linspace(0, len(places) - 1, most).astype(np.intp)]
        return places
    if np.ndim(grid) == 0:
        first, last = min(c.x[0] for c in curves), max(c.x[-1] for c in curves)
        return np.unique(np.linspace(first, last, as_count(grid, "grid")))
    places = as_real_array(grid, "grid")
    if places.ndim != 1 or not np.isfinite(places).all():
        raise BadValueError("grid must be a number of points, or a list of finite points")
    return places
