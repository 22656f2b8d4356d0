"""Turn progress tables and monitor files into event files."""

import ast
import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tbwriter._analysis.coverage import named
from tbwriter._edit import table_layouts as layouts
from tbwriter._errors import BadValueError, missing_key, warn
from tbwriter._experiment.scores import LENGTH_TAG, Scores, ScoreStatistics
from tbwriter._format.arrays import Array
from tbwriter._read.discovery import find_folders
from tbwriter._signals import ignoring
from tbwriter._storage import store_of
from tbwriter._text.logs import (
    is_monitor_file,
    merge_monitors,
    monitor_files,
    read_episodes,
    read_table,
)
from tbwriter._text.table import Table, as_column
from tbwriter._values import MAX_TAG_BYTES, as_steps, as_utf8
from tbwriter._write.any_value import add_any, leaves
from tbwriter._write.writer import SummaryWriter

_MAX_NAME_BYTES = MAX_TAG_BYTES - 32  # a tag may have a prefix and a suffix too


class TextLogs(NamedTuple):
    """What goes into one run."""

    progress: dict[str, Array]
    steps: Array
    step_source: str
    episodes: dict[str, Array]
    t_start: float | None
    hparams: dict[str, Any]


def find_text_logs(root: str) -> dict[str, tuple[str | None, list[str]]]:
    """Each run to be made, by name: its progress table, if any, and its monitor files."""
    if not store_of(root).is_directory(root):
        return {".": (None, [root]) if is_monitor_file(root) else (root, [])}
    runs: dict[str, tuple[str | None, list[str]]] = {}
    for name, folder in find_folders(root, _is_text_log).items():
        tables = layouts.tables_in(folder)
        own, monitors = tables.pop("", None), monitor_files(folder)
        if own or monitors:
            runs[name] = own, monitors
        for sub_run, table in tables.items():  # other ranks, backups, and other programs' tables
            runs[os.path.normpath(f"{name}/{sub_run}")] = table, []
    return runs


def read_text_logs(table: str | None, monitors: list[str], step_key: str | None) -> TextLogs:
    start, episodes = _read_monitors(monitors) if monitors else (None, {})
    columns, hparams = _read_progress(table) if table else ({}, {})
    for name in [*columns, *episodes]:
        _check_name(name, table or monitors[0])
    for name, column in columns.items():
        if (
            column.dtype.kind == "O"
            and str in (kinds := set(map(type, column)))
            and kinds & {int, float}
        ):
            warn(f"{table}: {name!r} has text among its numbers, which is logged as text")
    rows = len(next(iter(columns.values()), ()))
    key = step_key or layouts.step_column(columns)
    if key is None or not rows:
        return TextLogs(columns, np.arange(1, rows + 1), "row number", episodes, start, hparams)
    if key not in columns:
        raise missing_key("column", key, columns, str(table))
    steps = columns[key]
    if not layouts.is_whole(steps):
        raise BadValueError(f"the column {key!r} of {table} is not whole numbers; see --step-key")
    known = np.isfinite(steps)
    if not known.all():
        warn(f"{table}: skipped {rows - known.sum()} rows that have no {key!r}")
    columns = {name: column[known] for name, column in columns.items()}
    steps = as_steps(steps[known], f"the column {key!r} of {table}")
    return TextLogs(columns, steps, key, episodes, start, hparams)


def write_run(logs: TextLogs, directory: str) -> str:
    """Return a line that says what went into the run."""
    notes = [f"{len(logs.steps)} rows by {logs.step_source}"] if logs.progress else []
    with SummaryWriter(directory) as writer:
        writer.add_hparams(logs.hparams)
        for name, column in logs.progress.items():
            _add_column(writer, name or "index", column, logs.steps, None)
        if logs.episodes:
            taken = logs.progress.keys() & {*Scores._fields, LENGTH_TAG}
            _add_episodes(writer, logs.t_start, logs.episodes, "monitor/" if taken else "")
            notes.append(f"{len(logs.episodes['r'])} episodes")
    return "; ".join(notes) or "empty"


def _is_text_log(name: str) -> bool:
    return is_monitor_file(name) or layouts.is_table_name(name)


def _check_name(column: str, file: str) -> None:
    """Refuse a bad name now: an error while a run is written would cost the other runs too."""
    as_utf8(column, f"a column's name in {file}", _MAX_NAME_BYTES)


def _read_monitors(files: list[str]) -> tuple[float | None, dict[str, Array]]:
    tables = {file: read_episodes(file) for file in files}
    for file, table in tables.items():
        # A return that is NaN is logged as such.
        _warn_of_divergence(file, table, [name for name in table.columns if name != "r"])
    return merge_monitors(tables)


def _read_progress(file: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """The columns, with one for each nested metric, and the hyperparameters."""
    table = read_table(file, as_json=file.lower().endswith((".json", ".jsonl")))
    cells = table.columns
    if len(names := dict.fromkeys(map(str.strip, cells))) == len(cells):
        cells = dict(zip(names, cells.values(), strict=True))  # Ultralytics pads them
    hparams = {}
    if "training_iteration" in cells and isinstance((cells.get("config") or [None])[0], dict):
        hparams = cells.pop("config")[0]  # Ray repeats them in every row
    table.columns = _unnested(cells, len(table.lines))
    _warn_of_divergence(file, table, table.columns)
    columns = {name: as_column(each) for name, each in table.columns.items()}
    return layouts.with_validation_apart(file, columns), hparams


def _warn_of_divergence(file: str, table: Table, names: Iterable[str]) -> None:
    """NaN is taken for a gap, so a curve that diverges would otherwise just seem to end."""
    rows = {name: _start_of_final_nans(table.columns[name]) for name in names}
    if found := {n: f"from line {table.lines[row]}" for n, row in rows.items() if row is not None}:
        warn(
            f"{file}: the run may have diverged, as there is NaN and no later finite value in "
            f"{named(found)}; NaN cells are taken for gaps, and are not logged"
        )


def _start_of_final_nans(cells: list[Any]) -> int | None:
    """The first row that holds NaN after the last finite number, in a column of numbers."""
    start = None
    for row in reversed(range(len(cells))):
        if isinstance(cell := cells[row], float) and math.isnan(cell):
            start = row
        elif cell not in (None, math.inf, -math.inf):
            break
    # Among text or lists, NaN is logged like any other number.
    return start if start is not None and as_column(cells).dtype.kind == "f" else None


def _unnested(columns: Mapping[str, list[Any]], rows: int) -> dict[str, list[Any]]:
    flat = {name: cells for name, cells in columns.items() if as_column(cells).dtype.kind != "O"}
    nested: dict[str, list[Any]] = defaultdict(lambda: [None] * rows)
    for name in [name for name in columns if name not in flat]:
        for row, cell in enumerate(columns[name]):
            for tag, value in leaves([(name, _as_mapping(cell))]):
                if value is not None and value != []:  # as before RLlib's first episode
                    if tag in flat:  # some rows have it nested, and others do not
                        nested[tag] = flat.pop(tag)
                    nested[tag][row] = value
    return flat | nested


def _as_mapping(cell: Any) -> Any:
    """A CSV file holds a mapping as JSON or as Python prints it. Any other cell is unchanged."""
    if isinstance(cell, str) and cell.startswith("{"):
        for parse in (json.loads, _python_literal):
            with ignoring(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                if isinstance(mapping := parse(cell), dict):
                    return mapping
    return cell


def _python_literal(text: str) -> Any:
    return ast.literal_eval(_NumbersByName().visit(ast.parse(text, mode="eval")))


class _NumbersByName(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(float(node.id)) if node.id in ("nan", "inf") else node


def _add_episodes(
    writer: SummaryWriter, start: float | None, episodes: Mapping[str, Array], prefix: str
) -> None:
    steps = episodes["l"].cumsum()
    times = None if start is None else start + episodes["t"]
    scores = np.array(list(map(ScoreStatistics().add, episodes["r"].tolist()))).reshape(-1, 3)
    finite = np.isfinite(episodes["r"])
    writer.add_series(prefix + "score", episodes["r"], steps, walltimes=times)
    averages = zip(Scores._fields[1:], scores.T[1:], strict=True)
    curves = {prefix + name: np.where(finite, average, np.nan) for name, average in averages}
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
