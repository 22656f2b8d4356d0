"""Lightning: `Trainer(logger=Logger("runs"))`."""

from collections.abc import Mapping
from typing import Any

try:
    import lightning.pytorch as pl
except ImportError:  # the same library under its older name
    import pytorch_lightning as pl

from tbwriter._errors import for_each
from tbwriter._format.hparams import plain_hparams
from tbwriter._values import flatten
from tbwriter._write.writer import SummaryWriter

__all__ = ["Logger"]

_rank_zero_only = pl.utilities.rank_zero_only


class Logger(pl.loggers.TensorBoardLogger):  # type: ignore[misc]
    """`TensorBoardLogger`, with its arguments and its `version_N` layout, on tbwriter.

    Other keyword arguments go to the `SummaryWriter`, which is `experiment`.
    """

    _experiment: SummaryWriter | None

    @property
    @pl.loggers.logger.rank_zero_experiment  # type: ignore[untyped-decorator]
    def experiment(self) -> SummaryWriter:
        if self._experiment is None:
            self._experiment = SummaryWriter(self.log_dir, **self._kwargs)
        return self._experiment

    @_rank_zero_only  # type: ignore[untyped-decorator]
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        prefix = self._prefix and self._prefix + self.LOGGER_JOIN_CHAR
        writer = self.experiment

        def add(name: str) -> None:
            method = writer.add_scalars if isinstance(metrics[name], dict) else writer.add_scalar
            method(prefix + name, metrics[name], step)

        for_each(metrics, add)

    @_rank_zero_only  # type: ignore[untyped-decorator]
    def log_hyperparams(self, params: Any, metrics: Any = None, step: int | None = None) -> None:
        plain = plain_hparams(params)
        self.hparams.update(params if isinstance(params, Mapping) else plain)
        self.experiment.add_hparams(dict(flatten(plain)))
        if metrics is None:
            metrics = {"hp_metric": -1} if self._default_hp_metric else {}
        self.log_metrics(metrics if isinstance(metrics, dict) else {"hp_metric": metrics}, step)

    @_rank_zero_only  # type: ignore[untyped-decorator]
    def save(self) -> None:
        """Write `hparams.yaml`, once. This is called at every logged step, so it does not flush."""
        if not vars(self).get("_saved"):
            super().save()
            self._saved = True

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))  # a copied writer takes a file of its own, and marks no restart
