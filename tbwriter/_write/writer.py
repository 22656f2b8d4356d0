"""`SummaryWriter`: a facade that hands each kind of summary to its builder."""

import os
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from tbwriter._errors import BadTypeError, BadValueError, for_each, warn
from tbwriter._format.hparams import plain_hparams
from tbwriter._format.kinds import audio, embedding, graph, histogram, image, mesh, pr_curve, text
from tbwriter._format.kinds.layout import layout_value
from tbwriter._format.kinds.tensor import plain_tensor
from tbwriter._values import as_float, as_step, as_tag, as_wall_time, flatten
from tbwriter._write.names import check_sub_run_name
from tbwriter._write.scalar_writer import ScalarWriter, check_moment
from tbwriter._write.sessions import add_session


class SummaryWriter(ScalarWriter):
    """Writes a run for TensorBoard, with the methods of `torch.utils.tensorboard.SummaryWriter`.

    It may be shared between threads, inherited by a fork, and pickled.
    """

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Draw several curves in one chart. Each goes to a sub-run, `<main_tag>_<key>`."""
        tag = as_tag(main_tag)
        step, walltime = check_moment(tag, global_step, walltime)
        curves = [
            (check_sub_run_name(f"{tag.replace('/', '_')}_{key}"), value)
            for key, value in _numbers(tag_scalar_dict, "tag_scalar_dict").items()
        ]
        for_each(
            curves, lambda curve: self._sub_run(curve[0]).add_scalar(tag, curve[1], step, walltime)
        )

    def add_hparams(
        self,
        hparam_dict: Any,
        metric_dict: Mapping[str, Any] | None = None,
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Store hyperparameters in this run, whose scalars then serve as their metrics.

        A run holds one set: a different one, or `run_name`, makes a sub-run.
        `hparam_domain_discrete` has no effect; the dashboard finds the values that occur.
        """
        step = None if global_step is None else as_step(global_step, "global_step")
        metrics = _numbers({} if metric_dict is None else metric_dict, "metric_dict")
        # With torch, people name the run's own directory to keep it from making a sub-run.
        here = os.path.normpath(run_name or ".") in (".", os.path.normpath(self._options.directory))
        name = None if here else check_sub_run_name(str(run_name))
        add_session(self, plain_hparams(hparam_dict), metrics, step, name)

    def add_tensor(
        self, tag: str, tensor: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Store an array of any shape, for `read_summaries`."""
        self._add(plain_tensor(as_tag(tag), tensor), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """`bins` is "tensorflow", or anything that `numpy.histogram` takes."""
        self._add(histogram.histogram(as_tag(tag), values, bins, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """`bucket_limits` are the buckets' right edges."""
        totals = (min, max, num, sum, sum_squares)
        value = histogram.raw_histogram(as_tag(tag), totals, bucket_limits, bucket_counts)
        self._add(value, global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Floats range from 0 to 1, and integers from 0 to 255."""
        self._add(image.image(as_tag(tag), img_tensor, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch as one picture, eight to a row."""
        self._add(image.image(as_tag(tag), img_tensor, dataformats), global_step, walltime)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Sequence[str] | None = None,
    ) -> None:
        """Each row of `box_tensor` is left, top, right and bottom, in pixels."""
        value = image.image_with_boxes(
            as_tag(tag), img_tensor, box_tensor, rescale, dataformats, labels
        )
        self._add(value, global_step, walltime)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Log a matplotlib figure, or a list of them, as an image."""
        self._add(image.figure(as_tag(tag), figure, close), global_step, walltime)

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: Any = None,
        fps: float = 4,
        walltime: float | None = None,
    ) -> None:
        """Log clips of shape (N, T, C, H, W) as one GIF."""
        self._add(image.video(as_tag(tag), vid_tensor, fps), global_step, walltime)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Samples range from -1 to 1, or are int16."""
        self._add(audio.audio(as_tag(tag), snd_tensor, sample_rate), global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Log Markdown under `<tag>/text_summary`."""
        self._add(text.text(as_tag(tag), text_string), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """`labels` are 0 or 1, and `predictions` are probabilities."""
        value = pr_curve.pr_curve(as_tag(tag), labels, predictions, num_thresholds, weights)
        self._add(value, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """The arrays' length is the number of thresholds; `weights` are already in the counts."""
        positives = (true_positive_counts, false_positive_counts)
        negatives = (true_negative_counts, false_negative_counts)
        value = pr_curve.raw_pr_curve(as_tag(tag), (*positives, *negatives, precision, recall))
        self._add(value, global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Any]]) -> None:
        """`layout` is `{category: {title: ["Multiline" or "Margin", tags]}}`."""
        self._add(layout_value(layout), None, None)

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """`tags` are those of the value, the lower bound and the upper bound."""
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """All three arrays have the shape (B, N, 3); colours range from 0 to 255."""
        values = mesh.mesh(as_tag(tag), vertices, colors, faces, config_dict)
        self.add_summary(Summary(value=values), *check_moment(tag, global_step, walltime))

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Give the Projector N points (N, D), with N labels or rows, and images (N, C, H, W)."""
        tag, step = as_tag(tag), as_step(global_step, f"the step of {tag!r}")
        info, files = embedding.embedding(tag, step, mat, metadata, metadata_header, label_img)
        replaced = False  # with on_error="warn", the block may end early
        with self._spool.other_files() as folder:
            config, replaced = embedding.config_with(folder.get_file(embedding.CONFIG_FILE), info)
            for name, content in [*files.items(), (embedding.CONFIG_FILE, config)]:
                folder.put_file(name, content)
        if replaced:
            warn(f"the embedding {tag!r} at step {step} replaces an earlier one; give global_step")

    def add_graph(
        self,
        model: Any,
        input_to_model: Any = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """Log a `GraphDef` or its bytes, or trace a torch module on `input_to_model`."""
        for event in graph.graph(model, input_to_model, verbose, use_strict_trace):
            self.add_event(event)

    def add_onnx_graph(self, prototxt: Any) -> None:
        """Log the graph of an ONNX file."""
        self.add_event(graph.onnx_graph(prototxt))

    def add_summary(
        self, summary: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Log a ready-made `Summary` message, TensorFlow's included, or its bytes."""
        self.add_event(Event(summary=_own_message(summary, Summary)), global_step, walltime)

    def add_event(self, event: Any, step: Any = None, walltime: float | None = None) -> None:
        """Log a ready-made `Event`, or its bytes. It keeps the step and time that are not given."""
        event = _own_message(event, Event)
        if step is not None:
            event.step = as_step(step, "the step of an event")
        if walltime is not None or not event.wall_time:
            event.wall_time = as_wall_time(walltime, "the walltime of an event")
        self._add_event(event)

    @property
    def file_writer(self) -> "SummaryWriter":
        """The writer itself, for code that calls `file_writer.add_summary` or `add_event`."""
        return self

    def _get_file_writer(self) -> "SummaryWriter":  # private in torch, but libraries call it
        return self

    def _add(self, value: Summary.Value, step: Any, walltime: Any) -> None:
        step, walltime = check_moment(value.tag, step, walltime)
        event = Event(wall_time=walltime, step=step)
        event.summary.value.append(value)
        self._add_event(event)


def _numbers(values: Any, argument: str) -> dict[str, float]:
    if not isinstance(values, Mapping):
        raise BadTypeError(f"{argument} must be a mapping, not {reprlib.repr(values)}")
    return {as_tag(tag): as_float(value, f"the value of {tag!r}") for tag, value in flatten(values)}


def _own_message(message: Any, kind: Any) -> Any:
    """A copy in tensorboard's own class. Other libraries have classes of the same name."""
    if type(message).__name__ == kind.__name__ and hasattr(message, "SerializeToString"):
        message = message.SerializeToString()
    if not isinstance(message, bytes | bytearray | memoryview):
        raise BadTypeError(f"expected a {kind.__name__} or its bytes, not {reprlib.repr(message)}")
    try:
        return kind.FromString(bytes(message))
    except (DecodeError, UnicodeDecodeError) as error:
        raise BadValueError(f"the bytes are not a valid {kind.__name__}: {error}") from error
