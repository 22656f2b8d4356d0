"""Place a tag's points on the x axis: by step, by time, or by another tag's value."""

import numpy as np

from tbwriter._analysis.averages import interpolated
from tbwriter._errors import warn
from tbwriter._format.arrays import Array
from tbwriter._series import Run, Series, clock_of

AXES = ("step", "time", "runtime")  # any other x is a tag


def axis_label(x: str) -> str:
    return f"{x} (s)" if x in ("time", "runtime") else x


def places(name: str, run: Run, tag: str, x: str) -> Array:
    """The x of each of a tag's points; not finite where a point has none."""
    series = run[tag]
    if x == "step":
        return series.step
    if x not in AXES:
        return _by_tag(name, series, run[x], tag, x)
    origin, pauses = clock_of(run)
    if not np.isfinite(origin):
        return np.full(len(series), np.nan)
    if x == "time" or not pauses:
        return series.wall_time - origin
    starts, stops = np.array(pauses).T
    paused = np.append(0, np.cumsum(stops - starts))
    times = np.append(origin, series.wall_time)
    running = times - paused[stops.searchsorted(times, "right")]
    return running[1:] - running[0]


def _by_tag(name: str, series: Series, axis: Series, tag: str, x: str) -> Array:
    """The other tag's value at the same step, interpolated and never extended."""
    axis = axis[np.isfinite(axis.value)][::-1]
    steps, latest = np.unique(axis.step, return_index=True)
    values = axis.value[latest].astype(np.float64)
    if (values[1:] < values[:-1]).any() and (values[1:] > values[:-1]).any():
        warn(f"{x!r} both rises and falls in {name!r}, so the curve against it is out of order")
    found = np.full(len(series), np.nan)
    if len(steps):
        found = interpolated(series.step, steps, values)
    if (lost := int(np.isnan(found).sum())) > len(series) / 10:
        warn(f"left out {lost} points of {tag!r} in {name!r}, beyond the steps that have {x!r}")
    return found
