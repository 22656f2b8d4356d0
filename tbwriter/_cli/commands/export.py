"""Write the points as a table: run, tag, step, wall_time, value."""

import os
import sys
from argparse import ArgumentParser, Namespace
from itertools import chain
from operator import itemgetter

from tbwriter._analysis import export as tables
from tbwriter._cli import arguments
from tbwriter._cli.output import new_file
from tbwriter._cli.sources import each_run
from tbwriter._errors import check_choice
from tbwriter._read.query import Query

EXAMPLE = "runs --tags score loss -o points.parquet"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_runs(parser)
    arguments.add_tags(parser)
    arguments.add_purge(parser)
    parser.add_argument("--wide", action="store_true", help="a row per step and a column per tag")
    arguments.add_output(
        parser, "FILE", ".csv, .jsonl, .parquet or .npz (default: CSV on stdout)", required=False
    )


def run(args: Namespace) -> None:
    to_stdout = args.output in (None, "-")
    extension = ".csv" if to_stdout else os.path.splitext(args.output)[1].lower()
    check_choice("the extension of -o", extension, list(tables.WRITERS))
    query = Query.of(args.tags, args.purge)
    runs = each_run(args, query)
    if args.wide:  # the columns must be known before the first row, which takes a pass of its own
        first_pass = each_run(args, query, "ignore")
        tags = set(chain.from_iterable(map(itemgetter(1), first_pass)))
        table = tables.wide_table(runs, sorted(tags))
    else:
        table = tables.long_table(runs)
    if to_stdout:
        tables.write_csv(table, sys.stdout.buffer)
    else:
        with new_file(args.output) as file:
            tables.WRITERS[extension](table, file)
