"""The centre and the spread of several curves.

Each centre is a weighted sum of a point's values in sorted order, and so is the centre of each
bootstrap sample of them. One matrix product therefore serves all points and all samples.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbwriter._analysis.curves import Curve, common_grid, curve_of
from tbwriter._analysis.groups import By, group, warn_of_mixed_sub_runs, with_inherited_hparams
from tbwriter._errors import check_choice, listing, missing_key, warn
from tbwriter._format.arrays import Array
from tbwriter._series import Run, all_tags
from tbwriter._values import as_smoothing

CENTERS = ("mean", "median", "iqm")
SPREADS = ("std", "sem", "minmax", "bootstrap")
AXES = ("step", "time")
_SAMPLES = 2000
_CELLS = 1 << 21  # computed at a time


class Band(NamedTuple):
    """A group's curve. `step` is the x axis, in seconds if that is time.

    `count` says how many runs stand behind each point. Where none does, the rest is NaN.
    """

    step: NDArray[Any]
    center: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    count: NDArray[np.int64]  # type: ignore[assignment]  # hides tuple.count


def aggregate(
    runs: Mapping[str, Run],
    tag: str,
    by: By,
    center: str,
    band: str,
    x: str,
    smoothing: float,
    grid: Any,
) -> dict[Any, Band]:
    check_choice("center", center, CENTERS)
    check_choice("band", band, SPREADS)
    check_choice("x", x, AXES)
    smoothing = as_smoothing(smoothing)
    having = {name: run for name, run in with_inherited_hparams(runs).items() if tag in run}
    if not having:
        known = {known for run in runs.values() for known in all_tags(run)}
        raise missing_key("tag", tag, sorted(known - {tag}), "any run that was read")
    if lacking := [name for name in runs if name not in having]:
        warn(f"left out the runs that have no {tag!r}: {listing(lacking)}")
    if odd := [name for name, run in having.items() if not np.isfinite(run[tag].value).all()]:
        warn(f"{tag!r} has NaN or infinite points, which do not count, in {listing(odd)}")
    bands = {}
    for key, members in group(having.values(), by).items():
        warn_of_mixed_sub_runs(members)
        curves = [curve_of(run, tag, x, smoothing) for run in members]
        bands[key] = _band(curves, common_grid(curves, grid), center, band)
    return bands


def _band(curves: Sequence[Curve], grid: Array, center: str, spread: str) -> Band:
    lines, counts = np.full((3, len(grid)), np.nan), np.zeros(len(grid), np.int64)
    stride = max(_CELLS // len(curves), 1)
    for start in range(0, len(grid), stride):
        part = slice(start, start + stride)
        values = np.sort([curve.at(grid[part]) for curve in curves], axis=0)  # NaN sorts last
        counts[part] = present = np.count_nonzero(~np.isnan(values), axis=0)
        for count in np.unique(present[present > 0]).tolist():
            these = np.flatnonzero(present == count)
            lines[:, start + these] = _lines(values[:count, these], center, spread)
    return Band(grid, lines[0], lines[1], lines[2], counts)


def _lines(values: Array, center: str, spread: str) -> tuple[Array, Array, Array]:
    """The centre, low and high of each column of `values`, which are sorted."""
    count = len(values)
    trimmed = {"mean": 0, "iqm": count // 4, "median": (count - 1) // 2}[center]
    kept = slice(trimmed, count - trimmed)
    middle = values[kept].mean(axis=0)
    if spread == "minmax" or count == 1:
        return middle, values[0], values[-1]
    if spread == "bootstrap":
        draws = np.sort(np.random.default_rng(0).integers(count, size=(_SAMPLES, count)))[:, kept]
        weights = np.zeros((_SAMPLES, count))
        np.add.at(weights, (np.arange(_SAMPLES)[:, None], draws), 1 / draws.shape[1])
        parts = np.array_split(values.T, -(-values.shape[1] * _SAMPLES // _CELLS))
        low, high = np.hstack([np.percentile(p @ weights.T, [2.5, 97.5], axis=1) for p in parts])
        return middle, low, high
    width = values.std(axis=0, ddof=1) / (count**0.5 if spread == "sem" else 1)
    return middle, middle - width, middle + width
