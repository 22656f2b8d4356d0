"""`read_summaries`: everything in a run that is not a scalar."""

from collections.abc import Iterator
from functools import cache

from tensorboard.compat.proto.event_pb2 import Event

from tbwriter._errors import BadValueError
from tbwriter._format.events import kind_of, tag_of
from tbwriter._format.summary_decoder import items_of
from tbwriter._items import Item
from tbwriter._read.damage import OnDamage, check_on_damage
from tbwriter._read.discovery import find_one_run
from tbwriter._read.events import Complain, walk_events
from tbwriter._read.tag_filter import TagFilter, Tags
from tbwriter._signals import reraise_interrupt
from tbwriter._storage import StrPath, absolute, as_location


def read_summaries(
    path: StrPath, tags: Tags = None, *, on_damage: OnDamage = "warn"
) -> Iterator[Item]:
    """Yield the histograms, images, audio, text and tensors of a run, in the order written.

    The files are read as the items are asked for. Restart markers drop nothing here.

    Args:
        path: an event file, a run's directory, or a directory with exactly one run below it.
        tags: a name, a glob, or a list of them. Text may be selected with or without the
            `/text_summary` that ends its tag.
        on_damage: "warn", "raise" or "ignore".
    """
    check_on_damage(on_damage)
    chosen = TagFilter.of(tags)
    _, files = find_one_run(absolute(as_location(path, "path")))
    kinds: dict[str, str] = {}  # only a tag's first value needs to have metadata

    @cache
    def in_this_run() -> TagFilter:
        return chosen.among(set(walk_events(files, _names_in, "ignore")))

    @cache
    def wanted(tag: str) -> bool:
        # Only a match by glob needs to know all tags, which costs a pass of its own.
        return any(
            chosen.names_exactly(name) or (chosen.selects(name) and in_this_run().selects(name))
            for name in _names(tag)
        )

    def convert(event: Event, complain: Complain) -> Iterator[Item]:
        for value in event.summary.value:
            if value.HasField("simple_value") or not wanted(tag := tag_of(value)):
                continue
            kind = kinds[tag] = kind_of(value) or kinds.get(tag, "")
            try:
                yield from items_of(value, kind, (tag, event.step, event.wall_time))
            except BadValueError as error:
                reraise_interrupt(error)
                complain(f"the value of {tag!r}: {error}")

    return walk_events(files, convert, on_damage)


def _names(tag: str) -> set[str]:
    return {tag, tag.removesuffix("/text_summary")}


def _names_in(event: Event, _: Complain) -> list[str]:
    return [name for value in event.summary.value for name in _names(tag_of(value))]
