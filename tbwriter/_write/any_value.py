"""Log a value whose kind is not known in advance, as key/value loggers must."""

from typing import Any

import numpy as np

from tbwriter._errors import Error
from tbwriter._values import PLAIN_NUMBERS, as_real_array
from tbwriter._write.tags import SCALARS
from tbwriter._write.writer import SummaryWriter, run_of


def add_any(writer: SummaryWriter, key: str, value: Any, step: int) -> None:
    """One number is a scalar, several are a histogram, `None` is nothing, and the rest is text.

    A key that changes between the first two goes on under a longer tag, as text always does.
    """
    if value is None:
        return
    known = run_of(writer).tags.kind_of(key)
    try:
        numbers = value if type(value) in PLAIN_NUMBERS else as_real_array(value, key)
    except Error:
        numbers = np.empty(0)
    if getattr(numbers, "size", 1) == 1:
        writer.add_scalar(key if known in (None, SCALARS) else f"{key}/scalar", numbers, step)
    elif np.isfinite(numbers).any():
        writer.add_histogram(key if known != SCALARS else f"{key}/histogram", numbers, step)
    else:
        writer.add_text(key, str(value), step)
