"""Find, choose and read the runs that a command's arguments name."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from tbwriter._analysis.groups import SUB_RUN, check_names, with_inherited_hparams
from tbwriter._analysis.path_hparams import PathPattern
from tbwriter._analysis.roots import Found, find_named_runs
from tbwriter._analysis.runs import Runs
from tbwriter._analysis.selection import select_by_text
from tbwriter._cli.arguments import swallowed_path
from tbwriter._cli.output import progress
from tbwriter._errors import BadValueError, MissingKeyError, NotFoundError, missing_key
from tbwriter._read.damage import OnDamage, report_damage
from tbwriter._read.discovery import find_some_runs
from tbwriter._read.event_file import NOT_AN_EVENT_FILE
from tbwriter._read.hparams import read_hparams_of
from tbwriter._read.query import Query
from tbwriter._read.scalars import read_each
from tbwriter._read.tag_filter import TagFilter, matches_any
from tbwriter._series import Damage, Run, all_tags
from tbwriter._signals import reraise_interrupt
from tbwriter._storage import event_files


def chosen_runs(args: Namespace) -> dict[str, Found]:
    """The runs that the arguments of `add_runs` stand for, by name."""
    found = find_named_runs(args.paths)
    if args.hparams_from is not None:
        PathPattern(args.hparams_from).check(found)
    if not args.where:
        return found
    outlines = {
        name: Run({}, hparams=full_hparams(args, each, read_hparams_of(each.location)))
        for name, each in progress(found.items(), len(found), "run")
    }
    if chosen := select_by_text(outlines, args.where):
        return {name: found[name]._replace(inherited=_inherited(chosen[name])) for name in chosen}
    pairs = ", ".join(map("=".join, args.where))
    raise NotFoundError(f"no run has all of {pairs}")


def _inherited(run: Run) -> dict[str, Any] | None:
    return run.hparams if SUB_RUN in run.hparams else None


def full_hparams(args: Namespace, found: Found, logged: dict[str, Any]) -> dict[str, Any]:
    """What a run logged, with what `--hparams-from` adds, or what a chosen sub-run inherits."""
    if found.inherited:
        return found.inherited
    if args.hparams_from is None:
        return logged
    return PathPattern(args.hparams_from).hparams(found, logged)


def each_run(
    args: Namespace, query: Query, on_damage: OnDamage = "warn"
) -> Iterator[tuple[str, Run]]:
    """The chosen runs, one at a time. After the last, a tag pattern that matched nothing raises."""
    found = chosen_runs(args)  # now, so that a wrong path fails before any output
    return _read_in_turn(args, found, query, on_damage)


def _read_in_turn(
    args: Namespace, found: dict[str, Found], query: Query, on_damage: OnDamage
) -> Iterator[tuple[str, Run]]:
    runs, known = read_each((each.location for each in found.values()), query), set[str]()
    for name in progress(found, len(found), "run"):
        run = next(runs)
        run.hparams = full_hparams(args, found[name], run.hparams)
        known.update(all_tags(run))
        for damage in run.damage:
            refuse_other_file(found[name].location, damage)
        report_damage(run.damage, on_damage)
        yield name, run
        del run  # before the next one is read
    check_tags(args, query.tags, known)


def check_tags(args: Namespace, chosen: TagFilter, known: set[str], what: str = "tag") -> None:
    """It is a mistake if a pattern matches no tag of any run."""
    for pattern in sorted(chosen.names or ()):
        if pattern not in known and not matches_any(pattern, known):
            raise _with_cause(missing_key(what, pattern, sorted(known), _place(args)), args)


def _place(args: Namespace) -> str:
    return " ".join(args.paths) if len(args.paths) < 4 else f"the {len(args.paths)} paths"


def _with_cause(error: MissingKeyError, args: Namespace) -> MissingKeyError:
    return MissingKeyError(f"{error} ({cause})") if (cause := swallowed_path(args)) else error


def refuse_other_file(path: str, damage: Damage) -> None:
    """Naming a file that holds no events at all is a mistake, not damage to read around."""
    if damage.file == path and damage.reason.startswith(NOT_AN_EVENT_FILE):
        raise BadValueError(f"{path} is {damage.reason}; for text logs, see tbwriter convert")


def grouped_runs(args: Namespace, query: Query, names: Iterable[str] | None) -> Runs:
    """All the chosen runs. It is a mistake if none of them has one of these hyperparameters."""
    runs = Runs(dict(each_run(args, query)))
    try:
        check_names(with_inherited_hparams(runs).values(), names, _place(args))
    except MissingKeyError as error:
        raise _with_cause(error, args) from None
    return runs


def files_by_run(path: str) -> tuple[dict[str, list[str]], list[Damage]]:
    """The event files of each run, by its path below `path`; and the runs that cannot be listed."""
    files, unlisted = {}, []
    for name, location in find_some_runs(path, system=True).items():
        try:
            files[name] = event_files(location)
        except OSError as error:
            reraise_interrupt(error)
            unlisted.append(Damage(location, 0, 0, str(error)))
    return files, unlisted
