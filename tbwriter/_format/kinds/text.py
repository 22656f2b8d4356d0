"""Text, which TensorBoard renders as Markdown."""

from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary

from tbwriter._format.kinds.common import tensor_value
from tbwriter._values import as_utf8


def text(tag: str, string: Any) -> Summary.Value:
    encoded = as_utf8(string, f"the text of {tag!r}")
    return tensor_value(f"{tag}/text_summary", np.array([encoded], object), "text")
