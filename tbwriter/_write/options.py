"""A writer's options, checked once, and the destination that they describe."""

import math
import os
import time
from dataclasses import dataclass

from tbwriter._errors import BadValueError, check_choice
from tbwriter._ranks import job_rank, numbered_rank
from tbwriter._storage import StrPath, as_location, host_name, is_on_bucket_mount, join, store_of
from tbwriter._values import as_float, as_utf8
from tbwriter._write import process_hooks
from tbwriter._write.bucket_mount import BucketMount
from tbwriter._write.destination import Destination, Notify
from tbwriter._write.local_file import LocalFile
from tbwriter._write.object_store import ObjectStore


class _Default(float):
    """A number that shows in a signature as itself, and can be told from one that was passed."""


DEFAULT_FLUSH_SECS = _Default(1.0)
_REMOTE_FLUSH_SECS = 60.0


@dataclass(frozen=True)
class Options:
    """Where and how a run is written. Pickles hold it, so a new field needs a default."""

    directory: str  # absolute, or a URL
    flush_secs: float
    suffix: str
    raises: bool
    discards: bool  # as on the ranks that `ranks="zero"` silences, or with `write_to_disk=False`
    keep_open: bool = True  # whether a local file stays open between writes
    non_blocking: bool = False
    paced: bool = False  # whether the timer may slow down on a bucket mount

    def make_destination(self, backlog: bytearray, notify: Notify) -> Destination:
        if self.discards:
            return Destination(backlog)
        if store_of(self.directory).remote:
            return ObjectStore(backlog, self.directory, self.suffix)
        if is_on_bucket_mount(self.directory):
            return BucketMount(backlog, self.directory, self.suffix, notify, paced=self.paced)
        return LocalFile(backlog, self.directory, self.suffix, notify, keep_open=self.keep_open)

    def prepare(self) -> None:
        """Load the store's client. An unknown scheme or a missing package is refused here."""
        if not self.discards:
            store_of(self.directory).check(self.directory)
            process_hooks.exit_before_thread_pools()


def choose_log_dir(
    log_dir: StrPath | None, logdir: StrPath | None, comment: str, ranks: str | None
) -> str:
    check_choice("ranks", ranks, (None, "zero", "each"))
    if log_dir is not None and logdir is not None:
        raise BadValueError("give log_dir or logdir, not both")
    given = logdir if log_dir is None else log_dir
    location = "" if given is None else as_location(given, "log_dir")
    if ranks == "each":
        if not location:
            raise BadValueError('ranks="each" needs a log_dir that all ranks share')
        return join(location, f"rank{numbered_rank()}")
    as_utf8(comment, "comment")
    return location or os.path.join(
        "runs", f"{time.strftime('%b%d_%H-%M-%S')}_{host_name()}{comment}"
    )


def make_options(
    log_dir: str, flush_secs: float, suffix: str, on_error: str, ranks: str | None
) -> Options:
    check_choice("on_error", on_error, ("raise", "warn"))
    if {*b"/\\\0"} & {*as_utf8(suffix, "filename_suffix")}:
        raise BadValueError(f"filename_suffix must not hold a slash or NUL: {suffix!r}")
    store = store_of(log_dir)
    paced = flush_secs is DEFAULT_FLUSH_SECS and (store.remote or is_on_bucket_mount(log_dir))
    if paced:
        flush_secs = _REMOTE_FLUSH_SECS
    seconds = as_float(flush_secs, "flush_secs")
    if math.isnan(seconds) or seconds < 0:
        raise BadValueError(f"flush_secs must be 0 or more, not {seconds}")
    return Options(
        directory=store.absolute(log_dir),
        flush_secs=seconds,
        suffix=suffix,
        paced=paced,
        raises=on_error == "raise",
        discards=ranks == "zero" and job_rank() != 0,
    )
