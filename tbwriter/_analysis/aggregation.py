"""How a group's curves are combined, as one checked value."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from tbwriter._analysis.statistics import CENTERS, SPREADS, distributions
from tbwriter._errors import BadTypeError, BadValueError, check_choice
from tbwriter._values import as_count, as_float, as_smoothing

MinCount = int | Literal["all"]


@dataclass
class Aggregation:
    """The options of `Runs.aggregate`."""

    center: str = "mean"
    band: str = "std"
    x: str = "step"
    smoothing: float = 0.0
    grid: Any = None
    window: float | None = None
    min_count: MinCount = 1

    def __post_init__(self) -> None:
        check_choice("center", self.center, CENTERS)
        check_choice("band", self.band, SPREADS)
        if self.band == "ci":
            distributions()
        if not isinstance(self.x, str):
            raise BadTypeError(f"x must be 'step', 'time', 'runtime' or a tag, not {self.x!r}")
        self.smoothing = as_smoothing(self.smoothing)
        if self.window is not None:
            self.window = as_float(self.window, "window")
            if not 0 < self.window < math.inf:
                raise BadValueError(f"window must be a width above 0, not {self.window}")
            if self.smoothing:
                raise BadValueError("give window or smoothing, not both")
        if not isinstance(self.min_count, str):
            self.min_count = as_count(self.min_count, "min_count")
        elif self.min_count != "all":
            raise BadValueError(f"min_count must be a number or 'all', not {self.min_count!r}")
