"""Scores over several tasks, as in Agarwal et al. (2021), "Deep Reinforcement Learning at the Edge
of the Statistical Precipice". Each function takes a group's scores as one array for each task."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tbwriter._analysis.groups import frozen
from tbwriter._analysis.statistics import CELLS, PERCENTILES
from tbwriter._errors import BadTypeError, BadValueError, listing
from tbwriter._format.arrays import Array
from tbwriter._values import as_float

Bounds = Mapping[Any, Sequence[float]] | None

_SAMPLES = 10_000


def task_bounds(given: Bounds, scores: Mapping[Any, Array]) -> dict[Any, tuple[float, float]]:
    """Each task's `(low, high)`: those given, or else the lowest and highest score of its runs."""
    if given is None:
        return {task: (each.min(), each.max()) for task, each in scores.items() if len(each)}
    if not isinstance(given, Mapping):
        raise BadTypeError(f"bounds must map each task to (low, high), not {given!r}")
    known = {frozen(task): pair for task, pair in given.items()}
    if missing := [task for task in scores if task not in known]:
        raise BadValueError(f"bounds has no (low, high) for {listing(missing)}")
    bounds = {}
    for task in scores:
        if np.shape(pair := known[task]) != (2,):
            raise BadTypeError(f"the bounds of {task!r} must be (low, high), not {pair!r}")
        bounds[task] = low, high = as_float(pair[0], "bounds"), as_float(pair[1], "bounds")
        if not -math.inf < low < high < math.inf:
            raise BadValueError(f"the bounds of {task!r} must be finite and rise, not {pair!r}")
    return bounds


def normalised(scores: Array, low: float, high: float) -> Array:
    return (scores - low) / (high - low or 1)


def interquartile_mean(tasks: Sequence[Array]) -> Array:
    """It pools the runs of all tasks. The arrays may have a row for each bootstrap sample."""
    ordered = np.sort(np.concatenate(tasks, axis=-1))
    count = ordered.shape[-1]
    return ordered[..., count // 4 : count - count // 4].mean(axis=-1)


def stratified_interval(tasks: Sequence[Array]) -> tuple[float, float]:
    """The 95% bootstrap interval of the interquartile mean, drawing runs within each task."""
    if all(len(scores) == 1 for scores in tasks):
        return math.nan, math.nan
    rng, rows = np.random.default_rng(0), max(CELLS // sum(map(len, tasks)), 1)
    means = [
        interquartile_mean([rng.choice(s, (min(rows, _SAMPLES - done), len(s))) for s in tasks])
        for done in range(0, _SAMPLES, rows)
    ]
    low, high = np.percentile(np.concatenate(means), PERCENTILES)
    return low, high


def chance_of_beating(first: Sequence[Array], second: Sequence[Array]) -> float:
    """The chance that a run of `first` beats one of `second` on a random task. Ties count half."""
    chances = []
    for ours, theirs in zip(first, map(np.sort, second), strict=True):
        beaten = (theirs.searchsorted(ours) + theirs.searchsorted(ours, "right")) / 2
        chances.append(beaten.mean() / len(theirs))
    return float(np.mean(chances))
