"""Write a run for each group, with <tag>, <tag>/low, <tag>/high and <tag>/count."""

import os
from argparse import ArgumentParser, Namespace

from tbwriter._analysis.groups import group, names_in, with_inherited_hparams
from tbwriter._analysis.reduce import add_bands
from tbwriter._cli import arguments
from tbwriter._cli.output import counted, new_directory, printable, progress
from tbwriter._cli.sources import grouped_runs
from tbwriter._errors import NotFoundError
from tbwriter._experiment.run_names import run_name
from tbwriter._format.hparams import plain_hparams
from tbwriter._storage import store_of
from tbwriter._write.writer import SummaryWriter

EXAMPLE = "runs --by lr -o reduced"


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_path(parser)
    arguments.add_tags(parser)
    arguments.add_purge(parser)
    arguments.add_aggregation(parser)
    arguments.add_output_directory(parser)


def run(args: Namespace) -> None:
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
                add_bands(
                    writer, {names[id(run)]: run for run in members}, **arguments.aggregation(args)
                )
    print(printable(f"{counted(len(runs), 'run')} became {len(groups)} in {args.output}"))
