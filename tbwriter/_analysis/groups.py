"""Tell runs apart, and put them together, by their hyperparameters."""

import copy
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

from tbwriter._errors import BadTypeError, listing, missing_key, warn
from tbwriter._series import Run
from tbwriter._signals import reraise_interrupt
from tbwriter._values import one_or_many

By = str | Iterable[str] | Callable[[Run], Any] | None
SUB_RUN = "sub_run"


def frozen(value: Any) -> Hashable:
    """A value as a dict key: lists become tuples, and dicts tuples of pairs."""
    if isinstance(value, Mapping):
        return tuple((key, frozen(value[key])) for key in sorted(value, key=str))
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    return math.nan if value != value else value  # one NaN object, which a dict takes as equal


def hparam(hparams: Mapping[str, Any], name: str) -> Any:
    """The value of `name`, which may be a path such as "optimizer/lr"; None if there is none."""
    if name in hparams:
        return hparams[name]
    for outer, inner in hparams.items():
        if isinstance(inner, Mapping) and name.startswith(f"{outer}/"):
            return hparam(inner, name[len(outer) + 1 :])
    return None


def check_names(runs: Collection[Run], by: By, where: str) -> None:
    """Raise if `by` names a hyperparameter that none of the runs has."""
    known = {name for run in runs for name in (*run.hparams, *flat(run.hparams))}
    for name in names_in(by):
        if name not in known and all(hparam(run.hparams, name) is None for run in runs):
            raise missing_key("hyperparameter", name, sorted(known), where)


def flat(hparams: Mapping[str, Any]) -> dict[str, Any]:
    """Nested sets as one, with names that `hparam` understands."""
    leaves: dict[str, Any] = {}
    for name, value in hparams.items():
        inner = flat(value) if isinstance(value, Mapping) else {}
        leaves |= {f"{name}/{key}": leaf for key, leaf in inner.items()} or {name: value}
    return leaves


def with_inherited_hparams(runs: Mapping[str, Run]) -> dict[str, Run]:
    """As in the dashboard, a run without hyperparameters has those of the nearest run above it.

    Its path below that run is one more, which tells `loss_train` from `loss_val`.
    """
    result = dict(runs)
    for name, run in runs.items():
        donors = (up for up in ancestors(name) if up in runs and _has_own(runs[up]))
        if not _has_own(run) and (donor := next(donors, None)) is not None:
            result[name] = copy.copy(run)
            below = name if donor == "." else name[len(donor) + 1 :]
            result[name].hparams = {SUB_RUN: below} | run.hparams | runs[donor].hparams
    return result


def _has_own(run: Run) -> bool:
    return bool(run.hparams) and SUB_RUN not in run.hparams


def ancestors(name: str) -> Iterator[str]:
    """The names of the directories above a run, nearest first."""
    while name != ".":
        name = name.rpartition("/")[0] or "."
        yield name


def silent_runs(runs: Mapping[str, Run], having: Collection[str]) -> list[str]:
    """The runs that should have a tag, as those named in `having` do, but never logged it.

    `runs` have inherited their hyperparameters. A sub-run should have it only if sub-runs of its
    name do. A directory above or below one that should have it belongs to the same run.
    """
    kinds = {frozen(runs[name].hparams.get(SUB_RUN)) for name in having} - {None}
    peers = {name for name, run in runs.items() if frozen(run.hparams.get(SUB_RUN)) in kinds}
    expected = peers.union(having)
    above = {up for name in expected for up in ancestors(name)}
    others = {
        name
        for name, run in runs.items()
        if SUB_RUN not in run.hparams and name not in above and expected.isdisjoint(ancestors(name))
    }
    silent = (peers | others).difference(having)
    return [name for name in runs if name in silent]


def warn_of_mixed_sub_runs(members: Iterable[Run]) -> None:
    names = {str(run.hparams.get(SUB_RUN, ".")) for run in members}
    if len(names) > 1:
        warn(
            f"the sub-runs {listing(sorted(names))} are averaged as if they were seeds; "
            f"to keep them apart, also group by {SUB_RUN!r}"
        )


def differing(sets: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names whose value is not the same in all sets. Runs without any set do not count."""
    sets = [flat(hparams) for hparams in sets if hparams]
    names = dict.fromkeys(name for hparams in sets for name in hparams)
    return [name for name in names if len({frozen(hparams.get(name)) for hparams in sets}) > 1]


def names_in(by: By) -> list[str]:
    """The hyperparameters that `by` names; none if it is a function."""
    if by is None or callable(by):
        return []
    names = one_or_many(by)
    if not all(isinstance(name, str) for name in names):
        raise BadTypeError(f"by must be a name, a list of names or a function of a run, not {by!r}")
    return names


def group(runs: Mapping[str, Run], by: By, *, checked: bool = False) -> dict[Any, dict[str, Run]]:
    """The runs by their group's key, with the keys sorted where they can be, and then by name.

    It warns of a name that no run has, unless the caller has `checked` the names.
    """
    names = names_in(by)
    try:
        check_names(runs.values(), None if checked else names, "any run")
    except KeyError as error:
        reraise_interrupt(error)
        warn(str(error))
    groups: dict[Any, dict[str, Run]] = {}
    for name, run in runs.items():
        key = by(run) if callable(by) else [hparam(run.hparams, each) for each in names]
        groups.setdefault(frozen(key), {})[name] = run
    return {key: groups[key] for key in in_order(groups)}


def named_groups(runs: Mapping[str, Run], by: By) -> dict[Any, dict[str, Run]]:
    """The groups of the runs that have scalars. Sub-runs inherit their hyperparameters."""
    having = {name: run for name, run in with_inherited_hparams(runs).items() if run}
    return group(having, by) if having else {}


def label(key: Any, by: By) -> str:
    """`lr=0.001, hs=(64, 64)`"""
    if callable(by):
        return str(key)
    return ", ".join(f"{name}={value}" for name, value in zip(names_in(by), key, strict=True))


def in_order(keys: Iterable[Any]) -> list[Any]:
    return sorted(keys, key=_order)


def _order(key: Any) -> tuple[int, Any]:
    if isinstance(key, tuple):
        return 1, tuple(map(_order, key))
    return (0, key) if isinstance(key, int | float) else (2 + (key is None), str(key))
