"""`read_tb` and `Tail`: the scalars of one run's files, merged into a `Run`."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

import numpy as np

from tbwriter._errors import NotFoundError, check_choice
from tbwriter._format.records import Records
from tbwriter._format.scalar_decoder import Points, ScalarDecoder
from tbwriter._read.collector import Collector, Purge, rewound
from tbwriter._read.damage import OnDamage, check_on_damage, report_damage
from tbwriter._read.discovery import find_one_run
from tbwriter._read.event_file import EventFile
from tbwriter._read.tag_filter import TagFilter, Tags
from tbwriter._series import Damage, Run
from tbwriter._storage import StrPath, as_location, event_files

_SHARED_TAGS = 10_000
_UNSEEN, _UNWANTED = -2, -1


def read_tb(
    path: StrPath, tags: Tags = None, *, purge: Purge = "marked", on_damage: OnDamage = "warn"
) -> Run:
    """Read every scalar of one run, in the order written, with all checksums verified.

    Args:
        path: an event file, a run's directory, or a directory with exactly one run below it.
        tags: a name, a glob, or a list of them. An exact match wins over a glob reading.
        purge: "marked" drops what a restart marker abandoned, "never" drops nothing, and
            "rewind" keeps what TensorBoard's default loader shows.
        on_damage: "warn", "raise" or "ignore". `run.damage` lists the damage in any case.
    """
    check_purge(purge)
    check_on_damage(on_damage)
    reader = _RunReader(tags, ScalarDecoder())
    location, files = find_one_run(as_location(path, "path"))
    run = reader.read(location, map(EventFile, files), purge)
    report_damage(run.damage, on_damage)
    return run


def read_each(locations: Iterable[str], tags: Tags, purge: Purge) -> Iterator[Run]:
    """Read runs one after the other. A run that cannot be listed is nothing but damage."""
    decoder = ScalarDecoder()  # shared, since the runs of a sweep have the same tags
    for location in locations:
        try:
            files = event_files(location)
        except OSError as error:
            yield Run({}, path=location, damage=[Damage(location, 0, 0, str(error))])
            continue
        if len(decoder.tags) > _SHARED_TAGS:
            decoder = ScalarDecoder()
        yield _RunReader(tags, decoder).read(location, map(EventFile, files), purge)


def check_purge(purge: str) -> None:
    check_choice("purge", purge, get_args(Purge))


class Tail:
    """Follows a growing run, new files included. The run need not exist yet."""

    def __init__(self, path: StrPath, tags: Tags = None) -> None:
        self._location = as_location(path, "path")
        self._reader = _RunReader(tags, ScalarDecoder())
        self._files: dict[str, EventFile] = {}

    def poll(self) -> Run:
        """Return the points that no earlier poll returned.

        No point is ever taken back: `restarts` on the result lists the restart steps that this
        poll met, and `damage` the new damage, which also warns.
        """
        try:
            if self._files:
                names = event_files(self._location)
            else:
                self._location, names = find_one_run(self._location)
        except NotFoundError:
            names = []
        for name in names:
            if name not in self._files:
                self._files[name] = EventFile(name)
        run = self._reader.read(self._location, (self._files[name] for name in names), "never")
        report_damage(run.damage, "warn")
        return run


class _RunReader:
    """What lasts from one pass over a run to the next: its tags and its hyperparameters."""

    def __init__(self, tags: Tags, decoder: ScalarDecoder) -> None:
        self._filter = TagFilter(tags)
        self._decoder = decoder
        self._hparams: dict[str, Any] = {}
        # The decoder has two ids for a tag that was stored both narrow and wide.
        self._numbers: dict[str, int] = {}
        self._number_of_id = np.empty(0, np.int32)
        self._wide: set[int] = set()
        self._last_marker: dict[EventFile, tuple[int, int]] = {}  # where a batch ended with one

    def read(self, location: str, files: Iterable[EventFile], purge: Purge) -> Run:
        collector = Collector(self._wide)
        damage: list[Damage] = []
        restarts: list[int] = []
        with np.errstate(invalid="ignore"):  # a signalling NaN is a value like any other
            for file in files:
                for piece in file.read_new():
                    if isinstance(piece, Damage):
                        damage.append(piece)
                    else:
                        restarts += self._take(file, piece, collector, damage, purge)
            by_number = collector.finish()
        wanted = {tag for tag in self._numbers if self._filter.selects(tag, self._numbers)}
        series = {
            tag: rewound(by_number[number]) if purge == "rewind" else by_number[number]
            for tag, number in self._numbers.items()
            if tag in wanted and number in by_number
        }
        run = Run(series, path=location, hparams=self._hparams, damage=damage, restarts=restarts)
        run._unread_tags = sorted(self._numbers.keys() - wanted)
        return run

    def _take(
        self,
        file: EventFile,
        records: Records,
        collector: Collector,
        damage: list[Damage],
        purge: Purge,
    ) -> list[int]:
        """Decode a batch into `collector` and `damage`, and return its restart steps."""
        points, owners, findings = self._decoder.decode(records)
        damage += [file.invalid(records, index, reason) for index, reason in findings.invalid]
        self._hparams = self._hparams or findings.hparams  # the first set wins, as in TensorBoard
        steps: list[int] = []
        start, size = 0, len(records.starts)
        last = self._last_marker.pop(file, None)
        for index, step in findings.restarts:
            if last != (index - 1, step):  # not the twin of the last marker
                steps.append(step)
            last = index, step
            if index == size - 1:
                self._last_marker[file] = -1, step
            if purge == "marked":
                stop = int(owners.searchsorted(index))
                collector.add(self._wanted(points.select(slice(start, stop))))
                collector.restart(step)
                start = stop
        collector.add(self._wanted(points.select(slice(start, None))))
        return steps

    def _wanted(self, points: Points) -> Points:
        """The selected points, with tag numbers in place of the decoder's ids."""
        if new := len(self._decoder.tags) - len(self._number_of_id):
            self._number_of_id = np.append(self._number_of_id, np.full(new, _UNSEEN, np.int32))
        numbers = self._number_of_id.take(points.tag_ids)
        if numbers.min(initial=0) == _UNSEEN:
            for tag_id in np.flatnonzero(np.bincount(points.tag_ids[numbers == _UNSEEN])).tolist():
                tag, wide = self._decoder.tags[tag_id]
                number = self._numbers.setdefault(tag, len(self._numbers))
                self._number_of_id[tag_id] = number if self._filter.selects(tag) else _UNWANTED
                if wide:
                    self._wide.add(number)
            numbers = self._number_of_id.take(points.tag_ids)
        points = points._replace(tag_ids=numbers)
        return points if self._filter.patterns is None else points.select(numbers != _UNWANTED)
