"""Start a run in a dated directory of its own."""

import os
import shlex
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from tbwriter._errors import BadValueError
from tbwriter._experiment.run_names import run_name
from tbwriter._experiment.scores import Scores, ScoreTracker
from tbwriter._format.hparams import plain_hparams
from tbwriter._ranks import job_rank
from tbwriter._storage import StrPath, as_local_path, as_location, join, store_of
from tbwriter._write.writer import SummaryWriter

_A3C_NAMES = {"initial_learning_rate": "lr", "hidden_sizes": "hs", "lstm_sizes": "lstms"}


def run_dir(
    root: StrPath,
    name: str,
    hparams: Any = None,
    tag: str = "",
    *,
    name_keys: Iterable[str] | None = None,
) -> Path:
    """Create and return `root/2026-12-25/14.05 name lr=0.0007 -- tag`, never an existing one.

    `hparams` is a mapping, an `argparse.Namespace` or a dataclass. `name_keys` picks those that
    go in the name; by default all do.
    """
    location = as_local_path(root, "root", "run_dir returns a Path (start_run takes URLs)")
    path = _wanted_path(location, name, plain_hparams(hparams), tag, name_keys)
    return Path(store_of(path).create_unique(path))


def start_run(
    root: StrPath,
    name: str,
    hparams: Any = None,
    tag: str = "",
    *,
    name_keys: Iterable[str] | None = None,
    **writer_options: Any,
) -> SummaryWriter:
    """Open a writer in a new `run_dir`, store all of `hparams`, and print how to watch the run."""
    location, plain = as_location(root, "root"), plain_hparams(hparams)
    path = _wanted_path(location, name, plain, tag, name_keys)
    return _start(location, path, plain, writer_options)


def setup_summaries(
    env_id: str, args: Any, root: StrPath = "runs"
) -> tuple[SummaryWriter, Callable[[Any, Any], Scores]]:
    """Start a run for an A3C-style script; return its writer and `record_score(score, global_t)`.

    The name shows `args.initial_learning_rate`, `args.hidden_sizes`, `args.lstm_sizes` and
    `args.tag`, each where present. All of `args` is stored as the run's hyperparameters.
    """
    try:
        plain = plain_hparams(args)
    except TypeError:
        if not hasattr(args, "__dict__") or hasattr(args, "parse_args"):
            raise
        fields = {key: getattr(args, key) for key in dir(args) if not key.startswith("_")}
        plain = plain_hparams({key: value for key, value in fields.items() if not callable(value)})
    named = {short: plain[key] for key, short in _A3C_NAMES.items() if plain.get(key) is not None}
    location = as_location(root, "root")
    path = _wanted_path(location, env_id, named, plain.get("tag"), None)
    writer = _start(location, path, plain, {})
    record = ScoreTracker(writer).record
    return writer, partial(_record_score, record)


def _record_score(record: Callable[[Any, Any], Scores], score: Any, global_t: Any) -> Scores:
    """`record` under the argument names that A3C scripts use. Unlike a closure, it pickles."""
    return record(score, global_t)


def _wanted_path(
    root: str, name: str, hparams: dict[str, Any], tag: Any, name_keys: Iterable[str] | None
) -> str:
    now = time.localtime()
    tag = "" if tag is None else str(tag)
    leaf = run_name(time.strftime("%H.%M", now), str(name), hparams, tag, name_keys)
    return join(join(root, time.strftime("%Y-%m-%d", now)), leaf)


def _start(root: str, path: str, hparams: dict[str, Any], options: dict[str, Any]) -> SummaryWriter:
    if options.get("ranks") == "each":
        raise BadValueError(
            'start_run cannot take ranks="each", since ranks cannot agree on a dated name; '
            'use ranks="zero", or give SummaryWriter a directory that all ranks know'
        )
    if options.get("ranks") == "zero" and job_rank() != 0:
        return SummaryWriter(path, **options)
    store = store_of(path)
    path = store.create_unique(path)
    try:
        writer = SummaryWriter(path, **options)
    except (TypeError, ValueError):
        if not store.remote:
            os.rmdir(path)
        raise
    writer.add_hparams(hparams)
    writer.flush()
    logdir = os.path.join(os.curdir, root) if not root or root.startswith(("-", "~")) else root
    print(f"Logging to {writer.log_dir}\nWatch with: tensorboard --logdir {shlex.quote(logdir)}")
    return writer
