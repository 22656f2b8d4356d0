"""Draw bands with matplotlib."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tbwriter._analysis.bands import Band
from tbwriter._analysis.groups import By, label
from tbwriter._errors import require
from tbwriter._format.arrays import Array

_COLUMNS = 1500  # more than a figure has pixels across
_DASHES = ("-", "--", "-.", ":")


def draw(bands: Mapping[Any, Band], tag: str, by: By, x: str, ax: Any) -> Any:
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        ax = pyplot.subplots(figsize=(6, 3.8), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
        ax.margins(x=0)
        ax.ticklabel_format(axis="x", scilimits=(-3, 5), useMathText=True)
    for index, (key, band) in enumerate(bands.items()):
        points, edges = _thin(band)
        (line,) = ax.plot(
            band.step[points],
            band.center[points],
            linewidth=1.5,
            linestyle=_DASHES[index // 10 % len(_DASHES)],  # the colours repeat after ten
            marker="o" if len(points) == 1 else None,
            label=_literal(label(key, by) or tag),
        )
        ax.fill_between(*edges, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set_xlabel("step" if x == "step" else "time (s)")
    ax.set_ylabel(_literal(tag))
    if by is not None:
        ax.legend(frameon=False)
    return ax


def _thin(band: Band) -> tuple[Array, tuple[Array, Array, Array]]:
    """The points to draw, and the band's outline. Each column keeps its lowest and highest."""
    count = len(band.step)
    if count <= 4 * _COLUMNS:
        return np.arange(count), (band.step, band.low, band.high)
    borders = np.linspace(band.step[0], band.step[-1], _COLUMNS, endpoint=False)
    starts = np.unique(band.step.searchsorted(borders))
    stops = np.append(starts[1:], count)
    points = {0, count - 1}
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        column = band.center[start:stop]
        if np.isnan(column).all():
            points.add(start)  # the line breaks here
        else:
            points |= {start + int(np.nanargmin(column)), start + int(np.nanargmax(column))}
    sides = band.step[np.stack([starts, stops - 1], axis=1).ravel()]
    low, high = np.fmin.reduceat(band.low, starts), np.fmax.reduceat(band.high, starts)
    return np.array(sorted(points)), (sides, low.repeat(2), high.repeat(2))


def _literal(text: str) -> str:
    """matplotlib reads mathematics between dollar signs, and hides a label that starts with _."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")
