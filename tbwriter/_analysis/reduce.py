"""Store a group's bands as a run, for TensorBoard."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tbwriter._analysis.runs import Runs
from tbwriter._format.arrays import Array
from tbwriter._series import Run, Series
from tbwriter._write.writer import SummaryWriter


def add_bands(writer: SummaryWriter, runs: Mapping[str, Run], **aggregate_options: Any) -> None:
    """Each tag is aggregated over the runs that have it; `<tag>/count` says how many do."""
    tags = {tag for run in runs.values() for tag in run}
    for tag in sorted(tags):
        having = Runs({name: run for name, run in runs.items() if tag in run})
        members = [run[tag] for run in having.values()]
        wide = any(series.value.dtype == np.float64 for series in members)
        for band in having.aggregate(tag, **aggregate_options).values():
            times = sum(_times_at(band.step, series) for series in members) / len(members)
            writer.add_series(tag, band.center, band.step, walltimes=times, double_precision=wide)
            for part in ("low", "high", "count"):
                name, values = f"{tag}/{part}", getattr(band, part)
                while name in tags:
                    name += "_"
                writer.add_series(name, values, band.step, walltimes=times, double_precision=wide)


def _times_at(steps: Array, series: Series) -> Array:
    distinct, first = np.unique(series.step, return_index=True)
    return np.interp(steps, distinct, np.nan_to_num(series.wall_time[first], posinf=0, neginf=0))
