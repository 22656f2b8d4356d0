"""Find the runs of one or several roots, and give each a name of its own."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tbwriter._errors import BadValueError
from tbwriter._passwords import hide_passwords
from tbwriter._read.discovery import find_runs, find_some_runs
from tbwriter._signals import ignoring
from tbwriter._storage import StrPath, absolute, as_location, store_of


class Found(NamedTuple):
    location: str
    below_root: str  # "." for the root itself
    inherited: dict[str, Any] | None = None  # a chosen sub-run's hyperparameters


def as_roots(root: StrPath | Iterable[StrPath]) -> list[str]:
    several = isinstance(root, Iterable) and not isinstance(root, str | bytes | os.PathLike)
    roots = [as_location(each, "root") for each in (root if several else [root])]  # type: ignore[union-attr,arg-type]
    if not roots:
        raise BadValueError("root is an empty list; it needs at least one directory or URL")
    return roots


def find_named_runs(roots: Sequence[str]) -> dict[str, Found]:
    """The runs below the roots, by name. Raises if a root holds none."""
    return name_runs(roots, [find_some_runs(root) for root in roots])


def find_present_runs(roots: Sequence[str]) -> dict[str, Found]:
    """The same for a command that follows runs, to which a root without any is no mistake."""
    return name_runs(roots, [find_runs(root) for root in roots])


def name_runs(roots: Sequence[str], runs_by_root: Sequence[dict[str, str]]) -> dict[str, Found]:
    """Name what `find_runs` found in each root by its path from the roots' common directory.

    A run that several roots lead to counts once. The names depend on the roots alone, so they
    last as runs come and go.
    """
    named: dict[str, Found] = {}
    seen = set()
    for prefix, runs in zip(_prefixes(roots), runs_by_root, strict=True):
        for below, location in runs.items():
            identity: object = location
            if len(roots) > 1:
                with ignoring(OSError):
                    identity = store_of(location).identity(location)
            if identity not in seen:
                seen.add(identity)
                name = "/".join(part for part in (prefix, below) if part != ".") or "."
                named.setdefault(name, Found(location, below))
    return named


def path_parts(location: str) -> list[str]:
    """The parts of an absolute path. Runs are named after them, so a password is hidden."""
    return hide_passwords(absolute(location)).replace(os.sep, "/").rstrip("/").split("/")


def _prefixes(roots: Sequence[str]) -> list[str]:
    paths = [path_parts(root) for root in roots]
    shared = len(os.path.commonprefix(paths))  # noqa: RUF071  # of lists, not of text
    return ["/".join(parts[shared:]) or "." for parts in paths]
