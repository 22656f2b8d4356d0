"""`add_hparams`: find the run that can take a set of hyperparameters, and put it there.

TensorBoard shows only a run's first set, and an earlier process may have written one. So this
is the one place where the writer looks at what a run already holds.
"""

import contextlib
import json
import time
import zlib
from collections.abc import Collection, Iterator
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event

from tbwriter._errors import warn
from tbwriter._format.hparams import hparams_value
from tbwriter._format.records import Records
from tbwriter._format.scalar_decoder import ScalarDecoder
from tbwriter._format.scanner import Scanner
from tbwriter._storage import event_files, store_of
from tbwriter._write.scalar_writer import ScalarWriter
from tbwriter._write.tags import SCALARS


def add_session(
    writer: ScalarWriter,
    hparams: dict[str, Any],
    metrics: dict[str, float],
    step: int | None,
    run_name: str | None,
) -> None:
    if run_name is None:
        known = bool(writer._hparams)
        if _fits(hparams, stored_hparams(writer)):
            _store(writer, hparams, metrics, step)
            return
        run_name = f"hparams-{zlib.crc32(_canonical(hparams).encode()):08x}"
        if not known and not metrics:
            warn(
                f"{writer.log_dir} holds an earlier run with other hyperparameters, under which "
                f"new scalars will be shown too; this set goes to the sub-run {run_name}. "
                "Give each run a directory of its own, as start_run does"
            )
    with writer._sub_run(run_name) as sub_run:  # closed again, or a sweep would run out of files
        add_session(sub_run, hparams, metrics, step, None)


def stored_hparams(writer: ScalarWriter) -> dict[str, Any]:
    """The set that the writer's run holds; empty if it has none."""
    if not writer._hparams:
        decoder = ScalarDecoder()
        sets = (decoder.decode(records)[2].hparams for records in _batches(writer))
        writer._hparams = next(filter(None, sets), {})
    return writer._hparams


def _store(
    writer: ScalarWriter, hparams: dict[str, Any], metrics: dict[str, float], step: int | None
) -> None:
    writer._tags.claim((tag, SCALARS) for tag in metrics)
    if hparams and not writer._hparams:
        event = Event(wall_time=time.time())
        event.summary.value.append(hparams_value(hparams, event.wall_time))
        writer._hparams = hparams
        writer._add_event(event)
    last_steps = _last_steps(writer, metrics) if metrics and step is None else {}
    for tag, value in metrics.items():
        # At step 0, a final metric would make the default loader erase the curve of its tag.
        after_curve = last_steps.get(tag, -1) + 1
        writer.add_scalar(tag, value, after_curve if step is None else step)


def _fits(hparams: dict[str, Any], stored: dict[str, Any]) -> bool:
    return not hparams or not stored or _canonical(hparams) == _canonical(stored)


def _canonical(hparams: dict[str, Any]) -> str:
    return json.dumps(hparams, sort_keys=True)  # unlike `==`, NaN equals NaN and 1 is not True


def _last_steps(writer: ScalarWriter, tags: Collection[str]) -> dict[str, int]:
    decoder, last_steps = ScalarDecoder(), {}
    for records in _batches(writer):
        points = decoder.decode(records)[0]
        for tag_id, (tag, _) in enumerate(decoder.tags):
            if tag in tags and len(steps := points.steps[points.tag_ids == tag_id]):
                last_steps[tag] = int(steps[-1])
    return last_steps


def _batches(writer: ScalarWriter) -> Iterator[Records]:
    """All the intact records of the writer's run."""
    if writer._options.discards:
        return
    writer._spool.flush()
    files = []
    with contextlib.suppress(OSError):  # what cannot be read is not in the dashboard either
        files = event_files(writer._options.directory)
    for file in files:
        with contextlib.suppress(OSError), store_of(file).open(file) as (read, size):
            yield from (
                piece for _, piece in Scanner().scan(read, size) if isinstance(piece, Records)
            )
