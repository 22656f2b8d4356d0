"""Keras 3, on any backend: `model.fit(..., callbacks=[Callback("runs/model")])`."""

from collections.abc import Mapping
from typing import Any

import keras

from tbwriter._errors import for_each
from tbwriter._storage import StrPath, as_location, join
from tbwriter._values import as_count, as_step, flatten
from tbwriter._write.any_value import add_any
from tbwriter._write.writer import SummaryWriter

__all__ = ["Callback"]


class Callback(keras.callbacks.Callback):  # type: ignore[misc]
    """Logs metrics to the runs `train` and `validation` below `log_dir`, with Keras's own tags.

    `epoch_*` is logged by epoch and `batch_*` by batch, counted across epochs. `update_freq` is
    "batch", a number of batches, or "epoch" for no `batch_*`. Other keyword arguments go to the
    two `SummaryWriter`s.
    """

    def __init__(
        self, log_dir: StrPath = "logs", update_freq: str | int = "batch", **writer_options: Any
    ) -> None:
        super().__init__()
        self._log_dir, self._options = as_location(log_dir, "log_dir"), writer_options
        named = {"batch": 1, "epoch": 0}
        self._every = (
            named[update_freq] if update_freq in named else as_count(update_freq, "update_freq")
        )
        self._writers: dict[str, SummaryWriter] = {}
        self._fitting = False
        self._step = self._epoch_start = 0  # batches done, now and before this epoch

    def on_train_begin(self, logs: Any = None) -> None:
        self._fitting = True

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # A restored optimizer knows how many batches an earlier process did.
        batches_each = getattr(self.model.optimizer, "gradient_accumulation_steps", None) or 1
        self._step = self._epoch_start = max(self._step, self._iterations() * batches_each)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        before, self._step = self._step, self._epoch_start + batch + 1
        if self._every and self._step // self._every > before // self._every:
            self._log("train", "batch_{}", logs or {}, self._step)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs = logs or {}
        train = {name: value for name, value in logs.items() if not name.startswith("val_")}
        held_out = {name.removeprefix("val_"): logs[name] for name in logs.keys() - train.keys()}
        rate = getattr(getattr(self.model, "optimizer", None), "learning_rate", None)
        if rate is not None:
            train.setdefault("learning_rate", keras.ops.convert_to_tensor(rate))
        self._log("train", "epoch_{}", train, epoch)
        self._log("validation", "epoch_{}", held_out, epoch)

    def on_test_end(self, logs: Any = None) -> None:
        self._log("validation", "evaluation_{}_vs_iterations", logs or {}, self._iterations())
        if not self._fitting:
            self.on_train_end()

    def on_train_end(self, logs: Any = None) -> None:
        self._fitting = False
        for_each(self._writers.values(), SummaryWriter.close)

    def _iterations(self) -> int:
        iterations = getattr(getattr(self.model, "optimizer", None), "iterations", 0)
        return as_step(keras.ops.convert_to_numpy(iterations), "the optimizer's iterations")

    def _log(self, run: str, tag: str, logs: Mapping[str, Any], step: int) -> None:
        if logs and run not in self._writers:
            self._writers[run] = SummaryWriter(join(self._log_dir, run), **self._options)
        for name, value in flatten(logs):
            add_any(self._writers[run], tag.format(name), value, step)
