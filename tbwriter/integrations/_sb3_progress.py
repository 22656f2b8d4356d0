"""How the output for Stable-Baselines3 follows its model.

SB3 tells a logger nothing but its dumps, and has no hook for `save`. So three of its methods are
wrapped. They do nothing more for a model whose logger has no output of ours.
"""

import functools
import inspect
import weakref
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HParam

from tbwriter._write.hparams import stored_hparams
from tbwriter._write.writer import SummaryWriter, run_of
from tbwriter.integrations._resuming import (
    find_mark,
    last_steps,
    mark,
    resume,
    warn_of_earlier_training,
)

_NOT_HYPERPARAMETERS = {"env", "policy", "device", "verbose", "tensorboard_log"}

# The models that have learnt in this process. Unlike a loaded one, they have lost no step.
_learners: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Progress:
    """How far the models on one writer have come.

    Attributes:
        offset: the timesteps of earlier trainings, which the model no longer counts.
    """

    def __init__(self) -> None:
        self.offset = 0
        self._end = 0  # the step of the last dump, with the offset
        self._saved: int | None = None  # the timesteps of the last checkpoint
        self._hparams: dict[str, Any] = {}  # they wait for a set of the user's own

    @classmethod
    def of(cls, writer: SummaryWriter) -> "Progress":
        return run_of(writer).companions.setdefault(cls, cls())

    def begin(self, writer: SummaryWriter, model: Any, timesteps_before: int) -> None:
        """A `learn` is about to take its first step."""
        step, self._saved, self._hparams = model.num_timesteps, None, _hparams_of(model)
        if not step:
            if self._end and model in _learners:
                self._end = max(self._end, self.offset + timesteps_before)
            elif not self._end and any(last_steps(writer).values()):
                warn_of_earlier_training(writer, "load a model and pass reset_num_timesteps=False")
            self.offset = self._end
        elif model not in _learners and writer.purge_step is None:
            found = find_mark(writer, step + 1)
            if found or max(last_steps(writer).values(), default=0) > step:
                resume(writer, step + 1)
            self.offset = found.counters.get("offset", 0) if found else 0
            self._end = self.offset + step

    def dumped(self, writer: SummaryWriter, step: int) -> None:
        self._end = self.offset + int(step or 0)
        self.store_hparams(writer)
        if self._saved is not None and step == self._saved:
            self.saving(writer, self._saved)  # the loaded model will not dump this again

    def saving(self, writer: SummaryWriter, timesteps: int) -> None:
        self._saved = timesteps
        mark(writer, timesteps + 1, offset=self.offset)

    def store_hparams(self, writer: SummaryWriter) -> None:
        hparams, self._hparams = self._hparams, {}
        if not hparams:
            return
        stored = stored_hparams(run_of(writer))
        is_resumed = run_of(writer).purge_step is not None
        if not stored or (is_resumed and stored.keys() == hparams.keys()):
            writer.add_hparams(hparams)  # which reports what a resumed run has changed


def follow_models(output_class: type[Any]) -> None:
    """Have every model report to the outputs of this class in its logger."""
    setup_learn, save = BaseAlgorithm._setup_learn, BaseAlgorithm.save  # noqa: SLF001
    end_training = BaseCallback.on_training_end

    def writers_of(model: Any) -> list[SummaryWriter]:
        outputs = getattr(getattr(model, "logger", None), "output_formats", ())
        return [output.writer for output in outputs if isinstance(output, output_class)]

    @functools.wraps(setup_learn)
    def setup_learn_and_report(self: Any, *args: Any, **kwargs: Any) -> Any:
        timesteps_before = self.num_timesteps
        result = setup_learn(self, *args, **kwargs)
        for writer in writers_of(self):
            Progress.of(writer).begin(writer, self, timesteps_before)
        _learners.add(self)
        return result

    @functools.wraps(save)
    def mark_and_save(self: Any, *args: Any, **kwargs: Any) -> Any:
        for writer in writers_of(self) if self in _learners else ():
            Progress.of(writer).saving(writer, self.num_timesteps)
        return save(self, *args, **kwargs)

    @functools.wraps(end_training)
    def end_training_and_flush(self: Any) -> None:
        end_training(self)
        for writer in writers_of(getattr(self, "model", None)):
            if not any(isinstance(each, HParam) for each in self.logger.name_to_value.values()):
                Progress.of(writer).store_hparams(writer)  # there may have been no dump
            run_of(writer).flush_if_quick()

    BaseCallback.on_training_end = end_training_and_flush
    BaseAlgorithm._setup_learn, BaseAlgorithm.save = setup_learn_and_report, mark_and_save  # noqa: SLF001


def _hparams_of(model: Any) -> dict[str, Any]:
    """The constructor's arguments, as far as the model keeps them."""
    hparams = {"algorithm": type(model).__name__, "policy": model.policy_class.__name__}
    for kind in type(model).__mro__:
        arguments = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
        names = [name for name in arguments if name not in _NOT_HYPERPARAMETERS]
        hparams |= {name: _described(vars(model)[name]) for name in names if name in vars(model)}
    return hparams | {"n_envs": model.n_envs}


def _described(value: Any) -> Any:
    """A schedule is its number if it is constant. No text holds an address, which would differ."""
    if isinstance(value, dict):
        return {key: _described(item) for key, item in value.items()}
    if hasattr(value, "value_schedule"):
        return getattr(value.value_schedule, "val", None) or _described(value.value_schedule)
    if hasattr(value, "frequency"):
        return f"{value.frequency} {value.unit.value}"
    return getattr(value, "__qualname__", value)
