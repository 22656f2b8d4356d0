"""Many runs as DataFrames."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tbwriter._analysis.compare import Table
from tbwriter._analysis.groups import SUB_RUN, differing, flat, frozen, with_inherited_hparams
from tbwriter._errors import require
from tbwriter._series import Run
from tbwriter._text.table import as_column

_STATISTICS: dict[str, Any] = {
    "last": lambda values: values[-1],
    "min": np.fmin.reduce,
    "max": np.fmax.reduce,
}


def summary(runs: Mapping[str, Run]) -> Any:
    pd = require("pandas", "pandas")
    runs = with_inherited_hparams(runs)
    columns = {
        f"{tag}/{name}": np.array(
            [
                statistic(run[tag].value) if tag in run else np.float32("nan")
                for run in runs.values()
            ]
        )
        for tag in sorted({tag for run in runs.values() for tag in run})
        for name, statistic in _STATISTICS.items()
    }
    names = differing(run.hparams for run in runs.values())
    names += [SUB_RUN] * any(SUB_RUN in run.hparams for run in runs.values())
    hparams = _hparam_columns(runs, names, columns)
    return pd.DataFrame(hparams | columns, index=pd.Index(list(runs), name="run"))


def long_form(runs: Mapping[str, Run]) -> Any:
    pd = require("pandas", "pandas")
    runs = with_inherited_hparams(runs)
    keys = [(index, tag) for index, run in enumerate(runs.values()) for tag in run]
    series = [each for run in runs.values() for each in run.values()]
    lengths = np.array([len(each) for each in series], np.intp)
    run_of_row = np.array([index for index, _ in keys], np.intp).repeat(lengths)
    columns = {
        "run": np.array(list(runs), object)[run_of_row],
        "tag": np.array([tag for _, tag in keys], object).repeat(lengths),
    }
    for name, dtype in (("step", np.int64), ("wall_time", np.float64), ("value", np.float32)):
        columns[name] = np.concatenate([np.empty(0, dtype), *(getattr(s, name) for s in series)])
    names = dict.fromkeys(name for run in runs.values() for name in flat(run.hparams))
    hparams = _hparam_columns(runs, names, columns)
    return pd.DataFrame(columns | {name: column[run_of_row] for name, column in hparams.items()})


def of_table(table: Table) -> Any:
    columns = (as_column(list(column)) for column in zip(*table.rows, strict=True))
    return require("pandas", "stats").DataFrame(dict(zip(table.columns, columns, strict=True)))


def _hparam_columns(
    runs: Mapping[str, Run], names: Iterable[str], taken: Mapping[str, Any]
) -> dict[str, Any]:
    sets = [flat(run.hparams) for run in runs.values()]
    return {
        f"hparams/{name}" if name in taken or name == "run" else name: as_column(
            [frozen(hparams.get(name)) for hparams in sets]
        )
        for name in names
    }
