"""Stable-Baselines3: `model.set_logger(configure("runs/ppo"))`."""

from collections.abc import Iterable, Mapping
from typing import Any

from stable_baselines3.common import logger as sb3

from tbwriter._errors import for_each
from tbwriter._storage import StrPath, as_location
from tbwriter._write.any_value import add_any
from tbwriter._write.writer import SummaryWriter, run_of

__all__ = ["OutputFormat", "configure"]


class OutputFormat(sb3.KVWriter):  # type: ignore[misc]
    """Takes the place of SB3's "tensorboard" output. `folder` may be a `SummaryWriter` too."""

    def __init__(self, folder: StrPath | SummaryWriter, **writer_options: Any) -> None:
        given = isinstance(folder, SummaryWriter)
        self.writer: Any = folder if given else SummaryWriter(folder, **writer_options)  # type: ignore[arg-type]

    def write(
        self, key_values: Mapping[str, Any], key_excluded: Mapping[str, Any], step: int = 0
    ) -> None:
        shown = [key for key in key_values if "tensorboard" not in (key_excluded.get(key) or ())]
        for_each(shown, lambda key: self._add(key, key_values[key], step))
        run_of(self.writer).flush_if_quick()  # `learn` never closes its logger

    def close(self) -> None:
        self.writer.close()

    def _add(self, key: str, value: Any, step: int) -> None:
        if isinstance(value, sb3.Video):
            self.writer.add_video(key, value.frames, step, value.fps)
        elif isinstance(value, sb3.Image):
            self.writer.add_image(key, value.image, step, dataformats=value.dataformats)
        elif isinstance(value, sb3.Figure):
            self.writer.add_figure(key, value.figure, step, close=value.close)
        elif isinstance(value, sb3.HParam):
            # Its metrics are placeholders that name tags. Here every scalar of a run is a metric.
            self.writer.add_hparams(value.hparam_dict)
        else:
            add_any(self.writer, key, value, step)


def configure(
    folder: StrPath, formats: Iterable[str] = ("stdout", "tensorboard"), **writer_options: Any
) -> Any:
    """A logger for `model.set_logger`. Formats other than "tensorboard" are SB3's own."""
    folder = as_location(folder, "folder")
    outputs = [
        OutputFormat(folder, **writer_options)
        if name == "tensorboard"
        else sb3.make_output_format(name, folder)
        for name in (formats.split(",") if isinstance(formats, str) else formats)
    ]
    return sb3.Logger(folder, outputs)
