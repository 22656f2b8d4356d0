"""The core of `SummaryWriter`: its life cycle, and the three calls that log scalars.

Each call checks and captures its values, and hands them to the spool. The fast paths check by
packing: `struct` refuses a step that is no int64 and a value beyond float32, and whatever it
refuses takes the careful path, which converts it or names the fault.
"""

import dataclasses
import os
import reprlib
import struct
import threading
from collections.abc import Callable, Iterator, Mapping
from time import time
from typing import Any, Literal, TypeVar

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from tbwriter._errors import BadTypeError, BadValueError, for_each
from tbwriter._format.arrays import Array
from tbwriter._format.events import restart_records
from tbwriter._format.records import frame
from tbwriter._format.safety import check_event
from tbwriter._format.scalar_encoder import (
    ROW,
    Style,
    encode_double,
    encode_series,
    pack_ids,
    row_format,
)
from tbwriter._storage import StrPath, event_files, join
from tbwriter._values import (
    PLAIN_NUMBERS,
    REFUSALS,
    as_float,
    as_real_array,
    as_step,
    as_steps,
    as_tag,
    as_wall_time,
    flatten,
    only_item,
)
from tbwriter._write.options import DEFAULT_FLUSH_SECS, Options, choose_log_dir, make_options
from tbwriter._write.spool import WriteThrough
from tbwriter._write.tags import SCALARS, TagBook
from tbwriter._write.timer import Timer

_Self = TypeVar("_Self", bound="ScalarWriter")
_Layout = tuple[Callable[..., bytes], bytes]  # how to pack a row for some keys, and their ids

_pack_row = ROW.pack
_all_plain = PLAIN_NUMBERS.issuperset
_MAX_LAYOUTS = 256
_SERIES_BYTES = 1 << 19  # encoded at a time, so as to stay in the processor's cache
_PER_PROCESS = ("_timer", "_spool", "_rows", "_ids", "_tensor_ids", "_layouts", "_sub_runs")


class ScalarWriter:
    def __init__(
        self,
        log_dir: StrPath | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = DEFAULT_FLUSH_SECS,
        filename_suffix: str = "",
        *,
        logdir: StrPath | None = None,
        on_error: Literal["raise", "warn"] = "raise",
        ranks: Literal["zero", "each"] | None = None,
    ) -> None:
        """Open a new event file in a run directory.

        Args:
            log_dir: a path or an fsspec URL; by default `runs/<date>_<host><comment>`.
            comment: ends the default directory's name.
            purge_step: for a resumed run, the first step that will be logged again.
            max_queue: accepted for compatibility; it has no effect.
            flush_secs: the longest that a point waits to reach the operating system; 0 for not
                at all. For a URL the default is 60.
            filename_suffix: ends the event file's name.
            logdir: tensorboardX's spelling of `log_dir`.
            on_error: whether a failed write raises, or warns and lets training go on.
            ranks: in a distributed job, "zero" writes on rank 0 only, and "each" gives every
                rank a sub-run.
        """
        log_dir = choose_log_dir(log_dir, logdir, comment, ranks)
        options = make_options(log_dir, flush_secs, filename_suffix, on_error, ranks)
        restart = None if purge_step is None else as_step(purge_step, "purge_step")
        self._begin(log_dir, options, restart, Timer(options.flush_secs))
        self._spool.open()
        if restart is not None:
            self._marking_pid, self._restart_name = os.getpid(), f".resumed{os.urandom(4).hex()}"
            self._spool.put([restart_records(time(), restart)])
            self._spool.flush()

    def _begin(self, log_dir: str, options: Options, purge_step: int | None, timer: Timer) -> None:
        self.log_dir = log_dir
        self.purge_step = purge_step
        self._options = options
        self._tags = TagBook()
        self._hparams: dict[str, Any] = {}
        self._companions: dict[type, Any] = {}  # what all users of this writer must share
        self._next_step = purge_step or 0
        self._marking_pid = 0  # of the one process that may mark the restart
        self._restart_name = ""  # in the name of each sub-run's file since the restart
        self._attach(timer)

    def _attach(self, timer: Timer) -> None:
        """Make the attributes in `_PER_PROCESS`."""
        self._timer = timer
        self._ids: dict[str, int] = {}
        self._tensor_ids: dict[str, int] = {}
        self._layouts: dict[tuple[Any, ...], _Layout] = {}
        self._sub_runs: dict[str, ScalarWriter] = {}
        self._spool = self._options.make_spool(timer)
        self._rows = self._spool.rows if self._options.flush_secs else WriteThrough(self._spool)

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log one number: a Python or NumPy number, or a one-element array or tensor.

        It is stored as float32. `double_precision` stores the float64 too, for `read_tb`.
        `new_style` stores it as a tensor, as TensorFlow 2 does.
        """
        if type(scalar_value) is not float and type(scalar_value) not in PLAIN_NUMBERS:
            scalar_value = _as_value(tag, scalar_value)
        if walltime is None and not new_style and not double_precision:
            try:
                row = _pack_row(time(), global_step, self._ids[tag], scalar_value)
            except (KeyError, struct.error, *REFUSALS):
                pass  # a new tag, or something that the careful path must convert or name
            else:
                self._rows.append(row)
                if len(self._rows) > self._spool.limit:
                    self._spool.attend()
                return
        self._add_carefully(tag, scalar_value, global_step, walltime, new_style, double_precision)

    def _add_carefully(
        self, tag: str, value: Any, step: Any, walltime: Any, as_tensor: bool, double: bool
    ) -> None:
        ids = self._tensor_ids if as_tensor else self._ids
        if type(tag) is not str or tag not in ids:
            tag = as_tag(tag)
        value = _as_value(tag, value)
        step, walltime = check_moment(tag, step, walltime)
        if double:
            self._tags.claim([(tag, SCALARS)])
            narrow = self._tags.narrow(tag, value, kept=True)
            self._spool.put([encode_double(tag, walltime, step, narrow, value)])
            return
        if tag not in ids:
            self._tags.claim([(tag, SCALARS)])
            ids[tag] = self._spool.encoder.add_tag(tag, Style.TENSOR if as_tensor else Style.SIMPLE)
        self._rows.append(_pack_row(walltime, step, ids[tag], self._tags.narrow(tag, value)))
        if len(self._rows) > self._spool.limit:
            self._spool.attend()

    def log(
        self, values: Mapping[str, Any], step: Any = None, *, walltime: float | None = None
    ) -> None:
        """Log several numbers at one step. Nested mappings give tags such as `lr/actor`.

        Without `step`, it counts on from the step of the last `log`.
        """
        if type(values) is not dict and not isinstance(values, Mapping):
            raise BadTypeError(
                f"log takes a mapping of tags to numbers, not {reprlib.repr(values)}"
            )
        tags, numbers = tuple(values), tuple(values.values())
        if not _all_plain(map(type, numbers)):
            leaves = flatten(values)
            tags = tuple([tag for tag, _ in leaves])
            numbers = tuple([_as_value(tag, value) for tag, value in leaves])
        if step is not None and type(step) is not int:
            step = as_step(step, f"the step of {reprlib.repr(tags)}")
        if walltime is not None:
            walltime = as_wall_time(walltime, f"the walltime of {reprlib.repr(tags)}")
        with self._spool.destination.lock:
            self._add_row(tags, numbers, self._next_step if step is None else step, walltime, True)

    def _add_row(
        self,
        tags: tuple[Any, ...],
        numbers: tuple[Any, ...],
        step: int,
        walltime: float | None = None,
        counted: bool = False,
    ) -> None:
        """Log plain numbers, all or none. Needs the lock, for the step counter and the limit."""
        walltime = time() if walltime is None else walltime
        try:
            pack, ids = self._layouts[tags]
            row = pack(walltime, step, ids, *numbers)
        except (KeyError, OverflowError, struct.error):
            row = self._pack_carefully(tags, numbers, step, walltime)
        if counted:
            self._next_step = step + 1
        spool = self._spool
        if tags:
            self._rows.append(row)
            spool.limit -= len(tags) - 1  # the limit counts rows, and this one weighs more
        if len(self._rows) > spool.limit:
            spool.attend()

    def _pack_carefully(
        self, keys: tuple[Any, ...], numbers: tuple[Any, ...], step: int, walltime: float
    ) -> bytes:
        tags = [key if key in self._ids else as_tag(key) for key in keys]
        floats = list(map(_as_value, tags, numbers))
        as_step(step, f"the step of {reprlib.repr(keys)}")
        self._tags.claim((tag, SCALARS) for tag in tags)
        for tag in tags:
            if tag not in self._ids:
                self._ids[tag] = self._spool.encoder.add_tag(tag, Style.SIMPLE)
        if len(self._layouts) >= _MAX_LAYOUTS:
            self._layouts.clear()
        pack, ids = row_format(len(tags)).pack, pack_ids([self._ids[tag] for tag in tags])
        self._layouts[keys] = pack, ids
        return pack(walltime, step, ids, *map(self._tags.narrow, tags, floats))

    def add_series(
        self,
        tag: str,
        values: Any,
        steps: Any,
        *,
        walltimes: Any = None,
        double_precision: bool = False,
    ) -> None:
        """Log a whole curve. `steps` is an array or a `range`, as long as `values`."""
        tag = as_tag(tag)
        values = as_real_array(values, f"the values of {tag!r}")
        if isinstance(steps, range) and steps[values.size :]:  # too long, perhaps for memory too
            raise BadValueError(f"{tag!r} has {values.size} values, and more steps: {steps}")
        columns = {
            "values": values,
            "steps": as_steps(steps, f"the steps of {tag!r}"),
        }
        if walltimes is not None:
            times = as_real_array(walltimes, f"the walltimes of {tag!r}")
            if not np.isfinite(times).all():
                raise BadValueError(f"the walltimes of {tag!r} must be finite")
            columns["walltimes"] = times
        shapes = {name: column.shape for name, column in columns.items()}
        if len(set(shapes.values())) > 1 or columns["values"].ndim != 1:
            raise BadValueError(
                f"the arrays of {tag!r} must be one-dimensional and of equal length, "
                f"but their shapes are {shapes}"
            )
        self._tags.claim([(tag, SCALARS)])
        with np.errstate(over="ignore", invalid="ignore"):
            columns["narrow"] = narrow = columns["values"].astype(np.float32, copy=False)
        infinite = columns["values"][np.isinf(narrow)]
        for too_large in infinite[np.isfinite(infinite)][:1]:
            self._tags.narrow(tag, float(too_large), kept=double_precision)
        self._spool.put(_series_records(tag, columns, double_precision))

    def _add_event(self, event: Event) -> None:
        """Check and queue any other event."""
        claims = check_event(event, self._tags.kind_of)
        try:
            record = frame(event.SerializeToString())
        except ValueError as error:
            raise BadValueError(f"cannot log {[tag for tag, _ in claims]}: {error}") from error
        self._tags.claim(claims)
        self._spool.put([record])

    def flush(self, sync: bool = False) -> None:
        """Hand every point to the operating system; with `sync`, to the disk.

        It is safe to call from a signal handler.
        """
        if self._sub_runs:
            for_each([*self._sub_runs.values(), self], lambda run: run._spool.flush(sync=sync))
        else:
            self._spool.flush(sync=sync)

    def close(self) -> None:
        """Flush, close the file and end the timer. Logging again opens a new file."""
        for_each([*self._sub_runs.values(), self], lambda run: run._spool.close())

    def _flush_if_quick(self) -> None:
        """For trainers that would flush all the time. Uploads are left to the timer."""
        if not self._spool.destination.slow:
            self.flush()

    def _lock(self) -> "threading.RLock":
        """Hold it to keep other threads' calls out of a series of calls. A fork renews it."""
        return self._spool.destination.lock

    def _sub_run(self, name: str) -> "ScalarWriter":
        """The writer of a run below this one. It shares this writer's thread."""
        with self._lock():
            if name not in self._sub_runs:
                writer = object.__new__(ScalarWriter)
                options = dataclasses.replace(
                    self._options,
                    directory=join(self._options.directory, name),
                    suffix=self._restart_name + self._options.suffix,
                )
                writer._begin(join(self.log_dir, name), options, None, self._timer)
                self._sub_runs[name] = writer
                if self.purge_step is not None and self._may_mark(options.directory):
                    writer._spool.begin_with(restart_records(time(), self.purge_step))
        return self._sub_runs[name]

    def _may_mark(self, sub_run: str) -> bool:
        """Not after a child or a copy has written there: the marker would purge its points."""
        if self._marking_pid != os.getpid():
            return False
        try:
            names = list(map(os.path.basename, event_files(sub_run)))
        except OSError as error:  # if the store does not answer, assume an earlier run
            return not isinstance(error, FileNotFoundError)
        return bool(names) and not any(self._restart_name in name for name in names)

    def get_logdir(self) -> str:
        return self.log_dir

    @property
    def logdir(self) -> str:
        """tensorboardX's spelling of `log_dir`."""
        return self.log_dir

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_spool"):  # not if the constructor refused its arguments
            self._spool.close_unattended()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in _PER_PROCESS}
        return state | {"_marking_pid": 0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self._attach(Timer(self._options.flush_secs))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.log_dir!r})"


def check_moment(tag: str, step: Any, walltime: Any) -> tuple[int, float]:
    """The step and the wall time of a call."""
    if walltime is None and (step is None or (type(step) is int and step.bit_length() < 64)):
        return step or 0, time()
    return as_step(step, f"the step of {tag!r}"), as_wall_time(walltime, f"the walltime of {tag!r}")


def _as_value(tag: object, value: Any) -> float:
    number = value if type(value) is float else only_item(value)
    return number if type(number) is float else as_float(value, f"the value of {tag!r}")


def _series_records(tag: str, columns: dict[str, Array], double: bool) -> Iterator[bytearray]:
    now, stride = time(), max(_SERIES_BYTES // (len(tag) + 48), 1)
    for start in range(0, len(columns["steps"]), stride):
        part = {name: column[start : start + stride] for name, column in columns.items()}
        times = part["walltimes"].astype(np.float64) if "walltimes" in part else now
        doubles = part["values"].astype(np.float64) if double else None
        yield encode_series(tag, times, part["steps"], part["narrow"], doubles)
