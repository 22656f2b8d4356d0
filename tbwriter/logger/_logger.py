"""`Logger`: the row that is being collected, and the outputs that get it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, ClassVar

from tbwriter._errors import for_each
from tbwriter._values import as_float, as_step
from tbwriter.logger._outputs import KVWriter, SeqWriter, TensorBoardOutputFormat

DEBUG = 10
INFO = 20
WARN = 30
ERROR = 40
DISABLED = 50


class Logger:
    """Collects a row of values, and hands rows and messages to its outputs.

    Its methods do what the module's functions of the same names do.

    Args:
        dir: what `get_dir` returns.
        output_formats: the outputs.
    """

    DEFAULT: ClassVar["Logger"]
    """Prints to stdout."""
    CURRENT: ClassVar["Logger"]
    """The one that the module's functions use."""

    def __init__(self, dir: str | None, output_formats: Iterable[KVWriter | SeqWriter]) -> None:
        self.dir = dir
        self.output_formats = list(output_formats)
        self.level = INFO
        self.name2val: dict[Any, Any] = defaultdict(float)
        self.name2cnt: dict[Any, int] = defaultdict(int)

    def logkv(self, key: Any, val: Any) -> None:
        self.name2val[key] = val
        self.name2cnt.pop(key, None)

    def logkv_mean(self, key: Any, val: Any) -> None:
        if val is None:
            self.logkv(key, None)
            return
        number, count = as_float(val, f"the value of {key!r}"), self.name2cnt[key]
        earlier = self.name2val[key] * count / (count + 1) if count else 0.0
        self.name2val[key] = earlier + number / (count + 1)
        self.name2cnt[key] = count + 1

    def dumpkvs(self, step: int | None = None) -> dict[Any, Any]:
        step = None if step is None else as_step(step, "step")
        row = dict(self.name2val)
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
        if self.level <= level:
            outputs = (o for o in self.output_formats if isinstance(o, SeqWriter))
            for_each(outputs, lambda output: output.writeseq([str(arg) for arg in args]))

    def set_level(self, level: int) -> None:
        self.level = level

    def get_dir(self) -> str | None:
        return self.dir

    def close(self) -> None:
        for_each(self.output_formats, lambda output: output.close())
