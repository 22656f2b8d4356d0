"""Draw a tag's curve and band for each group of runs."""

import os
from argparse import ArgumentParser, Namespace

from tbwriter._analysis.bands import AXES
from tbwriter._cli import arguments
from tbwriter._cli.output import new_file
from tbwriter._cli.sources import grouped_runs
from tbwriter._errors import check_choice, require
from tbwriter._read.query import Query

EXAMPLE = "runs --tag score --by lr -o score.png"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_runs(parser)
    parser.add_argument("--tag", required=True, help="the tag to draw")
    parser.add_argument("--x", choices=AXES, default="step", help="the x axis (default: step)")
    arguments.add_purge(parser)
    arguments.add_aggregation(parser)
    arguments.add_output(parser, "FILE", ".png, .pdf or .svg")


def run(args: Namespace) -> None:
    require("matplotlib", "plot").use("agg")
    extension = os.path.splitext(args.output)[1].lower()
    check_choice("the extension of -o", extension, (".png", ".pdf", ".svg", ".jpg", ".jpeg"))
    # Time counts from a run's first point of any tag.
    runs = grouped_runs(
        args, Query.of(None if args.x == "time" else [args.tag], args.purge), args.by
    )
    axes = runs.plot(args.tag, args.by, x=args.x, **arguments.aggregation(args))
    with new_file(args.output) as file:
        axes.figure.savefig(file, format=extension[1:], dpi=200)
