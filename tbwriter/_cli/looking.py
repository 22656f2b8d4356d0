"""The commands that only print."""

import json
import math
import time
from argparse import Namespace
from typing import Any

from tbwriter._analysis.groups import differing, flat
from tbwriter._cli.output import counted, print_rows, printable, progress
from tbwriter._cli.sources import all_files, each_run
from tbwriter._errors import NotFoundError, StorageError, warn
from tbwriter._read.audit import audit
from tbwriter._read.discovery import find_runs
from tbwriter._read.tail import Tail
from tbwriter._series import Damage, Run

_RESCAN_SECS = 5.0  # how often `tail` looks for new runs


def ls(args: Namespace) -> None:
    """List runs, the hyperparameters that differ, and each tag's count and last value."""
    runs = {name: _describe(run) for name, run in each_run(args.path, args.tags, args.purge)}
    if args.json:
        print(
            json.dumps([_valid_json({"run": name} | run) for name, run in runs.items()], indent=2)
        )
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


def _valid_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become the strings that JavaScript reads as such."""
    if isinstance(value, dict):
        return {key: _valid_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_valid_json, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def tail(args: Namespace) -> None:
    """Follow live runs, and print each tag's newest value when it changes. Ctrl-C ends it."""
    tails = {name: Tail(where, args.tags) for name, where in find_runs(args.path).items()}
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
                        tails[name] = Tail(where, args.tags)
        except (StorageError, NotFoundError) as error:
            warn(f"{error}; still trying")
        _print_news(tails, restarts=True)


def _print_news(tails: dict[str, Tail], *, restarts: bool) -> bool:
    rows = []
    for name, follower in tails.items():
        try:
            new = follower.poll()
        except StorageError as error:
            warn(f"{error}; still trying")
            continue
        run = [] if list(tails) == ["."] else [name]
        rows += [[*run, "(restarted)", f"step {step}", ""] for step in new.restarts if restarts]
        rows += [[*run, tag, f"step {s.step[-1]}", str(s.value[-1])] for tag, s in new.items()]
    print_rows(rows)
    return bool(rows)


def check(args: Namespace) -> int:
    """Verify every record. Report damage, with exit status 1, and list cut-off tails."""
    files, unlisted = all_files(args.path)
    args.damaged_places = len(unlisted)  # kept there, as `main` needs it if the pipe closes
    for damage in unlisted:
        print(printable(f"damaged: {damage}"))
    for _, file in progress(files, len(files), "file"):
        for piece in audit(file):
            if isinstance(piece, Damage):
                args.damaged_places += 1
                print(printable(f"damaged: {piece}"))
        offset, length = file.cut_tail
        if length:
            where = f"{file.location}: {length} bytes at offset {offset}"
            print(printable(f"cut off: {where}: still being written, or its writer was killed"))
    print(f"{counted(len(files), 'file')} checked, {counted(args.damaged_places, 'damaged place')}")
    return 1 if args.damaged_places else 0
