"""The commands and their arguments."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn, get_args

import tbwriter
from tbwriter._analysis.bands import AXES, CENTERS, SPREADS
from tbwriter._cli import looking, making
from tbwriter._read.query import Purge
from tbwriter._storage import as_location


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tbwriter",
        description="Look at, export and mend TensorBoard logs.",
        epilog="example: tbwriter ls runs",
    )
    parser.add_argument("--version", action="version", version=tbwriter.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, function: Callable[[Any], int | None], example: str) -> Any:
        command = commands.add_parser(
            name,
            help=function.__doc__,
            description=function.__doc__,
            epilog=f"example:\n  tbwriter {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.set_defaults(command=function)
        command.add_argument("path", metavar="PATH", type=_path, help="a directory, file or URL")
        return command

    ls = add("ls", looking.ls, "runs --tags 'score*'")
    _add_selection(ls)
    ls.add_argument("--json", action="store_true", help="print JSON, for scripts")

    export = add("export", making.export, "runs --tags score loss -o points.parquet")
    _add_selection(export)
    export.add_argument("--wide", action="store_true", help="a row per step and a column per tag")
    export.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help=".csv, .jsonl, .parquet or .npz (default: CSV on stdout)",
    )

    plot = add("plot", making.plot, "runs --tag score --by lr -o score.png")
    plot.add_argument("--tag", required=True, help="the tag to draw")
    plot.add_argument("--x", choices=AXES, default="step", help="the x axis (default: step)")
    _add_purge(plot)
    _add_aggregation(plot)
    plot.add_argument("-o", "--output", metavar="FILE", required=True, help=".png, .pdf or .svg")

    reduce = add("reduce", making.reduce, "runs --by lr -o reduced")
    _add_selection(reduce)
    _add_aggregation(reduce)
    _add_folder(reduce)

    tail = add("tail", looking.tail, "runs --tags loss")
    _add_tags(tail)
    tail.add_argument(
        "--interval", type=_seconds, default=1.0, help="seconds between looks (default: 1)"
    )
    tail.add_argument("--once", action="store_true", help="print the newest values and end")

    add("check", looking.check, "runs")
    _add_folder(add("repair", making.repair, "runs -o repaired"))

    convert = add("convert", making.convert, "old_logs --step-key total_timesteps -o runs")
    convert.add_argument(
        "--step-key",
        metavar="COLUMN",
        help="the column that holds the step (default: total timesteps, or the row number)",
    )
    _add_folder(convert)
    return parser


def _add_tags(command: Any) -> None:
    command.add_argument(
        "--tags", nargs="+", action="extend", metavar="TAG", help="names or globs (default: all)"
    )


def _add_purge(command: Any) -> None:
    command.add_argument(
        "--purge",
        choices=get_args(Purge),
        default="marked",
        help="which points of a resumed run to drop (default: marked)",
    )


def _add_selection(command: Any) -> None:
    _add_tags(command)
    _add_purge(command)


def _add_aggregation(command: Any) -> None:
    command.add_argument(
        "--by", nargs="+", action="extend", metavar="NAME", help="hyperparameters that make a group"
    )
    command.add_argument("--center", choices=CENTERS, default="mean", help="(default: mean)")
    command.add_argument("--band", choices=SPREADS, default="std", help="(default: std)")
    command.add_argument("--smoothing", type=float, default=0.0, help="from 0 to below 1")


def _add_folder(command: Any) -> None:
    command.add_argument(
        "-o", "--output", metavar="DIR", required=True, help="a new or empty directory"
    )


def _path(text: str) -> str:
    return as_location(text, "PATH")


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) < 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds above 0")
    return seconds
