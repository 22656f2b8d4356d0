"""Turn progress tables and monitor files into event files."""

import os
import re
from collections.abc import Mapping

import numpy as np

from tbwriter._errors import BadValueError, missing_key, warn
from tbwriter._experiment.scores import LENGTH_TAG, Scores, ScoreStatistics
from tbwriter._format.arrays import Array
from tbwriter._read.discovery import find_folders
from tbwriter._read.text.logs import is_monitor_file, merge_monitors, monitor_files, read_progress
from tbwriter._storage import is_directory, join, list_directory, natural_key
from tbwriter._write.any_value import add_any
from tbwriter._write.writer import SummaryWriter

_PROGRESS = re.compile(r"progress(.*)\.(csv|json)", re.IGNORECASE)
_STEP_KEYS = ("total_timesteps", "time/total_timesteps", "misc/total_timesteps", "total/steps")


def find_text_logs(root: str) -> dict[str, tuple[str | None, list[str]]]:
    """Each run to be made, by name: its progress table, if any, and its monitor files."""
    if not is_directory(root):
        return {".": (None, [root]) if is_monitor_file(root) else (root, [])}
    runs: dict[str, tuple[str | None, list[str]]] = {}
    for name, folder in find_folders(root, _is_text_log).items():
        tables = {}
        for file in sorted(list_directory(folder)[1], key=natural_key, reverse=True):
            if match := _PROGRESS.fullmatch(file):
                tables[match[1]] = join(folder, file)  # where both exist, CSV replaces JSON
        own, monitors = tables.pop("", None), monitor_files(folder)
        if own or monitors:
            runs[name] = own, monitors
        for suffix, table in sorted(tables.items()):  # other ranks, and backups
            runs[os.path.normpath(f"{name}/progress{suffix}")] = table, []
    return runs


def convert(table: str | None, monitors: list[str], directory: str, step_key: str | None) -> str:
    """Write one run, and return a line that says what went into it."""
    columns = read_progress(table, as_json=table.lower().endswith(".json")) if table else {}
    start, episodes = merge_monitors(monitors) if monitors else (None, {})
    notes = []
    with SummaryWriter(directory) as writer:
        if table and columns:
            notes.append(_add_progress(writer, table, columns, step_key))
        if episodes:
            taken = columns.keys() & {*Scores._fields, LENGTH_TAG}
            _add_episodes(writer, start, episodes, "monitor/" if taken else "")
            notes.append(f"{len(episodes['r'])} episodes")
    return "; ".join(notes) or "empty"


def _is_text_log(name: str) -> bool:
    return is_monitor_file(name) or bool(_PROGRESS.fullmatch(name))


def _add_progress(
    writer: SummaryWriter, table: str, columns: Mapping[str, Array], step_key: str | None
) -> str:
    key = step_key or next((key for key in _STEP_KEYS if key in columns), None)
    rows = len(next(iter(columns.values())))
    if key is None:
        steps = np.arange(1, rows + 1)
    elif key not in columns:
        raise missing_key("column", key, columns, table)
    elif (steps := columns[key]).dtype.kind not in "if":
        raise BadValueError(f"the column {key!r} of {table} is not numbers; use --step-key")
    known = np.isfinite(steps)
    if not known.all():
        warn(f"{table}: skipped {rows - known.sum()} rows that have no {key!r}")
    for name, column in columns.items():
        _add_column(writer, name or "index", column[known], steps[known], None)
    return f"{known.sum()} rows by {key or 'row number'}"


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
