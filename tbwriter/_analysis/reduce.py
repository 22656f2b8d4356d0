"""A group's bands as the series of a run, for TensorBoard."""

from collections.abc import Container, Mapping

import numpy as np

from tbwriter._analysis.aggregation import Aggregation
from tbwriter._analysis.bands import aggregate
from tbwriter._format.arrays import Array
from tbwriter._series import Run, Series
from tbwriter._write.writer import SummaryWriter


def add_bands(writer: SummaryWriter, runs: Mapping[str, Run], how: Aggregation) -> None:
    """Each tag is aggregated over the runs that have it; `<tag>/count` says how many do."""
    tags = {tag for run in runs.values() for tag in run}
    for tag in sorted(tags):
        having = {name: run for name, run in runs.items() if tag in run}
        wide = any(run[tag].value.dtype == np.float64 for run in having.values())
        for name, part in zip(part_tags(tag, tags), band_series(having, tag, how), strict=True):
            writer.add_series(
                name, part.value, part.step, walltimes=part.wall_time, double_precision=wide
            )


def part_tags(tag: str, taken: Container[str]) -> list[str]:
    """The tags of a band's centre, low, high and count."""
    names = [tag]
    for part in ("low", "high", "count"):
        name = f"{tag}/{part}"
        while name in taken:
            name += "_"
        names.append(name)
    return names


def band_series(runs: Mapping[str, Run], tag: str, how: Aggregation) -> list[Series]:
    """The centre, low, high and count of runs that all have the tag."""
    (band,) = aggregate(runs, tag, None, how).values()
    # TensorBoard marks NaN as a fault, so it stays only where no run has a finite value.
    shown = ~np.isnan(band.center) | (band.count == 0)
    steps = band.step[shown]
    times = np.zeros(len(steps))
    for run in runs.values():
        times += _times_at(steps, run[tag])
    return [Series(steps, part[shown].astype(np.float64), times / len(runs)) for part in band[1:]]


def _times_at(steps: Array, series: Series) -> Array:
    distinct, first = np.unique(series.step, return_index=True)
    return np.interp(steps, distinct, np.nan_to_num(series.wall_time[first], posinf=0, neginf=0))
