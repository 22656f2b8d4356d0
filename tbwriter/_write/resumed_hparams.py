"""A run that is resumed with other hyperparameters keeps its first set, and notes what changed."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tbwriter._errors import warn
from tbwriter._write.run_writer import RunWriter

_SHOWN = 10
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}(?=>)")  # in the text of an object


@dataclass
class Resumption:
    """Among a writer's `companions`, it says that the writer resumes its directory's run."""

    hparams: str | None = None  # the first set that this attempt gave, in canonical form


def is_same_run(run: RunWriter, hparams: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Whether a set belongs to the run although it may differ: it is this attempt's first."""
    if (run.purge_step or 0) > 0:
        run.companions.setdefault(Resumption, Resumption())
    if (resumption := run.companions.get(Resumption)) is None:
        return False
    if resumption.hparams is None:
        resumption.hparams = canonical(hparams)
        if stored and (changes := dict(_changes(stored, hparams))):
            run.add_status(changed_hparams=changes)
            warn(
                f"{run.options.directory} goes on with other hyperparameters: {_listed(changes)}. "
                "It keeps its first set, and run.info has the change"
            )
    return resumption.hparams == canonical(hparams)


def canonical(hparams: Any) -> str:
    """Unlike with `==`, NaN equals NaN, 1 is not True, and addresses do not count."""
    return _ADDRESS.sub("", json.dumps(hparams, sort_keys=True))


def _changes(
    old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, dict[str, Any]]]:
    for key in {**old, **new}:
        sides = {side: each[key] for side, each in (("from", old), ("to", new)) if key in each}
        if len(sides) == 2 and all(isinstance(value, Mapping) for value in sides.values()):
            yield from _changes(old[key], new[key], f"{prefix}{key}/")
        elif len(sides) == 1 or canonical(old[key]) != canonical(new[key]):
            yield prefix + key, sides


def _listed(changes: Mapping[str, Mapping[str, Any]]) -> str:
    def value(sides: Mapping[str, Any], side: str) -> str:
        return repr(sides[side])[:80] if side in sides else "not set"

    items = list(changes.items())[:_SHOWN]
    shown = [
        f"{key} was {value(sides, 'from')} and is {value(sides, 'to')}" for key, sides in items
    ]
    return "; ".join(shown) + (f"; {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else "")
