"""List runs, the hyperparameters that differ, and each tag's count and last value."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from tbwriter._analysis.groups import differing, flat
from tbwriter._cli import arguments
from tbwriter._cli.output import counted, print_rows, printable, valid_json
from tbwriter._cli.sources import each_run
from tbwriter._read.query import Query
from tbwriter._series import Run

EXAMPLE = "runs --tags 'score*'"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_runs(parser)
    arguments.add_tags(parser)
    arguments.add_purge(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")


def run(args: Namespace) -> None:
    query = Query.of(args.tags, args.purge)
    runs = {name: _describe(run) for name, run in each_run(args, query)}
    if args.json:
        print(json.dumps([valid_json({"run": name} | run) for name, run in runs.items()], indent=2))
        return
    names = differing(run["hparams"] for run in runs.values())
    for name, run in runs.items():
        shown = [f"{key}={value}" for key, value in flat(run["hparams"]).items() if key in names]
        print(printable(f"{name}  [{', '.join(shown)}]" if shown else name))
        rows = [
            (
                tag,
                counted(facts["count"], "point"),
                f"step {facts['last_step']}",
                str(facts["last_value"]),
            )
            for tag, facts in run["tags"].items()
        ]
        print_rows(rows if rows else [["no scalars"]], indent="  ")


def _describe(run: Run) -> dict[str, Any]:
    tags = {
        tag: {
            "count": len(series),
            "last_step": int(series.step[-1]),
            "last_value": float(str(series.value[-1])),
        }
        for tag, series in run.items()
    }
    return {"hparams": run.hparams, "tags": tags, "damage": [d._asdict() for d in run.damage]}
