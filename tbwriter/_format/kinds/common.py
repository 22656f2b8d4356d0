"""What the builders share."""

from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary

from tbwriter._errors import BadValueError
from tbwriter._format.arrays import Array
from tbwriter._format.tensors import make_tensor


def tensor_value(tag: str, array: Array, plugin: str, content: Any = None) -> Summary.Value:
    """A tensor for a plugin. `content` is the plugin's own metadata message."""
    value = Summary.Value(tag=tag, tensor=make_tensor(array))
    value.metadata.plugin_data.plugin_name = plugin
    if content is not None:
        value.metadata.plugin_data.content = content.SerializeToString()
    return value


def wrong_shape(what: str, array: Array, expected: str) -> BadValueError:
    return BadValueError(f"{what} has shape {array.shape}; expected {expected}")
