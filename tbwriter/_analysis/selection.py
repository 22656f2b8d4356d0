"""`Runs.where` and `--where`: choose runs by their hyperparameters."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any

from tbwriter._analysis.groups import (
    flat,
    frozen,
    hparam,
    in_order,
    with_inherited_hparams,
)
from tbwriter._analysis.path_hparams import typed
from tbwriter._errors import BadTypeError, MissingKeyError, listing
from tbwriter._format.hparams import plain_hparams
from tbwriter._read.other_hparams import literal
from tbwriter._series import Run

Condition = Mapping[str, Any] | Callable[[Run], Any]
_SPELLINGS = {"true": True, "false": False, "none": None, "null": None}
_SPELLINGS_OF_FLOATS = ("nan", "inf", "-inf")


def select(runs: Mapping[str, Run], conditions: Iterable[Condition]) -> dict[str, Run]:
    """The runs that meet all the conditions."""
    chosen = whole = with_inherited_hparams(runs)
    for condition in conditions:
        if callable(condition):
            chosen = {name: run for name, run in chosen.items() if condition(run)}
        elif isinstance(condition, Mapping):
            for key, wanted in condition.items():
                chosen = _having(chosen, key, _meant(key, wanted, _values_of(key, whole.values())))
        else:
            raise BadTypeError(
                f"where takes name=value, a dict of those or a function of a run, not {condition!r}"
            )
    return _as_given(runs, chosen)


def select_by_text(
    runs: Mapping[str, Run], pairs: Iterable[tuple[str, str]], *, strict: bool = True
) -> dict[str, Run]:
    """Apply `--where KEY=VALUE`, where a repeated key means any of its values.

    Unless `strict`, a key or a value that no run has is no error: such a run may yet come.
    """
    chosen = whole = with_inherited_hparams(runs)
    wanted: dict[str, set[Hashable]] = {}
    for key, text in pairs:
        meant = meanings(text)
        if strict and meant.isdisjoint(known := _values_of(key, whole.values())):
            raise _no_value(key, typed(text), known)
        wanted.setdefault(key, set()).update(meant)
    for key, values in wanted.items():
        chosen = _having(chosen, key, values)
    return _as_given(runs, chosen)


def meanings(text: str) -> set[Hashable]:
    """A command line has no types, so `1` is the number and the text."""
    word = text.lower()
    special = float(word) if word in _SPELLINGS_OF_FLOATS else _SPELLINGS.get(word, text)
    return {frozen(value) for value in (text, typed(text), _plain(literal(text)), special)}


def _values_of(key: str, runs: Collection[Run]) -> set[Hashable]:
    if not isinstance(key, str):
        raise BadTypeError(f"the name of a hyperparameter must be text, not {key!r}")
    if all(hparam(run.hparams, key) is None for run in runs):
        names = sorted({name for run in runs for name in flat(run.hparams)})
        if key not in names:
            there = listing(names, 100) or "none"
            raise MissingKeyError(f"no hyperparameter {key!r} in any run; they have {there}")
    return {frozen(hparam(run.hparams, key)) for run in runs}


def _meant(key: str, wanted: Any, known: set[Hashable]) -> set[Hashable]:
    """A list means any of its items, unless it is itself a run's value."""
    if isinstance(wanted, Iterable) and not hasattr(wanted, "shape"):
        wanted = wanted if isinstance(wanted, str | bytes | Mapping) else list(wanted)
    wanted = _plain(wanted)
    several = isinstance(wanted, list) and frozen(wanted) not in known
    values = wanted if several else [wanted]
    for value in values:
        if frozen(value) not in known:
            raise _no_value(key, value, known)
    return set(map(frozen, values))


def _plain(value: Any) -> Any:
    """The value as it would read back, had it been logged."""
    return plain_hparams({"value": value})["value"]


def _no_value(key: str, value: Any, known: set[Hashable]) -> MissingKeyError:
    return MissingKeyError(f"no run has {key}={value!r}; they have {listing(in_order(known), 50)}")


def _having(runs: Mapping[str, Run], key: str, values: set[Hashable]) -> dict[str, Run]:
    return {name: run for name, run in runs.items() if frozen(hparam(run.hparams, key)) in values}


def _as_given(runs: Mapping[str, Run], chosen: Mapping[str, Run]) -> dict[str, Run]:
    """The chosen runs as the caller gave them.

    A sub-run whose parent was not chosen stays a copy, which has the parent's hyperparameters.
    """
    again = with_inherited_hparams({name: runs[name] for name in chosen})
    return {
        name: runs[name] if again[name].hparams == run.hparams else run
        for name, run in chosen.items()
    }
