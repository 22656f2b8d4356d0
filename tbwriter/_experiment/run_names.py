"""The name of a run's directory: readable, and legal wherever it may be copied."""

import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from tbwriter._errors import missing_key
from tbwriter._format.hparams import plain_hparams

# Windows forbids most of these. `--logdir_spec` splits at a comma.
_UNSAFE = re.compile(r'[<>:"/\\|?*,\x00-\x1f\x7f\ud800-\udfff]')
_MAX_BYTES = 255 - len(" (99999)")  # room for telling equal names apart
_MAX_CHARACTERS = 100  # so that a run's paths fit the 260 characters of Windows
_MAX_KEPT_TAG = 30


def run_name(
    clock: str, name: str, hparams: Mapping[str, Any], tag: str, name_keys: Iterable[str] | None
) -> str:
    """`14.05 CartPole-v1 lr=0.0007 hs=200+100 -- baseline`"""
    if name_keys is not None:
        chosen = [name_keys] if isinstance(name_keys, str) else list(name_keys)
        for key in chosen:
            if key not in hparams:
                raise missing_key("hyperparameter", key, hparams, "hparams (see name_keys)")
        hparams = {key: hparams[key] for key in chosen}
    words = [clock, name, *(f"{key}={_text(value)}" for key, value in hparams.items())]
    if tag:
        words += ["--", tag]
    whole = " ".join(filter(None, words))
    safe = _safe(whole)
    if len(safe) <= _MAX_CHARACTERS and len(safe.encode()) <= _MAX_BYTES:
        return safe
    end = f"~{zlib.crc32(whole.encode(errors='backslashreplace')):08x}"
    end += _safe(f" -- {tag[:_MAX_KEPT_TAG]}") if tag else ""
    start = safe[: _MAX_CHARACTERS - len(end)].encode()[: _MAX_BYTES - len(end.encode())]
    return start.decode(errors="ignore") + end


def group_name(hparams: Mapping[str, Any]) -> str:
    """The name of the run that stands for all runs with these hyperparameters."""
    return run_name("", "" if hparams else "all", plain_hparams(hparams), "", None)


def _safe(text: str) -> str:
    # The Python loader takes a directory with "tfevents" in its name for a file.
    return _UNSAFE.sub("_", text).replace("tfevents", "tf_events").rstrip(". ")


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(f"({_text(v)})" if isinstance(v, list) else _text(v) for v in value)
    if isinstance(value, dict):
        return "(" + " ".join(f"{key}={_text(item)}" for key, item in value.items()) + ")"
    return str(value)  # for a float, the shortest text that reads back as the same number
