"""Hyperparameters that other libraries keep outside TensorBoard's record for them."""

import ast
import json
from collections.abc import Iterable, Mapping
from typing import Any

from tbwriter._errors import BadValueError, warn
from tbwriter._format.events import parse_event
from tbwriter._format.hparams import plain_hparams
from tbwriter._format.records import Records
from tbwriter._format.scalar_decoder import NonScalar
from tbwriter._format.tensors import read_tensor
from tbwriter._signals import ignoring, reraise_interrupt
from tbwriter._storage import beside, store_of

TABLE_TAGS = ("hyperparameters", "hyperparameters/text_summary")
RAY_PARAMS = "params.json"
_TABLE_HEAD = "|param|value|\n|-|-|\n"
_LITERAL_CHARACTERS = 10_000


def cleanrl_table(records: Records, others: Iterable[NonScalar]) -> dict[str, Any]:
    """The first of CleanRL's Markdown tables among a batch's summaries; empty if there is none."""
    for other in others:
        if other.tag not in TABLE_TAGS:
            continue
        with ignoring(BadValueError):
            for value in parse_event(records.payload(other.record)).summary.value:
                if value.tag == other.tag and value.tensor.string_val:
                    text = read_tensor(value.tensor).flat[0]
                    if isinstance(text, bytes) and text.startswith(_TABLE_HEAD.encode()):
                        return _rows(text.decode(errors="backslashreplace"))
    return {}


def _rows(table: str) -> dict[str, Any]:
    """CleanRL escapes nothing, so a value may hold bars and line breaks."""
    rows = table.removeprefix(_TABLE_HEAD).strip().removeprefix("|").removesuffix("|")
    cells = (row.partition("|") for row in rows.split("|\n|"))
    return {name: printed_value(text) for name, _, text in cells if name}


def printed_value(text: str) -> Any:
    """The value that Python prints as exactly this text; or else the text."""
    if text in ("inf", "-inf", "nan"):
        return float(text)
    value = literal(text)
    return plain_hparams({"": value})[""] if str(value) == text else text


def literal(text: str) -> Any:
    """What the text means as a number, a constant or a container in Python; or else the text."""
    if len(text) <= _LITERAL_CHARACTERS and "\\" not in text and _may_be_literal(text):
        with ignoring(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if text[0] in "[({":
                return ast.literal_eval(text)
            return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    return text


def _may_be_literal(text: str) -> bool:
    return text in ("True", "False", "None") or text.startswith(tuple("[({-0123456789"))


def ray_params(event_file: str) -> dict[str, Any]:
    """The content of the `params.json` beside an event file; empty if there is none."""
    if (location := beside(event_file, RAY_PARAMS)) is None:
        return {}
    try:
        if not (content := store_of(location).read_whole(location)).strip():
            return {}
        params = json.loads(content)
        if not isinstance(params, dict):
            raise BadValueError("it holds no JSON object")
        return plain_hparams(params)
    except (OSError, ValueError, RecursionError) as error:
        reraise_interrupt(error)
        warn(f"took no hyperparameters from {location}: {error}")
        return {}


def combined(recorded: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    """The recorded set wins, except where it says the same with less of the type.

    Ray also records the values that a search varies: flattened, and as floats or text.
    """
    result = dict(others)
    for name, value in recorded.items():
        known: Any = others
        for key in [name] if name in others else name.split("/"):
            known = known.get(key, ...) if isinstance(known, Mapping) else ...
        if known is ... or value not in (known, str(known)):
            result[name] = value
    return result
