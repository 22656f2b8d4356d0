"""Follow live runs, and print each tag's newest value when it changes. Ctrl-C ends it."""

import time
from argparse import ArgumentParser, Namespace

from tbwriter._cli import arguments
from tbwriter._cli.output import print_rows
from tbwriter._errors import NotFoundError, StorageError, warn
from tbwriter._read.discovery import find_runs
from tbwriter._read.query import Query
from tbwriter._read.tail import Follower
from tbwriter._signals import reraise_interrupt

EXAMPLE = "runs --tags loss"
_RESCAN_SECS = 5.0  # between looks for new runs


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_path(parser)
    arguments.add_tags(parser)
    arguments.add_interval(parser, 1)
    parser.add_argument("--once", action="store_true", help="print the newest values and end")


def run(args: Namespace) -> None:
    query = Query.of(args.tags, "marked")
    tails = {name: Follower(where, query) for name, where in find_runs(args.path).items()}
    if not _print_news(tails, restarts=False):
        warn(f"{args.path} has no {'such ' if args.tags else ''}points yet")
    last_scan = time.monotonic()
    while not args.once:
        time.sleep(args.interval)
        try:
            if not tails or time.monotonic() - last_scan >= _RESCAN_SECS:
                last_scan = time.monotonic()
                for name, where in find_runs(args.path).items():
                    if name not in tails:
                        tails[name] = Follower(where, query)
        except (StorageError, NotFoundError) as error:
            reraise_interrupt(error)
            warn(f"{error}; still trying")
        _print_news(tails, restarts=True)


def _print_news(tails: dict[str, Follower], *, restarts: bool) -> bool:
    rows = []
    for name, follower in tails.items():
        try:
            new = follower.poll()
        except StorageError as error:
            reraise_interrupt(error)
            warn(f"{error}; still trying")
            continue
        run = [] if list(tails) == ["."] else [name]
        rows += [[*run, "(restarted)", f"step {step}", ""] for step in new.restarts if restarts]
        rows += [[*run, tag, f"step {s.step[-1]}", str(s.value[-1])] for tag, s in new.items()]
    print_rows(rows)
    return bool(rows)
