"""The shapes of log that the reading benchmark uses."""

from collections.abc import Sequence

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary

import tbwriter
from benchmarks import loops
from benchmarks.harness import KEYS, MANY_TAGS, TAGS, value_at

WEEK_TAGS = [
    f"layer_{index // 4}/{name}" for index, name in enumerate(["grad", "norm", "mean", "std"] * 125)
]
WEEK_STEPS = 60_000


def week(directory: str, steps: int = WEEK_STEPS) -> None:
    """A week of one job: 500 noisy losses at each step, an event for each, in 1.6 GB."""
    rng = np.random.default_rng(0)
    with tbwriter.SummaryWriter(directory) as writer:
        for step in range(steps):
            values = (1 + step / 1000) ** -0.5 * rng.lognormal(0, 0.1, len(WEEK_TAGS))
            time = 1.7e9 + step * 10.08
            for tag, value in zip(WEEK_TAGS, values.tolist(), strict=True):
                writer.add_scalar(tag, value, step, time)


def by_torch(directory: str) -> object:
    from torch.utils.tensorboard import SummaryWriter  # here, so that `week` needs no framework

    return SummaryWriter(directory)


def tf2_tensors(directory: str, points: int) -> None:
    import tensorflow as tf

    writer = tf.summary.create_file_writer(directory, max_queue=10_000)

    @tf.function
    def log() -> None:
        with writer.as_default():
            for step in tf.range(points // len(TAGS), dtype=tf.int64):
                with tf.name_scope(""):  # or the tags would begin with "while/"
                    for tag in TAGS:
                        tf.summary.scalar(tag, tf.cast(step % 1000, tf.float32) / 8, step)

    log()
    writer.close()


def merged_events(directory: str, points: int) -> None:
    with tbwriter.SummaryWriter(directory) as writer:
        for step in range(points // len(KEYS)):
            values = [Summary.Value(tag=key, simple_value=value_at(step)) for key in KEYS]
            writer.add_summary(Summary(value=values), step)


def mixed(directory: str, points: int) -> None:
    """After each 100 scalars a histogram, and after each 1,000 an image of 64x64 noise."""
    rng = np.random.default_rng(0)
    with tbwriter.SummaryWriter(directory) as writer:
        for step in range(points // len(TAGS)):
            writer.log(dict.fromkeys(TAGS, value_at(step)), step)
            if step % 10 == 0:
                writer.add_histogram("weights", rng.normal(size=1000), step)
            if step % 100 == 0:
                writer.add_image("sample", rng.random((3, 64, 64)), step)


# Each with its tags, and the target as a multiple of the Rust loader's speed.
SHAPES: dict[str, tuple[loops.Loop, Sequence[str], int]] = {
    "written by torch, 10 tags": (loops.scalars(by_torch), TAGS, 2),
    "written by `add_scalar`": (loops.scalars(), TAGS, 2),
    "written by `log`": (loops.dicts, KEYS, 2),
    "written by `add_series`": (loops.series, TAGS, 2),
    "2,000 tags of mixed lengths": (loops.scalars(tags=MANY_TAGS), MANY_TAGS, 1),
    "TF2 tensor scalars": (tf2_tensors, TAGS, 1),
    "20 values in an event": (merged_events, KEYS, 1),
    "histograms and images between": (mixed, TAGS, 1),
}
