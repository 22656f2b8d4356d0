"""`system_metrics=True`: sample the probes into a sub-run that is known by its first record.

It has a thread of its own, so that a probe that hangs holds up no flush, and it never carries a
restart marker. A step is a second of the run's attempts, and counts on from the last one's.
"""

import contextlib
import dataclasses
import itertools
import os
import time
from collections.abc import Iterator
from functools import partial

from tbwriter._errors import warn
from tbwriter._format.status import SYSTEM, status_record
from tbwriter._read.run_info import RunInfo
from tbwriter._read.status import role_of
from tbwriter._signals import reraise_interrupt
from tbwriter._storage import join, store_of
from tbwriter._write import probes, process_hooks
from tbwriter._write.buffer import Buffer
from tbwriter._write.options import Options
from tbwriter._write.scalars import Scalars
from tbwriter._write.scheduler import Scheduler
from tbwriter._write.tags import TagBook

PERIOD_SECS = 10.0


class SystemMetrics:
    def __init__(self, run: Options) -> None:
        """Create the sub-run, and take the first sample."""
        directory = _choose_directory(run.directory)
        options = dataclasses.replace(run, directory=directory, raises=False)
        self._scheduler = Scheduler()
        self._buffer = Buffer(options, self._scheduler)
        self._scalars = Scalars(self._buffer, TagBook(), 0, options)
        self._failed: set[str] = set()
        last = RunInfo(directory).refresh().last_step
        self._step = -1 if last is None else last
        self._origin = time.monotonic() - (self._step + 1)
        self._probes: dict[str, probes.Probe] = {"CPU and memory": probes.ProcessTree()}
        if not store_of(directory).remote:
            self._probes["free space"] = partial(probes.free_space, run.directory)
        with self._warning_once("the GPUs"):
            self._probes.update(probes.gpu_probes())
        self._buffer.begin_with(status_record(time.time(), {"role": SYSTEM}))
        self._buffer.open()
        self._pid = os.getpid()
        self._is_on = True
        self.sample()
        self.start()

    def start(self) -> None:
        """Also when the run goes on after `close`, which trainers call after each stage."""
        if self._pid == os.getpid() and not process_hooks.is_ending():
            self._is_on = True
            self._scheduler.add(self.sample, PERIOD_SECS)

    def sample(self) -> None:
        values: dict[str, float] = {}
        for name, probe in self._probes.items():
            with self._warning_once(name):
                values |= probe()
        self._step = max(self._step + 1, round(time.monotonic() - self._origin))
        if self._is_on:
            self._scalars.log(values, self._step, None, "", False)

    def close(self) -> None:
        self._stop()
        self._buffer.close()

    def close_unattended(self) -> None:
        self._stop()
        self._buffer.close_unattended()

    def _stop(self) -> None:
        self._is_on = False
        self._scheduler.remove(self.sample)

    @contextlib.contextmanager
    def _warning_once(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reraise_interrupt(error)
            if name not in self._failed:
                self._failed.add(name)
                warn(f"system_metrics cannot measure {name}: {type(error).__name__}: {error}")


def _choose_directory(run: str) -> str:
    """`system`, unless the run has a sub-run of its own by that name."""
    names = itertools.chain([SYSTEM], (f"{SYSTEM}-{number}" for number in itertools.count(2)))
    directories = (join(run, name) for name in names)
    return next(each for each in directories if role_of(each) in (SYSTEM, None))
