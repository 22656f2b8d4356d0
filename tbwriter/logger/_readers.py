"""The logger's files as DataFrames."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tbwriter._errors import BadValueError, require, warn
from tbwriter._read import scalars
from tbwriter._storage import StrPath, as_location
from tbwriter._text.logs import read_progress

if TYPE_CHECKING:
    import pandas

# A table may have a million empty cells, or a hundred for each one in use.
_EMPTY_CELLS = 1_000_000
_EMPTY_PER_USED = 100


def read_csv(fname: StrPath) -> pandas.DataFrame:
    """Read a `progress.csv`. Garbled rows are skipped with a warning.

    Args:
        fname: a path or a URL.
    """
    columns = read_progress(as_location(fname, "fname"), as_json=False)
    return require("pandas", "pandas").DataFrame(columns)


def read_json(fname: StrPath) -> pandas.DataFrame:
    """Read a `progress.json`. Garbled rows are skipped with a warning.

    Args:
        fname: a path or a URL.
    """
    columns = read_progress(as_location(fname, "fname"), as_json=True)
    return require("pandas", "pandas").DataFrame(columns)


def read_tb(path: StrPath) -> pandas.DataFrame:
    """Read event files as baselines does: row `i` is step `i + 1`, with NaN in the gaps.

    Args:
        path: a run's directory or an event file; a path or a URL.
    """
    pd = require("pandas", "pandas")
    run = scalars.read_tb(path)
    steps, tags, table = run.to_numpy()
    shown = steps > 0
    rows, used = int(steps.max(initial=0)), int(shown.sum())
    if (rows - used) * len(tags) > _EMPTY_CELLS and rows > used * _EMPTY_PER_USED:
        raise BadValueError(
            f"{path} has {used:,} steps but reaches step {rows:,}, so a row for each step would "
            "be mostly empty; use tbwriter.read_tb(path).to_pandas()"
        )
    if not shown.all():
        warn(f"{path} has points at step 0 or below, which have no row; use tbwriter.read_tb")
    if any((series.step[1:] < series.step[:-1]).any() for series in run.values()):
        warn(f"the steps of {path} start again, and the later points win; see tbwriter.read_tb")
    dense = np.full((rows, len(tags)), np.nan)
    dense[steps[shown] - 1] = table[shown]
    return pd.DataFrame(dense, columns=tags)
