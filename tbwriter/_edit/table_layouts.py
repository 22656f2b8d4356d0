"""What the programs that write progress tables call their files and their step columns."""

import os
import re
from collections.abc import Mapping

import numpy as np

from tbwriter._format.arrays import Array
from tbwriter._signals import ignoring
from tbwriter._storage import file_names, join, natural_key, store_of

_PROGRESS = re.compile(r"progress(.*)\.(?:csv|json)", re.IGNORECASE)
# The names of a table, and the run that it makes. Of two files for one run, the first is read.
_OTHER_TABLES = {
    r"result\.json": "progress",  # Ray, which writes progress.csv too
    r"progress\.txt": "progress",  # Spinning Up
    r"metrics\.csv": "metrics",  # Lightning
    r"metrics\.jsonl?": "metrics",  # Detectron2
    r"results\.csv": "results",  # Ultralytics
    r"scalars\.json": "scalars",  # MMEngine
    r"\d{8}_\d{6}\.json": "scalars",  # MMEngine's copy of it
}
_PEEK = 1 << 12
_RAYS_ROW = 1 << 20  # bytes; RLlib puts lists of episodes in front of its counters

# In order of preference, and in lower case.
_STEPS = (
    "total_timesteps",  # baselines and its kin
    "time/total_timesteps",
    "misc/total_timesteps",
    "total/steps",
    "timestepssofar",
    "timesteps_total",  # Ray
    "num_env_steps_sampled_lifetime",
    "env_runners/num_env_steps_sampled_lifetime",
    "num_env_steps_sampled",
    "counters/num_env_steps_sampled",
    "info/num_env_steps_sampled",
    "info/num_steps_sampled",
    "totalenvsteps",  # garage
    "totalenvinteracts",  # Spinning Up
    "exploration/num steps total",  # rlkit
    "expl/num steps total",
    "global_step",
    "step",  # Lightning and MMEngine
)
_ROUNDS = (
    "training_iteration",  # Ray
    "iteration",  # Detectron2
    "evaluation/iteration",  # garage
    "average/iteration",
    "iter",
    "epoch",  # Ultralytics
)


def is_table_name(name: str) -> bool:
    return bool(_PROGRESS.fullmatch(name)) or any(_matches(each, name) for each in _OTHER_TABLES)


def tables_in(folder: str) -> dict[str, str]:
    """Each table by the name of its sub-run, which is "" for the folder's own."""
    names = sorted(file_names(folder), key=natural_key)
    found = [(f"progress{match[1]}", n) for n in names if (match := _PROGRESS.fullmatch(n))]
    for pattern, run in _OTHER_TABLES.items():
        found += [(run, n) for n in names if _matches(pattern, n) and _is_log(join(folder, n))]
    tables: dict[str, str] = {}
    for run, name in found:
        if run not in tables or not _start_of(tables[run]):  # an empty file yields to its twin
            tables[run] = join(folder, name)
    if "result.json" in names and _is_rays_fuller_log(folder, tables.get("progress")):
        tables["progress"] = join(folder, "result.json")
    own = next((run for run in _OTHER_TABLES.values() if run in tables), None)
    return {"" if run == own else run: tables[run] for run in sorted(tables)}


def step_column(columns: Mapping[str, Array]) -> str | None:
    """The known step column with the best `_merits`; among equals, the most preferred."""
    names = {name.lower(): name for name in reversed(list(columns))}
    known = [names[key] for key in _STEPS if key in names]
    known += [names[key] for key in _ROUNDS if key in names and is_whole(columns[names[key]])]
    merits = {name: _merits(columns[name]) for name in known}
    return max((name for name in known if merits[name]), key=merits.__getitem__, default=None)


def is_whole(column: Array) -> bool:
    return column.dtype.kind in "if" and not (column[np.isfinite(column)] % 1).any()


def with_validation_apart(table: str, columns: dict[str, Array]) -> dict[str, Array]:
    """MMEngine's validation rows have no `iter`, and may count epochs in `step`.

    The columns that they share with training rows, such as `time`, become `val/time`, as a step
    that goes back would make TensorBoard drop the training curve.
    """
    name = os.path.basename(table)
    is_mmengine = any(_matches(p, name) for p, run in _OTHER_TABLES.items() if run == "scalars")
    if not is_mmengine or "iter" not in columns or columns["iter"].dtype.kind != "f":
        return columns
    validates, apart = np.isnan(columns["iter"]), {}
    for name, column in columns.items():
        there = ~np.isnan(column) if column.dtype.kind in "if" else np.zeros_like(validates)
        if name != "step" and there[validates].any() and there[~validates].any():
            apart[name] = np.where(validates, np.nan, column)
            apart[f"val/{name}"] = np.where(validates, column, np.nan)
    return apart | {name: column for name, column in columns.items() if name not in apart}


def _is_rays_fuller_log(folder: str, table: str | None) -> bool:
    """Ray's progress.csv lacks the config, and every metric that the first row did not have.

    Its result.json repeats the keys in each row, so it is the smaller only if it lacks rows.
    """
    if table is not None:
        store = store_of(folder)
        with (
            ignoring(OSError),
            store.open(join(folder, "result.json")) as (read, size),
            store.open(table) as (_, table_size),
        ):
            start = bytes(read(0, min(size, _RAYS_ROW)))
            return size >= table_size and b'"training_iteration":' in start.split(b"\n")[0]
    return False


def _merits(column: Array) -> tuple[bool, ...]:
    """Whether it has whole numbers, in most rows, and more than one of them."""
    if not is_whole(column):
        return (False,)
    steps = column[np.isfinite(column)]
    if not len(steps):
        return ()
    return True, 2 * len(steps) >= len(column), bool(steps.min() < steps.max())


def _matches(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))


def _is_log(location: str) -> bool:
    """Whether a file begins like a table. Notes and final scores go by the same file names."""
    if (start := _start_of(location)) is None:
        return True
    line = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe\r\n ").split(b"\n")[0]
    if location.lower().endswith(".txt"):
        return b"\t" in line
    return bool(line) if location.lower().endswith(".csv") else bool(re.match(rb'\{\s*"', line))


def _start_of(location: str) -> bytes | None:
    """`None` if it cannot be read, which reading its table will report."""
    with ignoring(OSError), store_of(location).open(location) as (read, size):
        return bytes(read(0, min(size, _PEEK)))
    return None
