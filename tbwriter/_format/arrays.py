"""NumPy access to fields that sit at arbitrary byte offsets in a buffer."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


def at_every_byte(buffer: bytes | bytearray | Array, dtype: DTypeLike) -> Array:
    """View `buffer` so that item `i` is the `dtype` that starts at byte `i`.

    The items overlap. Indexing the view with an array of offsets reads or writes one field of
    many records in a single call. (Index it; `take` would first copy the whole view.)
    """
    dtype = np.dtype(dtype)
    count = max(len(buffer) - dtype.itemsize + 1, 0)
    return np.ndarray((count,), dtype, buffer, strides=(1,))
