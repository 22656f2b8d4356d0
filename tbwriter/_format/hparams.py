"""Hyperparameters, as the HParams dashboard wants them and as their owner had them.

The dashboard knows numbers, text and booleans. So the same value also carries the whole set as
JSON, in its description, which the dashboard does not read. No `experiment` record is written:
a single one would fix the columns of every run in the log directory.
"""

import json
import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.summary_pb2 import Summary

from tbwriter._errors import BadTypeError, BadValueError, Error
from tbwriter._format.tensors import make_tensor
from tbwriter._format.trees import check_tree, is_list, is_only_described, opened
from tbwriter._limits import check_nesting, shape_of
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._values import as_plain, brief, escape_surrogates

HPARAMS_TAG = "_hparams_/session_start_info"
_TYPED_PREFIX = "tbwriter.hparams.v1 "
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")


def plain_hparams(hparams: Any) -> dict[str, Any]:
    """A mapping, a namespace or a dataclass as a dict of values that JSON can hold."""
    check_tree(hparams, "the set of hyperparameters")
    plain = {} if hparams is None else _plain(hparams, "hparams", 1)
    if not isinstance(plain, dict):
        raise BadTypeError(
            f"hparams must be a mapping, an argparse.Namespace or a dataclass, not {brief(hparams)}"
        )
    return plain


def _plain(value: Any, where: str, depth: int) -> Any:
    if value is None or type(value) in (bool, int, float):
        return value
    if type(value) is str:
        return escape_surrogates(value)
    value = opened(value)
    if isinstance(value, Mapping):
        check_nesting(depth, where[:80])
        items = {
            _plain(str(key), where, depth): _plain(item, f"{where}[{key!r}]", depth + 1)
            for key, item in value.items()
        }
        if len(items) < len(value):
            raise BadValueError(f"two keys of {where} are the same as text: {list(value)}")
        return items
    if is_list(value):
        check_nesting(depth, where[:80])
        return [_plain(item, where, depth + 1) for item in value]
    if isinstance(value, int | float):  # a subclass
        return int(value) if isinstance(value, int) else float(value)
    if is_only_described(value):
        dtype = getattr(value, "dtype", "object")
        name = getattr(dtype, "name", str(dtype).removeprefix("torch."))
        return f"array(shape={shape_of(value)}, dtype={name})"
    with ignoring(Error):  # what is no plain array becomes text
        plain = value.to_dict() if hasattr(value, "iloc") else as_plain(value)  # pandas
        if plain is not value:
            return _plain(plain, where, depth)
    return _plain(_steady_text(value), where, depth)


def _steady_text(value: Any) -> str:
    """Text that is the same in every process: it has no address, and a set's items are sorted."""
    if isinstance(value, set | frozenset) and value:
        items = (_ADDRESS.sub("", repr(item)) for item in value)
        return "{" + ", ".join(sorted(items, key=lambda text: (len(text), text))) + "}"
    return _ADDRESS.sub("", str(value))


def hparams_value(hparams: Mapping[str, Any], wall_time: float) -> Summary.Value:
    """The value that starts a session. `hparams` is a result of `plain_hparams`."""
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    content = HParamsPluginData()
    content.session_start_info.start_time_secs = wall_time
    for name, value in hparams.items():
        # As text among other runs' numbers, these would break sorting by their column.
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            continue
        shown = content.session_start_info.hparams[name]
        if isinstance(value, bool):
            shown.bool_value = value
        elif isinstance(value, int | float) and abs(value) <= sys.float_info.max:
            shown.number_value = value
        elif isinstance(value, list | dict):
            shown.string_value = json.dumps(value, ensure_ascii=False)
        else:
            shown.string_value = str(value)
    summary = Summary.Value(tag=HPARAMS_TAG, tensor=make_tensor(np.empty(0, np.float32)))
    summary.metadata.plugin_data.plugin_name = "hparams"
    summary.metadata.plugin_data.content = content.SerializeToString()
    summary.metadata.summary_description = _TYPED_PREFIX + json.dumps(hparams)
    return summary


def read_hparams(value: Summary.Value) -> dict[str, Any]:
    """The hyperparameters in a value tagged `HPARAMS_TAG`, whoever wrote it."""
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    description = value.metadata.summary_description
    try:
        if description.startswith(_TYPED_PREFIX):
            typed = json.loads(description.removeprefix(_TYPED_PREFIX))
        else:
            info = HParamsPluginData.FromString(value.metadata.plugin_data.content)
            typed = _unpacked(info.session_start_info.hparams)
    except (DecodeError, ValueError, RecursionError) as error:
        reraise_interrupt(error)
        raise BadValueError(f"the hyperparameters cannot be parsed ({error})") from error
    if not isinstance(typed, dict):
        raise BadValueError("the hyperparameters are not a mapping")
    return _plain(typed, "hparams", 1)


def _unpacked(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _content(fields[name]) for name in sorted(fields)}


def _content(shown: Any) -> Any:
    """What a `google.protobuf.Value` holds."""
    kind = shown.WhichOneof("kind")
    if kind == "list_value":
        return [_content(item) for item in shown.list_value.values]
    if kind == "struct_value":
        return _unpacked(shown.struct_value.fields)
    return None if kind in (None, "null_value") else getattr(shown, kind)
