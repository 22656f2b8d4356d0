"""Hugging Face Transformers: `Trainer(..., callbacks=[Callback()])`."""

import os
import re
import textwrap
from typing import Any

from transformers import TrainerCallback

from tbwriter._errors import for_each
from tbwriter._storage import StrPath, as_location, join
from tbwriter._write.any_value import add_any
from tbwriter._write.hparams import stored_hparams
from tbwriter._write.options import choose_log_dir
from tbwriter._write.writer import SummaryWriter, run_of

__all__ = ["Callback"]


class Callback(TrainerCallback):  # type: ignore[misc]
    """Logs what the `Trainer` logs under `train/`, `eval/` and `test/`, on rank zero.

    Without `log_dir` it takes `TENSORBOARD_LOGGING_DIR`, else `<output_dir>/runs/<date>_<host>`.
    Other keyword arguments go to the `SummaryWriter`, which is `writer` once logging has begun.
    """

    def __init__(self, log_dir: StrPath | None = None, **writer_options: Any) -> None:
        self._log_dir = None if log_dir is None else as_location(log_dir, "log_dir")
        self._options = writer_options
        self._trials = 0
        self.writer: SummaryWriter | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if not state.is_world_process_zero:
            return
        # After a checkpoint, what was logged beyond it will be logged again.
        writer = self._open(args, state, state.global_step + 1 if state.global_step else None)
        if not state.global_step or not stored_hparams(run_of(writer)):
            writer.add_hparams(args.to_dict())  # which hides tokens
            config: Any = getattr(kwargs.get("model"), "config", None)
            if hasattr(config, "to_json_string"):
                writer.add_text("model_config", textwrap.indent(config.to_json_string(), "    "))

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if state.is_world_process_zero and logs:
            writer = self.writer or self._open(args, state, None)
            for_each(logs, lambda key: add_any(writer, _tag(key), logs[key], state.global_step))
            run_of(writer).flush_if_quick()

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.writer is not None:
            self.writer.close()  # a later `evaluate` opens a new file in the same run

    def _open(self, args: Any, state: Any, purge_step: int | None) -> SummaryWriter:
        if self.writer is not None:
            self.writer.close()
        self._log_dir = directory = (
            self._log_dir
            or os.path.expanduser(os.environ.get("TENSORBOARD_LOGGING_DIR", ""))
            or getattr(args, "logging_dir", None)  # before Transformers 5
            or os.path.join(args.output_dir, choose_log_dir(None, None, "", None))
        )
        if state.is_hyper_param_search:
            self._trials += 1
            directory = join(directory, state.trial_name or f"trial-{self._trials}")
        self.writer = SummaryWriter(directory, **{"purge_step": purge_step, **self._options})
        return self.writer


def _tag(key: str) -> str:
    match = re.match("(eval|test)_", key)
    return f"{match[1]}/{key[match.end() :]}" if match else f"train/{key}"
