"""The step of a `log` that is given none, when the last one's may still be on a device."""

import time
from typing import Any, NamedTuple

import numpy as np

from tbwriter._errors import Error
from tbwriter._signals import ignoring
from tbwriter._values import as_step
from tbwriter._write.device_values import Pending


class LaterStep(NamedTuple):
    """So many steps after a device's step, or after the last step of a device's series."""

    base: Pending
    offset: int
    fallback: int  # the count to go on from if the device fails, or belongs to a parent process

    def following(self) -> "LaterStep":
        return LaterStep(self.base, self.offset + 1, self.fallback + 1)

    def settled(self) -> "int | LaterStep":
        """The step, if the device has answered."""
        if not self.base.transfer.is_ready():
            return self
        outcome = self.base.transfer.read()
        if not isinstance(outcome, Exception):
            with ignoring(Error):
                return step_after(outcome[self.base.position], self.offset, "the step")
        return self.fallback

    def wait(self) -> int:
        while isinstance(step := self.settled(), LaterStep):
            time.sleep(0.001)
        return step


def step_after(base: Any, offset: int, what: str) -> int:
    """`base` is what a device gave: a number, or the steps of a series."""
    last = base[-1] if isinstance(base, np.ndarray) else base
    return as_step(as_step(last, what) + offset, what)
