"""The commands that make a file or a directory."""

import os
import sys
from argparse import Namespace
from itertools import chain
from operator import itemgetter
from typing import Any

from tbwriter._analysis import export as tables
from tbwriter._analysis.groups import group, names_in, with_inherited_hparams
from tbwriter._analysis.reduce import add_bands
from tbwriter._cli.output import counted, new_directory, new_file, printable, progress
from tbwriter._cli.sources import all_files, each_run, grouped_runs, refuse_other_file
from tbwriter._edit import convert as text_logs
from tbwriter._errors import Error, NotFoundError, check_choice, require, warn
from tbwriter._experiment.run_names import run_name
from tbwriter._format.hparams import plain_hparams
from tbwriter._read.audit import audit
from tbwriter._series import Damage
from tbwriter._storage import store_of
from tbwriter._storage.disk import make_directory
from tbwriter._write.writer import SummaryWriter


def export(args: Namespace) -> None:
    """Write the points as a table: run, tag, step, wall_time, value."""
    to_stdout = args.output in (None, "-")
    extension = ".csv" if to_stdout else os.path.splitext(args.output)[1].lower()
    check_choice("the extension of -o", extension, list(tables.WRITERS))
    runs = each_run(args.path, args.tags, args.purge)
    if args.wide:  # the columns must be known before the first row, which takes a pass of its own
        first_pass = each_run(args.path, args.tags, args.purge, "ignore")
        tags = set(chain.from_iterable(map(itemgetter(1), first_pass)))
        table = tables.wide_table(runs, sorted(tags))
    else:
        table = tables.long_table(runs)
    if to_stdout:
        tables.write_csv(table, sys.stdout.buffer)
    else:
        with new_file(args.output) as file:
            tables.WRITERS[extension](table, file)


def plot(args: Namespace) -> None:
    """Draw a tag's curve and band for each group of runs."""
    require("matplotlib", "plot").use("agg")
    extension = os.path.splitext(args.output)[1].lower()
    check_choice("the extension of -o", extension, (".png", ".pdf", ".svg", ".jpg", ".jpeg"))
    # Time counts from a run's first point of any tag.
    runs = grouped_runs(args.path, None if args.x == "time" else [args.tag], args.purge, args.by)
    axes = runs.plot(args.tag, args.by, x=args.x, **_aggregation(args))
    with new_file(args.output) as file:
        axes.figure.savefig(file, format=extension[1:], dpi=200)


def reduce(args: Namespace) -> None:
    """Write a run for each group, with <tag>, <tag>/low, <tag>/high and <tag>/count."""
    runs = grouped_runs(args.path, args.tags, args.purge, args.by)
    members_by_name = with_inherited_hparams(runs)
    names = {id(run): name for name, run in members_by_name.items()}
    groups = group(filter(None, members_by_name.values()), args.by)
    if not groups:
        raise NotFoundError(f"there are no scalars in {args.path}")
    with new_directory(args.output) as directory:
        for key, members in progress(groups.items(), len(groups), "group"):
            hparams = dict(zip(names_in(args.by), key, strict=True))
            name = run_name("", "" if hparams else "all", plain_hparams(hparams), "", None)
            path = store_of(directory).create_unique(os.path.join(directory, name))
            with SummaryWriter(path) as writer:
                writer.add_hparams(hparams)
                add_bands(writer, {names[id(run)]: run for run in members}, **_aggregation(args))
    print(printable(f"{counted(len(runs), 'run')} became {len(groups)} in {args.output}"))


def _aggregation(args: Namespace) -> dict[str, Any]:
    return {"center": args.center, "band": args.band, "smoothing": args.smoothing}


def repair(args: Namespace) -> None:
    """Copy every intact record, so that TensorBoard loads it all. The original is not touched."""
    files, unlisted = all_files(args.path)
    places = len(unlisted)
    for damage in unlisted:
        print(printable(f"damaged: {damage}"), file=sys.stderr)
    with new_directory(args.output) as directory:
        for name, file in progress(files, len(files), "file"):
            path = os.path.join(directory, name)
            make_directory(os.path.dirname(path))
            with open(path, "xb") as copy:
                for piece in audit(file):
                    if isinstance(piece, Damage):
                        refuse_other_file(args.path, piece)
                        places += 1
                        print(printable(f"damaged: {piece}"), file=sys.stderr)
                    else:
                        copy.write(piece)
    copied, left_out = counted(len(files), "file"), counted(places, "damaged place")
    print(printable(f"{copied} copied to {args.output}, {left_out} left out"))


def convert(args: Namespace) -> int:
    """Turn progress.csv, progress.json and monitor files into event files."""
    runs = text_logs.find_text_logs(args.path)
    if not runs:
        raise NotFoundError(f"there are no progress or monitor files in or below {args.path}")
    notes, errors = {}, []
    with new_directory(args.output) as directory:
        for name in progress(runs, len(runs), "run"):
            try:
                logs = text_logs.read_text_logs(*runs[name], args.step_key)
            except Error as error:
                errors.append(error)
            else:
                notes[name] = text_logs.write_run(logs, os.path.join(directory, name))
        if not notes:
            raise errors[0]
    for failure in errors:
        warn(f"left out a run: {failure}")
    for name, note in notes.items():
        print(printable(f"{os.path.normpath(os.path.join(args.output, name))}: {note}"))
    return 1 if errors else 0
