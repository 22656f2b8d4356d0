"""Plain tensors. No dashboard shows them; `read_summaries` returns them."""

from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary

from tbwriter._errors import BadTypeError
from tbwriter._format.kinds.common import tensor_value
from tbwriter._values import as_array


def plain_tensor(tag: str, values: Any) -> Summary.Value:
    array = as_array(values, f"the tensor {tag!r}")
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise BadTypeError(
            f"the tensor {tag!r} must hold numbers of up to 64 bits, not {array.dtype}"
        )
    return tensor_value(tag, array, "tensor")
