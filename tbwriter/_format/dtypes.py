"""The dtypes of `TensorProto`: how each is stored, and how those that NumPy lacks are widened."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from tensorboard.compat.proto import types_pb2 as types

from tbwriter._errors import BadValueError
from tbwriter._format.arrays import Array


class Storage(NamedTuple):
    """How the values of one dtype lie in a tensor."""

    dtype: np.dtype[Any]  # of an item of `tensor_content`
    fields: tuple[str, ...]  # the typed fields that writers use in its place
    widen: Callable[[Array], Array] | None = None  # from stored items to numbers
    highest: int | None = None  # in a typed field, if that is less than `dtype` holds


def check_range(numbers: Array, low: int, high: int) -> None:
    for number in numbers[(numbers < low) | (numbers > high)][:1]:
        raise BadValueError(f"a tensor holds {number}, but its dtype takes only {low} to {high}")


def _booleans(octets: Array) -> Array:
    check_range(octets, 0, 1)
    return octets.view(bool)


def _bfloat16(bits: Array) -> Array:
    return (bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def _unsigned(width: int, numbers: Array) -> Array:
    check_range(numbers, 0, (1 << width) - 1)
    return numbers


def _signed(width: int, numbers: Array) -> Array:
    """`int_val` has the number itself, and `tensor_content` only its low bits."""
    check_range(numbers, -(1 << width - 1), (1 << width) - 1)
    return numbers << np.int8(8 - width) >> np.int8(8 - width)


def _small_floats(exponent: int, mantissa: int, bias: int, specials: str, codes: Array) -> Array:
    table = _float_table(exponent, mantissa, bias, specials)
    check_range(codes, 0, len(table) - 1)
    return table[codes]


@cache
def _float_table(exponent: int, mantissa: int, bias: int, specials: str) -> Array:
    """The number for each bit pattern of a float with a sign and so many other bits."""
    power, fraction = np.divmod(np.arange(1 << exponent + mantissa), 1 << mantissa)
    positive = (fraction / (1 << mantissa) + (power > 0)) * 2.0 ** (np.maximum(power, 1) - bias)
    if specials == "ieee":
        positive[power == power[-1]] = [np.inf] + [np.nan] * ((1 << mantissa) - 1)
    elif specials == "last is NaN":
        positive[-1] = np.nan
    negative = -positive
    if specials == "-0 is NaN":
        negative[0] = np.nan
    return np.concatenate([positive, negative]).astype(np.float32)


def _stored(dtype: str, *fields: str, widen: Callable[[Array], Array] | None = None) -> Storage:
    return Storage(np.dtype(dtype), fields, widen)


def _small_int(width: int) -> Storage:
    return Storage(np.dtype("i1"), ("int_val",), partial(_signed, width), (1 << width - 1) - 1)


def _float8(exponent: int, mantissa: int, bias: int, specials: str) -> Storage:
    widen = partial(_small_floats, exponent, mantissa, bias, specials)
    return _stored("u1", "float8_val", widen=widen)


_NATIVE = {
    types.DT_FLOAT: _stored("<f4", "float_val"),
    types.DT_DOUBLE: _stored("<f8", "double_val"),
    types.DT_HALF: _stored("<f2", "half_val"),
    types.DT_INT8: _stored("i1", "int_val"),
    types.DT_INT16: _stored("<i2", "int_val"),
    types.DT_INT32: _stored("<i4", "int_val"),
    types.DT_INT64: _stored("<i8", "int64_val"),
    types.DT_UINT8: _stored("u1", "int_val", "uint32_val"),  # the second is torch's
    types.DT_UINT16: _stored("<u2", "int_val"),
    types.DT_UINT32: _stored("<u4", "uint32_val"),
    types.DT_UINT64: _stored("<u8", "uint64_val"),
    types.DT_COMPLEX64: _stored("<c8", "scomplex_val"),
    types.DT_COMPLEX128: _stored("<c16", "dcomplex_val"),
    types.DT_STRING: _stored("O", "string_val"),
}
# The dtype number under which each of NumPy's dtypes is written.
CODES = {storage.dtype: code for code, storage in _NATIVE.items()} | {np.dtype(bool): types.DT_BOOL}
STORAGE = _NATIVE | {
    types.DT_BOOL: _stored("u1", "bool_val", widen=_booleans),
    types.DT_BFLOAT16: _stored("<u2", "half_val", widen=_bfloat16),
    # A quantised tensor carries no scale, so its numbers are the integers.
    types.DT_QINT8: _stored("i1", "int_val"),
    types.DT_QUINT8: _stored("u1", "int_val"),
    types.DT_QINT16: _stored("<i2", "int_val"),
    types.DT_QUINT16: _stored("<u2", "int_val"),
    types.DT_QINT32: _stored("<i4", "int_val"),
    types.DT_FLOAT8_E5M2: _float8(5, 2, 15, "ieee"),
    types.DT_FLOAT8_E4M3FN: _float8(4, 3, 7, "last is NaN"),
    # Older releases of tensorboard have no names for the rest.
    26: _float8(4, 3, 8, "-0 is NaN"),  # DT_FLOAT8_E4M3FNUZ
    27: _float8(4, 3, 11, "-0 is NaN"),  # DT_FLOAT8_E4M3B11FNUZ
    28: _float8(5, 2, 16, "-0 is NaN"),  # DT_FLOAT8_E5M2FNUZ
    29: _small_int(4),  # DT_INT4
    30: _stored("u1", "int_val", widen=partial(_unsigned, 4)),  # DT_UINT4
    31: _small_int(2),  # DT_INT2
    32: _stored("u1", "int_val", widen=partial(_unsigned, 2)),  # DT_UINT2
    33: _float8(2, 1, 1, "none"),  # DT_FLOAT4_E2M1FN
}
