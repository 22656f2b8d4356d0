"""`TensorProto` to and from NumPy, and which summary values count as scalars."""

import math

import numpy as np
from tensorboard.compat.proto import types_pb2 as types
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto

from tbwriter._errors import BadTypeError, BadValueError
from tbwriter._format.arrays import Array

# For each dtype: how `tensor_content` stores it, and the typed field that is the alternative.
_REAL = {
    types.DT_FLOAT: ("<f4", "float_val"),
    types.DT_DOUBLE: ("<f8", "double_val"),
    types.DT_HALF: ("<f2", "half_val"),
    types.DT_BFLOAT16: ("<u2", "half_val"),
    types.DT_BOOL: ("?", "bool_val"),
    types.DT_INT8: ("i1", "int_val"),
    types.DT_INT16: ("<i2", "int_val"),
    types.DT_INT32: ("<i4", "int_val"),
    types.DT_INT64: ("<i8", "int64_val"),
    types.DT_UINT8: ("u1", "int_val"),
    types.DT_UINT16: ("<u2", "int_val"),
    types.DT_UINT32: ("<u4", "uint32_val"),
    types.DT_UINT64: ("<u8", "uint64_val"),
}
_STORAGE = _REAL | {
    types.DT_COMPLEX64: ("<c8", "scomplex_val"),
    types.DT_COMPLEX128: ("<c16", "dcomplex_val"),
    types.DT_STRING: ("O", "string_val"),
}
_CODES = {np.dtype(spec[0]): code for code, spec in _STORAGE.items() if code != types.DT_BFLOAT16}
_WIDER_THAN_FLOAT32 = frozenset(
    {types.DT_DOUBLE, types.DT_INT32, types.DT_INT64, types.DT_UINT32, types.DT_UINT64}
)
_MAX_REPEATS = 1 << 27

FLOAT_VAL_KEY = b"\x2a\x04"  # on the wire, what stands before a tensor's only `float_val`


def make_tensor(array: Array) -> TensorProto:
    """Encode an array of numbers, or an object array of `bytes`."""
    dtype = array.dtype.newbyteorder("<")
    if dtype not in _CODES:
        raise BadTypeError(f"a tensor cannot hold the dtype {array.dtype}")
    tensor = TensorProto(dtype=_CODES[dtype])
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    if dtype.kind == "O":
        tensor.string_val.extend(array.flat)
    else:
        tensor.tensor_content = array.astype(dtype, copy=False).tobytes()
    return tensor


def read_tensor(tensor: TensorProto) -> Array:
    """Decode a tensor. bfloat16 becomes float32, and strings an object array of `bytes`."""
    if tensor.dtype not in _STORAGE:
        raise BadValueError(f"a tensor has the unsupported dtype number {tensor.dtype}")
    dtype = np.dtype(_STORAGE[tensor.dtype][0])
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    size = math.prod(shape)
    try:
        if (content := tensor.tensor_content) and dtype.kind != "O":
            flat = np.frombuffer(content, dtype).copy()
        else:
            flat = _typed_values(tensor, dtype)
            if 0 < size - len(flat) <= _MAX_REPEATS:  # the last value stands for the rest
                last = (
                    flat[-1:] if len(flat) else np.array([b"" if dtype.kind == "O" else 0], dtype)
                )
                flat = np.concatenate([flat, last.repeat(size - len(flat))])
        array = flat.reshape(shape)
    except ValueError as error:
        raise BadValueError(f"a tensor's data does not fit its shape {shape}") from error
    if tensor.dtype == types.DT_BFLOAT16:
        return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array


def _typed_values(tensor: TensorProto, dtype: np.dtype[np.generic]) -> Array:
    field = _STORAGE[tensor.dtype][1]
    values = list(getattr(tensor, field))
    if field == "half_val":  # bit patterns
        return np.array(values, np.int32).astype(np.uint16).view(dtype)
    if field == "int_val":
        return np.array(values, np.int32).astype(dtype)
    if dtype.kind == "c":  # real and imaginary parts in turn
        return np.array(values, f"<f{dtype.itemsize // 2}").view(dtype)
    return np.array(values, dtype)


def scalar_of(value: Summary.Value) -> tuple[float, bool] | None:
    """A scalar's number and whether it is stored wider than float32; None for other kinds.

    A scalar is a `simple_value`, or a real tensor of rank 0 that does not belong to the hparams
    plugin. Metadata is not needed, since writers may give it with a tag's first value only.
    """
    kind = value.WhichOneof("value")
    if kind == "simple_value":
        return value.simple_value, False
    if kind != "tensor":
        return None
    tensor = value.tensor
    if tensor.dtype not in _REAL or tensor.tensor_shape.dim:
        return None
    if value.metadata.plugin_data.plugin_name == "hparams":
        return None
    if tensor.dtype == types.DT_FLOAT and len(tensor.double_val) == 1:
        return tensor.double_val[0], True  # what `double_precision=True` writes
    return float(read_tensor(tensor).item()), tensor.dtype in _WIDER_THAN_FLOAT32
