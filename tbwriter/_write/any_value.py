"""Log a value whose kind is not known in advance, as key/value loggers must."""

from typing import Any

import numpy as np

from tbwriter._errors import Error
from tbwriter._values import PLAIN_NUMBERS, as_real_array
from tbwriter._write.device_values import is_device_number, is_foreign_array
from tbwriter._write.frameworks import gathered
from tbwriter._write.tags import SCALARS
from tbwriter._write.writer import SummaryWriter, run_of


def add_any(writer: SummaryWriter, key: str, value: Any, step: int) -> None:
    """One number is a scalar, several are a histogram, `None` is nothing, and the rest is text.

    A key that changes between the first two goes on under a longer tag, as text always does.
    """
    value = gathered(value)
    if value is None or (run_of(writer).options.discards and is_foreign_array(value)):
        return
    known = run_of(writer).tags.kind_of(key)
    try:
        is_number = type(value) in PLAIN_NUMBERS or is_device_number(value)
        numbers = value if is_number else as_real_array(value, key)
    except Error:
        is_number, numbers = False, np.empty(0)
    if is_number or numbers.size == 1:
        writer.add_scalar(key if known in (None, SCALARS) else f"{key}/scalar", numbers, step)
    elif np.isfinite(numbers).any():
        writer.add_histogram(key if known != SCALARS else f"{key}/histogram", numbers, step)
    else:
        writer.add_text(key, str(value), step)
