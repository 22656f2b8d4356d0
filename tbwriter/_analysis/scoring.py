"""Give each run of a group one score, or say why it has none."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tbwriter._analysis.coverage import ending_early
from tbwriter._errors import BadValueError, check_choice
from tbwriter._format.arrays import Array
from tbwriter._series import Run, Series
from tbwriter._values import as_count, as_float

GOALS = ("max", "min")
_UNFINISHED = ("running", "failed", "killed")


@dataclass
class Scoring:
    """The options of `Runs.compare` that concern one run."""

    tag: str
    last: int | None
    last_fraction: float
    goal: str
    reach: float | None

    def __post_init__(self) -> None:
        check_choice("goal", self.goal, GOALS)
        if self.last is not None:
            self.last = as_count(self.last, "last")
        self.last_fraction = as_float(self.last_fraction, "last_fraction")
        if not 0 < self.last_fraction <= 1:
            raise BadValueError(f"last_fraction must be above 0, up to 1, not {self.last_fraction}")
        if self.reach is not None:
            self.reach = as_float(self.reach, "reach")
            if not math.isfinite(self.reach):
                raise BadValueError(f"reach must be finite, not {self.reach}")

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that makes the better of two values the higher."""
        return 1 if self.goal == "max" else -1


class Scored(NamedTuple):
    scores: Array  # of the runs that count
    left_out: dict[str, str]  # the others, each with the reason
    reached: list[int]  # the step of each run that reached the value
    end: int | None  # the last step of the longest run that counts


def distinct_steps(run: Run, tag: str) -> Array:
    return np.unique(run[tag].step) if tag in run else np.empty(0, np.int64)


def score_group(
    runs: Mapping[str, Run], how: Scoring, steps: Mapping[str, Array], short: set[str]
) -> Scored:
    """Score each run, but for those that end early within the group, or in NaN.

    `steps` has each run's `distinct_steps`. `short` names the runs that are shorter than those of
    other groups. That may be by design, so they are left out only if their status says that they
    did not finish.
    """
    early = set(ending_early({name: steps[name] for name in runs}))
    scores, left_out, reached = [], {}, []
    for name, run in runs.items():
        if not len(steps[name]):
            left_out[name] = "no points"
            continue
        series = run[how.tag][np.argsort(run[how.tag].step, kind="stable")]
        if how.reach is not None:
            # A value counts as it would be stored, so that a logged 0.9 reaches 0.9.
            with np.errstate(over="ignore"):
                target = np.array(how.reach).astype(np.result_type(series.value, np.float32))
            there = np.isfinite(series.value) & (how.sign * series.value >= how.sign * target)
            reached += series.step[there][:1].tolist()
        final = _final_points(series, how)
        if not np.isfinite(final.value).all():
            left_out[name] = "NaN or infinite"
        elif name in early or (name in short and run.status in _UNFINISHED):
            left_out[name] = f"ended early, at step {series.step[-1]}"
        else:
            scores.append(final.value.mean(dtype=np.float64))
    end = max((int(steps[name][-1]) for name in runs.keys() - left_out), default=None)
    return Scored(np.array(scores, np.float64), left_out, reached, end)


def _final_points(series: Series, how: Scoring) -> Series:
    if how.last is not None:
        return series[-how.last :]
    first, last = int(series.step[0]), int(series.step[-1])
    return series[series.step >= max(last - int(how.last_fraction * (last - first)), first)]
