"""Turn progress tables and monitor files into event files."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tbwriter._errors import BadValueError, missing_key, warn
from tbwriter._experiment.scores import LENGTH_TAG, Scores, ScoreStatistics
from tbwriter._format.arrays import Array
from tbwriter._read.discovery import find_folders
from tbwriter._storage import file_names, join, natural_key, store_of
from tbwriter._text.logs import is_monitor_file, merge_monitors, monitor_files, read_progress
from tbwriter._values import as_steps
from tbwriter._write.any_value import add_any
from tbwriter._write.writer import SummaryWriter

_PROGRESS = re.compile(r"progress(.*)\.(csv|json)", re.IGNORECASE)
_STEP_KEYS = (
    "total_timesteps",
    "time/total_timesteps",
    "misc/total_timesteps",
    "total/steps",
    "global_step",
    "step",
)


class TextLogs(NamedTuple):
    """What goes into one run."""

    progress: dict[str, Array]
    steps: Array
    step_source: str
    episodes: dict[str, Array]
    t_start: float | None


def find_text_logs(root: str) -> dict[str, tuple[str | None, list[str]]]:
    """Each run to be made, by name: its progress table, if any, and its monitor files."""
    if not store_of(root).is_directory(root):
        return {".": (None, [root]) if is_monitor_file(root) else (root, [])}
    runs: dict[str, tuple[str | None, list[str]]] = {}
    for name, folder in find_folders(root, _is_text_log).items():
        tables: dict[str, str] = {}
        for file in sorted(file_names(folder), key=natural_key, reverse=True):
            match, path = _PROGRESS.fullmatch(file), join(folder, file)
            if match and (match[1] not in tables or _size(path)):
                tables[match[1]] = path  # a CSV file with any content replaces its JSON twin
        own, monitors = tables.pop("", None), monitor_files(folder)
        if own or monitors:
            runs[name] = own, monitors
        for suffix, table in sorted(tables.items()):  # other ranks, and backups
            runs[os.path.normpath(f"{name}/progress{suffix}")] = table, []
    return runs


def read_text_logs(table: str | None, monitors: list[str], step_key: str | None) -> TextLogs:
    start, episodes = merge_monitors(monitors) if monitors else (None, {})
    columns = read_progress(table, as_json=table.lower().endswith(".json")) if table else {}
    for name, column in columns.items():
        if (
            column.dtype.kind == "O"
            and str in (kinds := set(map(type, column)))
            and kinds & {int, float}
        ):
            warn(f"{table}: {name!r} has text among its numbers, which is logged as text")
    rows = len(next(iter(columns.values()), ()))
    key = step_key or next((key for key in _STEP_KEYS if key in columns), None)
    if key is None or not rows:
        return TextLogs(columns, np.arange(1, rows + 1), "row number", episodes, start)
    if key not in columns:
        raise missing_key("column", key, columns, str(table))
    steps = columns[key]
    if steps.dtype.kind not in "if" or (steps[np.isfinite(steps)] % 1).any():
        raise BadValueError(f"the column {key!r} of {table} is not whole numbers; see --step-key")
    known = np.isfinite(steps)
    if not known.all():
        warn(f"{table}: skipped {rows - known.sum()} rows that have no {key!r}")
    columns = {name: column[known] for name, column in columns.items()}
    return TextLogs(
        columns, as_steps(steps[known], f"the column {key!r} of {table}"), key, episodes, start
    )


def write_run(logs: TextLogs, directory: str) -> str:
    """Return a line that says what went into the run."""
    notes = [f"{len(logs.steps)} rows by {logs.step_source}"] if logs.progress else []
    with SummaryWriter(directory) as writer:
        for name, column in logs.progress.items():
            _add_column(writer, name or "index", column, logs.steps, None)
        if logs.episodes:
            taken = logs.progress.keys() & {*Scores._fields, LENGTH_TAG}
            _add_episodes(writer, logs.t_start, logs.episodes, "monitor/" if taken else "")
            notes.append(f"{len(logs.episodes['r'])} episodes")
    return "; ".join(notes) or "empty"


def _is_text_log(name: str) -> bool:
    return is_monitor_file(name) or bool(_PROGRESS.fullmatch(name))


def _size(location: str) -> int:
    with contextlib.suppress(OSError), store_of(location).open(location) as (_, size):
        return size
    return 0


def _add_episodes(
    writer: SummaryWriter, start: float | None, episodes: Mapping[str, Array], prefix: str
) -> None:
    steps = episodes["l"].cumsum()
    times = None if start is None else start + episodes["t"]
    scores = np.array(list(map(ScoreStatistics().add, episodes["r"].tolist()))).reshape(-1, 3)
    finite = np.isfinite(episodes["r"])
    writer.add_series(prefix + "score", episodes["r"], steps, walltimes=times)
    curves = {
        prefix + n: np.where(finite, scores[:, i], np.nan)
        for i, n in enumerate(Scores._fields)
        if i
    }
    curves[prefix + LENGTH_TAG] = episodes["l"]
    curves |= {f"episode/{name}": episodes[name] for name in episodes.keys() - {"r", "l", "t"}}
    for tag, column in curves.items():
        _add_column(writer, tag, column, steps, times)


def _add_column(
    writer: SummaryWriter, tag: str, column: Array, steps: Array, times: Array | None
) -> None:
    """In a column of numbers, NaN is a gap."""
    if column.dtype.kind == "O":
        for value, step in zip(column, steps.tolist(), strict=True):
            add_any(writer, tag, value, step)
        return
    there = ~np.isnan(column)
    walltimes = None if times is None else times[there]
    writer.add_series(tag, column[there], steps[there], walltimes=walltimes)
