"""The arguments that several commands share, so that they are spelt alike."""

from argparse import ArgumentParser, Namespace
from typing import Any, get_args

from tbwriter._analysis.bands import CENTERS, SPREADS
from tbwriter._read.query import Purge
from tbwriter._storage import as_location


def add_path(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", type=_path, help="a directory, file or URL")


def add_output(parser: ArgumentParser, metavar: str, text: str, *, required: bool = True) -> None:
    parser.add_argument("-o", "--output", metavar=metavar, type=_path, required=required, help=text)


def add_output_directory(parser: ArgumentParser) -> None:
    add_output(parser, "DIR", "a new or empty directory")


def add_tags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tags", nargs="+", action="extend", metavar="TAG", help="names or globs (default: all)"
    )


def add_purge(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--purge",
        choices=get_args(Purge),
        default="marked",
        help="which points of a resumed run to drop (default: marked)",
    )


def add_aggregation(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by", nargs="+", action="extend", metavar="NAME", help="hyperparameters that make a group"
    )
    parser.add_argument("--center", choices=CENTERS, default="mean", help="(default: mean)")
    parser.add_argument("--band", choices=SPREADS, default="std", help="(default: std)")
    parser.add_argument("--smoothing", type=float, default=0.0, help="from 0 to below 1")


def aggregation(args: Namespace) -> dict[str, Any]:
    """The options for `Runs.aggregate` among those of `add_aggregation`."""
    return {"center": args.center, "band": args.band, "smoothing": args.smoothing}


def _path(text: str) -> str:
    """A shell leaves the `~` in `--output=~/x` and in quotes, so it is expanded here."""
    return as_location(text, "a path")
