"""Episode scores, with a windowed and an exponential average."""

import math
from collections import deque
from typing import Any, NamedTuple

from tbwriter._errors import BadTypeError, warn
from tbwriter._values import as_count, as_float, as_smoothing, as_step, as_tag, as_utf8
from tbwriter._write.writer import SummaryWriter, run_of

LENGTH_TAG = "episode_length"


class Scores(NamedTuple):
    """What was logged for one episode. The averages are NaN until there is a finite score."""

    score: float
    score_avg: float
    score_smooth: float


class ScoreStatistics:
    """The two averages, without a writer or a lock."""

    def __init__(self, window: int = 100, smoothing: float = 0.99, debias: bool = False) -> None:
        self._recent: deque[float] = deque(maxlen=as_count(window, "window"))
        self._smoothing = as_smoothing(smoothing)
        # Debiasing is the same average, begun with no weight on its initial 0.
        self._weight = 0.0 if debias else 1.0
        self._smooth = 0.0

    def add(self, score: float) -> Scores:
        """Take in a score if it is finite, and return it with the averages."""
        recent = self._recent
        if math.isfinite(score):
            recent.append(score)
            rate = 1 - self._smoothing
            self._weight += rate * (1 - self._weight)
            self._smooth += rate / self._weight * (score - self._smooth)
        if not recent:
            return Scores(score, math.nan, math.nan)
        return Scores(score, sum(recent) / len(recent), self._smooth)


class ScoreTracker:
    """Logs `score`, `score_avg` and `score_smooth` for each episode. Threads may share it.

    Args:
        writer: where the three tags go.
        window: `score_avg` is the mean of this many latest episodes.
        smoothing: `score_smooth` is `(1 - smoothing) * score + smoothing * previous`, from 0.
        debias: removes the pull of that initial 0.
        prefix: goes in front of each tag as it is, as in `"eval/"`.
    """

    def __init__(
        self,
        writer: SummaryWriter,
        *,
        window: int = 100,
        smoothing: float = 0.99,
        debias: bool = False,
        prefix: str = "",
    ) -> None:
        if not isinstance(writer, SummaryWriter):
            raise BadTypeError(f"writer must be a tbwriter.SummaryWriter, not {writer!r}")
        as_utf8(prefix, "prefix")
        self._writer = writer
        self._tags = tuple(as_tag(prefix + name) for name in Scores._fields)
        self._statistics = ScoreStatistics(window, smoothing, debias)

    @classmethod
    def from_log(cls, writer: SummaryWriter, **tracker_options: Any) -> "ScoreTracker":
        """A tracker that continues from the scores already in the writer's run.

        Scores that the writer's `purge_step` abandoned are left out.
        """
        tracker = cls(writer, **tracker_options)
        run = run_of(writer)
        run.flush()
        logged = None if run.options.discards else run.info.scalars(tracker._tags[0])
        for score in [] if logged is None else logged.value.tolist():
            tracker._statistics.add(score)
        return tracker

    def record(self, score: Any, step: Any) -> Scores:
        """Log an episode that ended at `step`."""
        tag = self._tags[0]
        if type(score) is not float:
            score = as_float(score, f"the value of {tag!r}")
        if type(step) is not int or step.bit_length() > 63:
            step = as_step(step, f"the step of {tag!r}")
        buffer = run_of(self._writer).buffer
        with buffer.locked():
            scores = capture_episode(self, score, step)
        buffer.attend_if_due()
        return scores


def capture_episode(
    tracker: ScoreTracker,
    score: float,
    step: int,
    more_tags: tuple[str, ...] = (),
    more: tuple[float, ...] = (),
) -> Scores:
    """Capture checked values, and more in the same row. Needs the buffer's lock."""
    scores, tags = tracker._statistics.add(score), tracker._tags  # noqa: SLF001
    capture = run_of(tracker._writer).scalars.capture  # noqa: SLF001
    if math.isfinite(score):
        capture(tags + more_tags, scores + more, step)
    else:
        capture((tags[0], *more_tags), (score, *more), step)
        warn(f"{tags[0]!r} is {score} at step {step}; it is logged, and left out of the averages")
    return scores
