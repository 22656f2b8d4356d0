"""One run's curve: averaged, smoothed, and sampled on a grid that several runs share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tbwriter._analysis import axes
from tbwriter._analysis.aggregation import Aggregation
from tbwriter._analysis.averages import interpolated, smoothed, windowed
from tbwriter._errors import BadValueError
from tbwriter._format.arrays import Array
from tbwriter._limits import MAX_POINTS, check_size, shape_of
from tbwriter._series import Run
from tbwriter._values import as_count, as_real_array

_GRID_CELLS = 20_000_000  # points times runs
_SPIKES = 20


class Curve(NamedTuple):
    """`x` rises strictly. `y` is NaN where a run logged nothing finite, and that is a gap."""

    x: Array
    y: Array

    def at(self, grid: Array) -> Array:
        return interpolated(grid, self.x, self.y)


def curve_of(name: str, run: Run, tag: str, how: Aggregation) -> Curve:
    places, values = axes.places(name, run, tag, how.x), run[tag].value
    if not (placed := np.isfinite(places)).any():
        return Curve(np.zeros(1), np.full(1, np.nan))
    distinct, which = np.unique(places[placed], return_inverse=True)
    finite = np.isfinite(values := values[placed])
    counts = np.bincount(which[finite], minlength=len(distinct))
    there, y = counts > 0, np.full(len(distinct), np.nan)
    means = np.bincount(which[finite], values[finite], len(distinct))[there] / counts[there]
    if how.smoothing:
        means = smoothed(means, how.smoothing)
    elif how.window and len(means):
        means = windowed(distinct[there], means, how.window)
    y[there] = means
    return Curve(distinct, y)


def common_grid(curves: Sequence[Curve], grid: Any) -> Array:
    """The given points; so many evenly spaced ones; or by default those that the curves have."""
    if grid is None:
        places = np.unique(np.concatenate([curve.x for curve in curves]))
        most = max(_GRID_CELLS // len(curves), *(len(curve.x) for curve in curves))
        if len(places) > most:  # or the work would grow with the square of the number of runs
            even = places[np.linspace(0, len(places) - 1, most).astype(np.intp)]
            spikes = (c.x[1:-1][np.abs(np.diff(c.y, 2)).argsort()[-_SPIKES:]] for c in curves)
            places = np.unique(np.concatenate([even, *spikes]))
        return places
    if not shape_of(grid):
        check_size("grid", count := as_count(grid, "grid"), MAX_POINTS, "points")
        first, last = min(c.x[0] for c in curves), max(c.x[-1] for c in curves)
        return np.unique(np.linspace(first, last, count))
    places = as_real_array(grid, "grid", MAX_POINTS)
    if places.ndim != 1 or not np.isfinite(places).all():
        raise BadValueError("grid must be a number of points, or a list of finite points")
    return places
