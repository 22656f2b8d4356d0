"""`Logger`: the row that is being collected, and the outputs that get it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, ClassVar

from tbwriter._errors import for_each
from tbwriter._values import as_step
from tbwriter._write.torch_compile import not_compiled, tell_torch
from tbwriter.logger._means import as_numbers, joint_mean, mean_over_ranks
from tbwriter.logger._outputs import KVWriter, SeqWriter, TensorBoardOutputFormat

DEBUG = 10
INFO = 20
WARN = 30
ERROR = 40
DISABLED = 50


@not_compiled
class Logger:
    """Collects a row of values, and hands rows and messages to its outputs.

    Args:
        dir: what `get_dir` returns.
        output_formats: the outputs.
        comm: an MPI communicator, over whose ranks `dumpkvs` averages.
    """

    __module__ = "tbwriter.logger"

    DEFAULT: ClassVar["Logger"]
    """Prints to stdout."""
    CURRENT: ClassVar["Logger"]
    """The one that the module's functions use."""

    comm: Any = None  # released pickles have none

    def __init__(
        self, dir: str | None, output_formats: Iterable[KVWriter | SeqWriter], comm: Any = None
    ) -> None:
        self.dir = dir
        self.comm = comm
        self.output_formats = list(output_formats)
        self.level = INFO
        self.name2val: dict[Any, Any] = defaultdict(float)
        self.name2cnt: dict[Any, int] = defaultdict(int)
        tell_torch()

    def logkv(self, key: Any, val: Any) -> None:
        """Set a value of the current row. The last one wins.

        Args:
            key: the name of the column.
            val: a number, text, an array, a mapping of those, or None.
        """
        self.name2val[key] = val
        self.name2cnt.pop(key, None)

    def logkv_mean(self, key: Any, val: Any) -> None:
        """Set a value of the current row to the mean of all those given for it.

        Args:
            key: the name of the column.
            val: a number; or an array or nested metrics, which are averaged element by element.
                None empties the value and starts the mean again.
        """
        if val is None:
            self.logkv(key, None)
            return
        mean, count = as_numbers(val, key), self.name2cnt.get(key, 0)
        if count:
            mean = joint_mean(as_numbers(self.name2val[key], key), count, mean, 1, key)
        self.name2val[key] = mean
        self.name2cnt[key] = count + 1

    def dumpkvs(self, step: int | None = None) -> dict[Any, Any]:
        """Write the row to each output, clear it, and return it.

        With a `comm`, every rank must call it. Rank 0 gets the mean row, and the others none.

        Args:
            step: the row's step in TensorBoard; by default, one more than the last.
        """
        step = None if step is None else as_step(step, "step")
        row = dict(self.name2val)
        if self.comm is not None:
            row = mean_over_ranks(self.comm, row, self.name2cnt)
        self.name2val.clear()
        self.name2cnt.clear()

        def write(output: KVWriter) -> None:
            if step is not None and isinstance(output, TensorBoardOutputFormat):
                output.step = step
            output.writekvs(dict(row))

        if self.level < DISABLED:
            for_each((o for o in self.output_formats if isinstance(o, KVWriter)), write)
        return row

    def log(self, *args: Any, level: int = INFO) -> None:
        """Write the arguments, with nothing between them, to the outputs for humans.

        Args:
            *args: what to write; each goes through `str`.
            level: `DEBUG`, `INFO`, `WARN` or `ERROR`.
        """
        if self.level <= level:
            outputs = (o for o in self.output_formats if isinstance(o, SeqWriter))
            for_each(outputs, lambda output: output.writeseq([str(arg) for arg in args]))

    def set_level(self, level: int) -> None:
        """Hide the less important messages.

        Args:
            level: the lowest level to show. `DISABLED` hides rows too.
        """
        self.level = level

    def set_comm(self, comm: Any) -> None:
        """Average each later row over the ranks of a communicator.

        Args:
            comm: an mpi4py communicator, or None to stop.
        """
        self.comm = comm

    def get_dir(self) -> str | None:
        """The directory of the output files, if there is one."""
        return self.dir

    def close(self) -> None:
        """Close every output."""
        for_each(self.output_formats, lambda output: output.close())
