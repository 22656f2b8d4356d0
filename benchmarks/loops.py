"""The logging loops. Each opens a writer, logs `value_at(step)` for every tag, and closes it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tbwriter
from benchmarks.harness import KEYS, TAGS, value_at

Loop = Callable[[str, int], None]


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


def series(directory: str, points: int) -> None:
    count = points // len(TAGS)
    values = np.resize(_CYCLE, count)
    with tbwriter.SummaryWriter(directory) as writer:
        for tag in TAGS:
            writer.add_series(tag, values, range(count))


_ROWS = [dict.fromkeys(KEYS, value_at(step)) for step in range(1000)]
_CYCLE = np.array([value_at(step) for step in range(1000)])
