"""What all monitors on one writer share.

With a step counter each, they would erase each other: in TensorBoard's default loader a point
removes the earlier ones of its tag at the same or a higher step.
"""

import time
from collections.abc import Mapping

from tbwriter._experiment.scores import LENGTH_TAG, ScoreTracker
from tbwriter._write.writer import SummaryWriter


class Scoreboard:
    def __init__(self, writer: SummaryWriter) -> None:
        self.step = writer.purge_step or 0
        self._writer = writer
        self._trackers: dict[str, ScoreTracker] = {}
        self._total = self._tracker("")
        self._pace = self.step, time.time()

    @classmethod
    def of(cls, writer: SummaryWriter) -> "Scoreboard":
        if cls not in writer._companions:
            writer._companions.setdefault(cls, cls(writer))
        return writer._companions[cls]

    def episode(self, total: float, parts: Mapping[str, float], length: int) -> None:
        with self._writer._lock():  # so that threads log their steps in rising order
            step = self.step
            self._total._record(total, step, (LENGTH_TAG,), (length,))
            for name, score in parts.items():
                self._tracker(f"{name}/").record(score, step)

    def progress(self, total: float, parts: Mapping[str, float]) -> None:
        """Log one step's reward, and the pace since the last call."""
        with self._writer._lock():
            (earlier, then), step, now = self._pace, self.step, time.time()
            self._writer.add_scalar("reward", total, step)
            for name, reward in parts.items():
                self._writer.add_scalar(f"{name}/reward", reward, step)
            if now > then:
                self._pace = step, now
                self._writer.add_scalar("steps_per_second", (step - earlier) / (now - then), step)

    def _tracker(self, prefix: str) -> ScoreTracker:
        if prefix not in self._trackers:
            make = ScoreTracker if self._writer.purge_step is None else ScoreTracker.from_log
            self._trackers[prefix] = make(self._writer, prefix=prefix)
        return self._trackers[prefix]
