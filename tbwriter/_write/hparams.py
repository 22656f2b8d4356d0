"""`add_hparams`: find the run that can take a set of hyperparameters, and put it there.

TensorBoard shows only a run's first set, and an earlier process may have written one.
"""

import time
import zlib
from typing import Any

from tbwriter._errors import warn
from tbwriter._format.hparams import HPARAMS_TAG, hparams_value
from tbwriter._write.resumed_hparams import canonical, is_same_run
from tbwriter._write.run_writer import RunWriter
from tbwriter._write.tags import SCALARS


def add_hparams(
    run: RunWriter,
    hparams: dict[str, Any],
    metrics: dict[str, float],
    step: int | None,
    run_name: str | None,
) -> None:
    if run_name is None:
        known = bool(run.hparams)
        if takes(run, hparams):
            _store(run, hparams, metrics, step)
            return
        run_name = f"hparams-{zlib.crc32(canonical(hparams).encode()):08x}"
        if not known and not metrics:
            warn(
                f"{run.options.directory} holds an earlier run with other hyperparameters, under "
                f"which new scalars will be shown too; this set goes to the sub-run {run_name}. "
                "Give each run a directory of its own, as start_run does"
            )
    sub_run = run.sub_run(run_name)
    add_hparams(sub_run, hparams, metrics, step, None)
    sub_run.flush()


def takes(run: RunWriter, hparams: dict[str, Any]) -> bool:
    """Whether a set goes into the run itself, and not into a sub-run."""
    if not hparams:
        return True
    stored = stored_hparams(run)
    is_resumed = is_same_run(run, hparams, stored)
    return is_resumed or not stored or canonical(hparams) == canonical(stored)


def stored_hparams(run: RunWriter) -> dict[str, Any]:
    """The set that the run holds; empty if it has none."""
    if not run.hparams and not run.options.discards:
        if run.tags.kind_of(HPARAMS_TAG):  # it came as a ready-made summary
            run.buffer.flush()
        if stored := run.info.first_hparams():
            run.hparams = stored[0]
    return run.hparams


def _store(
    run: RunWriter, hparams: dict[str, Any], metrics: dict[str, float], step: int | None
) -> None:
    run.tags.claim((tag, SCALARS) for tag in metrics)
    if hparams and not run.hparams:
        value = hparams_value(hparams, now := time.time())
        run.hparams = hparams
        run.add_value(value, 0, now)
    last_steps: dict[str, int] = {}
    if metrics and step is None and not run.options.discards:
        run.buffer.flush()
        last_steps = run.info.refresh().last_steps
    for tag, number in metrics.items():
        # At step 0, a final metric would make the default loader erase the curve of its tag.
        run.scalars.add(tag, number, last_steps.get(tag, -1) + 1 if step is None else step)
