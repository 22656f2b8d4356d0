"""The logging loops. Each opens a writer, logs `value_at(step)` for every tag, and closes it."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import tbwriter
from benchmarks import harness
from benchmarks.harness import KEYS, TAGS, value_at

Loop = Callable[[str, int], None]

NESTED_KEYS = [f"group_{group}/metric_{index}" for group in range(4) for index in range(5)]
SHORT_KEYS = [f"train/metric_{index:02}" for index in range(20)]  # of 15 characters


def trial(loop: Loop, points: int, tags: Sequence[str] = TAGS) -> Callable[[], float]:
    """Times a loop in microseconds for each point, and checks what it wrote to `tags`."""

    def microseconds() -> float:
        with harness.scratch() as directory:
            took = harness.seconds(partial(loop, directory, points))
            if tags:
                harness.check(tbwriter.read_tb(directory), tags, points)
        return took / points * 1e6

    return microseconds


def bytes_per_point(loop: Loop, points: int) -> float:
    with harness.scratch() as directory:
        loop(directory, points)
        return harness.size_of(directory) / points


def scalars(
    make: Callable[[str], Any] = tbwriter.SummaryWriter,
    tags: Sequence[str] = TAGS,
    *,
    as_value: Callable[[float], Any] = float,
    as_step: Callable[[int], Any] = int,
    flush: bool = False,
) -> Loop:
    values = [as_value(value_at(step)) for step in range(1000)]

    def loop(directory: str, points: int) -> None:
        writer = make(directory)
        for number in range(points // len(tags)):
            value, step = values[number % 1000], as_step(number)
            for tag in tags:
                writer.add_scalar(tag, value, step)
            if flush:
                writer.flush()
        writer.close()

    return loop


def dicts(directory: str, points: int) -> None:
    with tbwriter.SummaryWriter(directory) as writer:
        for step in range(points // len(KEYS)):
            writer.log(_ROWS[step % 1000], step)


def trees(
    trees_by_step: Sequence[Any], make: Callable[[str], Any] = tbwriter.SummaryWriter
) -> Loop:
    """`log` with 20 values a call. The trees repeat."""

    def loop(directory: str, points: int) -> None:
        writer, count = make(directory), len(trees_by_step)
        for step in range(points // 20):
            writer.log(trees_by_step[step % count], step)
        writer.close()

    return loop


def flat(keys: Sequence[str]) -> list[dict[str, float]]:
    return [dict.fromkeys(keys, value_at(step)) for step in range(1000)]


def nested() -> list[dict[str, dict[str, float]]]:
    inner = [f"metric_{index}" for index in range(5)]
    groups = [f"group_{index}" for index in range(4)]
    return [{name: dict.fromkeys(inner, value_at(step)) for name in groups} for step in range(1000)]


def varying() -> list[dict[str, float]]:
    """Each has 20 of 40 keys."""
    rng, keys = random.Random(0), [f"train/metric_{index}" for index in range(40)]
    return [dict.fromkeys(rng.sample(keys, 20), value_at(step)) for step in range(1000)]


def series(directory: str, points: int) -> None:
    count = points // len(TAGS)
    values = np.resize(_CYCLE, count)
    with tbwriter.SummaryWriter(directory) as writer:
        for tag in TAGS:
            writer.add_series(tag, values, range(count))


_ROWS = [dict.fromkeys(KEYS, value_at(step)) for step in range(1000)]
_CYCLE = np.array([value_at(step) for step in range(1000)])
