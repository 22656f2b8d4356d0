"""Draw a curve and a band for each group of runs, in the terminal or into a file."""

import os
from argparse import ArgumentParser, Namespace
from typing import Any

from tbwriter._analysis import plot
from tbwriter._analysis.axes import AXES
from tbwriter._analysis.groups import By, named_groups
from tbwriter._analysis.panels import chart_of, names_of, per_group
from tbwriter._cli import arguments
from tbwriter._cli.output_paths import new_file
from tbwriter._cli.sources import grouped_runs
from tbwriter._cli.terminal_plot import print_chart
from tbwriter._errors import BadValueError, check_choice, listing, require
from tbwriter._read.query import Query

EXAMPLE = "runs --tag score --by lr --col env -o score.pdf"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_runs(parser)
    parser.add_argument(
        "--tag", required=True, action="append", help="the tag to draw; repeat it for more panels"
    )
    parser.add_argument(
        "--x", default="step", metavar="{step,time,runtime,TAG}", help="(default: step)"
    )
    parser.add_argument("--col", metavar="NAME", help="a panel for each value of a hyperparameter")
    arguments.add_steps(parser)
    arguments.add_purge(parser)
    arguments.add_aggregation(parser, min_count="all", band_is_optional=True)
    parser.add_argument("--show-runs", action="store_true", help="also draw each run, faintly")
    for name in ("color", "label"):
        parser.add_argument(
            f"--{name}s",
            f"--{name}",
            action="append",
            metavar=f"[GROUP=]{name.upper()}",
            help=f"a group's {name}; repeat it for each, by name or in the legend's order",
        )
    arguments.add_output(
        parser, "FILE", ".png, .pdf or .svg (default: the terminal)", required=False
    )


def run(args: Namespace) -> None:
    options: dict[str, Any] = arguments.aggregation(args) | {"x": args.x}
    if args.output is not None:
        require("matplotlib", "plot").use("agg")
        extension = os.path.splitext(args.output)[1].lower()
        check_choice("the extension of -o", extension, (".png", ".pdf", ".svg", ".jpg", ".jpeg"))
    tags = args.tag if args.x in AXES else [*args.tag, args.x]
    runs = grouped_runs(args, Query.of(tags, args.purge, steps=args.steps), args.by)
    labels = _choices("--labels", args.labels, list(named_groups(runs, args.by)), args.by)
    chart = chart_of(runs, args.tag, args.by, args.col, labels, options)
    keys = list(chart.legend)
    colors = per_group("--colors", _choices("--colors", args.colors, keys, args.by), keys, args.by)
    if args.output is None:
        print_chart(chart, colors, args.show_runs)
        return
    figure = plot.draw(chart, None, colors, args.show_runs)[0].figure
    with new_file(args.output) as file:
        figure.savefig(file, format=extension[1:], dpi=200)


def _choices(flag: str, texts: list[str] | None, keys: list[Any], by: By) -> Any:
    """A mapping if the texts begin with the names of groups, and otherwise the texts in order."""
    if texts is None:
        return None
    starts = {f"{name}=": key for key in keys for name in names_of(key, by)}
    found = {text: start for text in texts for start in starts if text.startswith(start)}
    if found and (unknown := [text for text in texts if text not in found]):
        groups = listing([names_of(key, by)[0] for key in keys])
        raise BadValueError(f"{flag} {unknown[0]!r} does not begin with one of the groups {groups}")
    return {starts[start]: text[len(start) :] for text, start in found.items()} or texts
