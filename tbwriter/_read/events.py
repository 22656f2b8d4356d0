"""`iter_events`: a run's events as protobuf messages, one at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tensorboard.compat.proto.event_pb2 import Event

from tbwriter._errors import BadValueError
from tbwriter._format.events import parse_event
from tbwriter._read.damage import OnDamage, check_on_damage, report_damage
from tbwriter._read.discovery import find_one_run
from tbwriter._read.event_file import EventFile
from tbwriter._series import Damage
from tbwriter._signals import reraise_interrupt
from tbwriter._storage import StrPath, absolute, as_location

Item = TypeVar("Item")
Complain = Callable[[str], None]


def iter_events(path: StrPath, *, on_damage: OnDamage = "warn") -> Iterator[Event]:
    """Yield every intact `Event` of a file or a run, in the order written.

    Args:
        path: an event file, a run's directory, or a directory with exactly one run below it.
        on_damage: "warn", "raise" or "ignore".
    """
    check_on_damage(on_damage)
    _, files = find_one_run(absolute(as_location(path, "path")))
    return walk_events(files, lambda event, _: [event], on_damage)


def walk_events(
    files: Iterable[str], convert: Callable[[Event, Complain], Iterable[Item]], on_damage: str
) -> Iterator[Item]:
    """Yield what `convert` makes of each event. It calls its second argument to report damage.

    With `on_damage="raise"` the error comes at the damage; a warning comes at each file's end.
    """
    for file in map(EventFile, files):
        damage: list[Damage] = []
        for piece in file.read_new():
            if isinstance(piece, Damage):
                damage.append(piece)
                _stop_if_asked(damage, on_damage)
                continue
            for index, payload in enumerate(piece.payloads()):
                reasons: list[str] = []
                try:
                    event = parse_event(payload)
                except BadValueError as error:
                    reraise_interrupt(error)
                    reasons.append(str(error))
                else:
                    yield from convert(event, reasons.append)
                if reasons:
                    damage += [file.invalid(piece, index, reason) for reason in reasons]
                    _stop_if_asked(damage, on_damage)
        report_damage(damage, on_damage)


def _stop_if_asked(damage: list[Damage], on_damage: str) -> None:
    if on_damage == "raise":
        report_damage(damage, on_damage)
