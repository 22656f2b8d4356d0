"""`hparams_from`: hyperparameters in a run's path, such as "{env}__{algo}__{seed}__*"."""

import math
import re
from collections.abc import Mapping
from typing import Any

from tbwriter._analysis.groups import SUB_RUN, ancestors
from tbwriter._analysis.roots import Found, path_parts
from tbwriter._errors import BadTypeError, BadValueError, listing, warn

_FIELD = re.compile(r"(\{[^{}]+\}|\*+)")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_CONSTANTS = {"True": True, "False": False, "None": None}


class PathPattern:
    """`{name}` takes a value and `*` anything, each as little as it can, and never a slash."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise BadTypeError(f'hparams_from must be text like "{{env}}_{{seed}}", not {text!r}')
        self.text = text
        pieces = _FIELD.split(text.strip("/"))
        self._names = [field[1:-1] for field in pieces[1::2] if field[0] == "{"]
        if not self._names or len(set(self._names)) < len(self._names):
            raise BadValueError(
                f'hparams_from must name each hyperparameter once, as in "{{env}}_{{seed}}_*", '
                f"and {text!r} does not"
            )
        self._depth = 1 + sum(piece.count("/") for piece in pieces[::2])
        pieces[::2] = map(re.escape, pieces[::2])
        pieces[1::2] = ["([^/]+?)" if field[0] == "{" else "[^/]*?" for field in pieces[1::2]]
        self._regex = re.compile("".join(pieces))

    def hparams(self, found: Found, logged: Mapping[str, Any]) -> dict[str, Any]:
        """What a run logged, and what its path adds to that."""
        values, rest = self._match(found) or ({}, "")
        for name, value in values.items():
            if name in logged and str(logged[name]) != str(value) and logged[name] != value:
                warn(
                    f"{found.location} logged {name}={logged[name]!r}, "
                    f"which counts instead of the {value!r} in its path"
                )
        return values | ({SUB_RUN: rest} if rest and not logged else {}) | dict(logged)

    def check(self, runs: Mapping[str, Found]) -> None:
        """Raise if it fits no run, and warn of those that it does not fit."""
        fitting = {name for name, found in runs.items() if self._match(found)}
        rest = [name for name in runs if fitting.isdisjoint([name, *ancestors(name)])]
        if rest and not fitting:
            paths = [found.location for found in runs.values()]
            raise BadValueError(f"{self.text!r} fits the path of no run: {listing(paths, 5)}")
        if rest:
            warn(f"{self.text!r} does not fit the path of {listing(rest)}")

    def _match(self, found: Found) -> tuple[dict[str, Any], str] | None:
        """The values, and the path below the directories that fit.

        Those are looked for from the root down; failing that, they may begin above the root.
        """
        parts = path_parts(found.location)
        top, last = len(parts) - len(found.below_root.split("/")), len(parts) - self._depth
        above = range(min(top - 1, last), max(top - self._depth, -1), -1)
        for start in (*range(top, last + 1), *above):
            stop = start + self._depth
            if match := self._regex.fullmatch("/".join(parts[start:stop])):
                values = dict(zip(self._names, map(typed, match.groups()), strict=True))
                return values, "/".join(parts[stop:])
        return None


def typed(text: str) -> Any:
    """A number or one of Python's constants as such; anything else stays text."""
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        return int(text) if text.lstrip("+-").isdigit() else number
    return _CONSTANTS.get(text, text)
