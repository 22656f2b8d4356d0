"""What the commands read."""

from collections.abc import Iterator
from typing import Any

from tbwriter._analysis.groups import check_names, with_inherited_hparams
from tbwriter._analysis.runs import Runs
from tbwriter._cli.output import progress
from tbwriter._errors import BadValueError, missing_key
from tbwriter._read.damage import report_damage
from tbwriter._read.discovery import find_some_runs
from tbwriter._read.event_file import NOT_AN_EVENT_FILE
from tbwriter._read.query import Query
from tbwriter._read.scalars import read_each
from tbwriter._read.tag_filter import TagFilter
from tbwriter._series import Damage, Run, all_tags
from tbwriter._signals import reraise_interrupt
from tbwriter._storage import event_files


def each_run(
    path: str, tags: list[str] | None, purge: str, on_damage: str = "warn"
) -> Iterator[tuple[str, Run]]:
    """The runs one at a time. After the last, a pattern in `tags` that matched nothing raises."""
    found = find_some_runs(path)  # now, so that a wrong path fails before any output
    return _read_in_turn(found, path, tags, purge, on_damage)


def _read_in_turn(
    found: dict[str, str], path: str, tags: list[str] | None, purge: Any, on_damage: str
) -> Iterator[tuple[str, Run]]:
    runs, known = read_each(found.values(), Query.of(tags, purge)), set[str]()
    for name in progress(found, len(found), "run"):
        run = next(runs)
        known.update(all_tags(run))
        for damage in run.damage:
            refuse_other_file(path, damage)
        report_damage(run.damage, on_damage)
        yield name, run
        del run  # before the next one is read
    for pattern in tags or ():
        if pattern not in known and not any(map(TagFilter.of(pattern).selects, known)):
            raise missing_key("tag", pattern, sorted(known), path)


def refuse_other_file(path: str, damage: Damage) -> None:
    """Naming a file that holds no events at all is a mistake, not damage to read around."""
    if damage.file == path and damage.reason.startswith(NOT_AN_EVENT_FILE):
        raise BadValueError(f"{path} is {damage.reason}; for text logs, see tbwriter convert")


def grouped_runs(path: str, tags: list[str] | None, purge: str, by: list[str] | None) -> Runs:
    """All the runs, where a name in `by` that none of them has is a mistake."""
    runs = Runs(dict(each_run(path, tags, purge)))
    check_names(with_inherited_hparams(runs).values(), by, path)
    return runs


def files_by_run(path: str) -> tuple[dict[str, list[str]], list[Damage]]:
    """The event files of each run, by its path below `path`; and the runs that cannot be listed."""
    files, unlisted = {}, []
    for name, location in find_some_runs(path).items():
        try:
            files[name] = event_files(location)
        except OSError as error:
            reraise_interrupt(error)
            unlisted.append(Damage(location, 0, 0, str(error)))
    return files, unlisted
