"""Show a row for each run: its status, the age of its last write, its step and what differs."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from tbwriter._analysis.groups import differing, flat, frozen, hparam, in_order
from tbwriter._analysis.path_hparams import PathPattern
from tbwriter._analysis.roots import Found, find_named_runs, find_present_runs
from tbwriter._analysis.selection import select_by_text
from tbwriter._cli import arguments, terminal
from tbwriter._cli.output import printable, progress, valid_json
from tbwriter._cli.sources import full_hparams
from tbwriter._cli.status_table import SPARKLINE_WIDTH, Row, table
from tbwriter._errors import NotFoundError, missing_key
from tbwriter._read.run_info import RunInfo
from tbwriter._read.tag_filter import TagFilter
from tbwriter._series import Run
from tbwriter._signals import reraise_interrupt

EXAMPLE = "runs --tag loss --sort loss --watch"
_OWN_KEYS = ("name", "status", "age", "step")
_STATUSES = ("failed", "killed", "running", "finished", "unknown")  # in the order of --sort


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_runs(parser)
    parser.add_argument(
        "--tag",
        action="append",
        default=[],
        help="show the last value and a sparkline of this tag or glob; may be repeated",
    )
    parser.add_argument(
        "--sort",
        action="append",
        default=[],
        metavar="KEY",
        help=f"by {', '.join(_OWN_KEYS)}, a tag's last value or a hyperparameter; may be repeated",
    )
    parser.add_argument("--reverse", action="store_true", help="sort from the highest down")
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    parser.add_argument("--watch", action="store_true", help="redraw until Ctrl-C")
    arguments.add_interval(parser, 2)


def run(args: Namespace) -> None:
    if args.watch:
        _watch(args)
    found = find_named_runs(args.paths)
    if args.hparams_from is not None:
        PathPattern(args.hparams_from).check(found)
    rows = _look(args, found, {})
    if not rows:
        raise NotFoundError(f"no run has all of {', '.join(map('='.join, args.where))}")
    tags = dict.fromkeys(tag for row in rows for tag in row.trends)
    keys = [*_OWN_KEYS, *tags, *(key for row in rows for key in (*row.hparams, *flat(row.hparams)))]
    for key in args.sort:
        if key not in keys:
            raise missing_key("key to sort by", key, dict.fromkeys(keys), "these runs")
    print(*_lines(args, rows), sep="\n")
    for pattern in args.tag:
        if not _matching(pattern, rows):
            raise missing_key("tag", pattern, tags, "these runs")


def _watch(args: Namespace) -> None:
    """A run, a tag or a key that is missing is no mistake here, as it may yet come."""
    in_place = sys.stdout.isatty() and not args.json
    infos: dict[str, RunInfo] = {}
    found = find_present_runs(args.paths)
    problems: list[str] = []
    if in_place:
        terminal.make_room()
    while True:
        lines = _lines(args, _look(args, found, infos))
        if in_place:
            terminal.redraw([*problems, *lines])
        else:
            sys.stderr.writelines(f"tbwriter: {problem}\n" for problem in problems)
            print(*lines, sep="\n", end="\n" if args.json else "\n\n", flush=True)
        time.sleep(args.interval)
        try:
            found, problems = find_present_runs(args.paths), []
        except OSError as error:
            reraise_interrupt(error)
            problems = [printable(f"still trying: {error}")]


def _look(args: Namespace, found: dict[str, Found], infos: dict[str, RunInfo]) -> list[Row]:
    """The chosen runs' rows, in order. `infos` remembers how far each run has been read."""
    for gone in infos.keys() - found.keys():
        del infos[gone]
    rows = {}
    for name in found if args.watch else progress(found, len(found), "run"):
        if name not in infos:
            infos[name] = RunInfo(found[name].location, TagFilter.of(args.tag))
        info = infos[name].refresh()
        rows[name] = _row(name, info, full_hparams(args, found[name], info.all_hparams()))
    outlines = {name: Run({}, hparams=row.hparams) for name, row in rows.items()}
    chosen = [rows[name] for name in select_by_text(outlines, args.where, strict=not args.watch)]
    for key in reversed(args.sort or ["name"] * args.reverse):
        chosen = _sorted(chosen, key, list(rows), args.reverse)
    return chosen


def _row(name: str, info: RunInfo, hparams: dict[str, Any]) -> Row:
    status, facts = info.status()
    age = max(time.time() - facts["last_write"], 0) if "last_write" in facts else None
    step = max(info.last_steps.values(), default=info.last_step)
    return Row(name, status, age, step, hparams, facts, info.trends, info.damage)


def _sorted(rows: list[Row], key: str, names: list[str], reverse: bool) -> list[Row]:
    """Runs without a value, or with NaN, come last either way."""
    places = {name: place for place, name in enumerate(names)}

    def value_of(row: Row) -> Any:
        own = places[row.name], _STATUSES.index(row.status), row.age, row.step
        if key in _OWN_KEYS:
            return own[_OWN_KEYS.index(key)]
        return row.trends[key].value if key in row.trends else frozen(hparam(row.hparams, key))

    values = {row.name: value_of(row) for row in rows}
    order = in_order({value for value in values.values() if value is not None and value == value})
    ranks = {value: rank for rank, value in enumerate(order[::-1] if reverse else order)}
    return sorted(rows, key=lambda row: ranks.get(values[row.name], len(ranks)))


def _matching(pattern: str, rows: Sequence[Row]) -> list[str]:
    known = dict.fromkeys(tag for row in rows for tag in row.trends)
    return list(filter(TagFilter.of(pattern).among(known).selects, known))


def _lines(args: Namespace, rows: Sequence[Row]) -> list[str]:
    tags = list(dict.fromkeys(tag for pattern in args.tag for tag in _matching(pattern, rows)))
    if args.json:
        names = differing(row.hparams for row in rows)
        described = [_describe(row, tags, names) for row in rows]
        return [json.dumps(valid_json(described), indent=None if args.watch else 2)]
    return table(rows, tags, terminal.size().columns) if rows else ["no runs yet"]


def _describe(row: Row, tags: Sequence[str], differing_names: Sequence[str]) -> dict[str, Any]:
    shown = {tag: row.trends[tag] for tag in tags if tag in row.trends}
    return {
        "run": row.name,
        "status": row.status,
        "age": row.age,
        "step": row.step,
        "hparams": row.hparams,
        "differing": {name: hparam(row.hparams, name) for name in differing_names},
        "tags": {
            tag: {
                "last_step": trend.step,
                "last_value": trend.value,
                "history": trend.history(SPARKLINE_WIDTH),
            }
            for tag, trend in shown.items()
        },
        "not_finite": {tag: trend.not_finite_since for tag, trend in row.not_finite().items()},
        "error": row.info.get("error"),
        "info": row.info,
        "damage": [damage._asdict() for damage in row.damage],
    }
