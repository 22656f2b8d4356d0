"""Tell which runs of a group cover clearly less of the x axis than the others."""

from collections.abc import Mapping

from tbwriter._format.arrays import Array

_TOLERANCE = 0.1  # of the group's whole stretch
_MOST_NAMED = 20


def ending_early(places: Mapping[str, Array]) -> list[str]:
    """The runs that stop over a tenth short of the longest, and could have logged once more.

    `places` has each run's x values, which rise. A run without any has ended early too.
    """
    present = [x for x in places.values() if len(x)]
    if not present:
        return list(places)
    start, end = min(x.item(0) for x in present), max(x.item(-1) for x in present)
    if all(len(x) == 1 for x in present):  # final scores, which say nothing of when a run began
        start = min(start, 0)

    def is_early(x: Array) -> bool:
        short = end - x.item(-1)
        return short > _TOLERANCE * (end - start) and short >= x.item(-1) - x[-2:].item(0)

    return [name for name, x in places.items() if not len(x) or is_early(x)]


def starting_late(places: Mapping[str, Array]) -> list[str]:
    return ending_early({name: -x[::-1] for name, x in places.items() if len(x) > 1})


def named(details: Mapping[str, str]) -> str:
    """`'a' (at step 50), 'b' (no points)`"""
    parts = [f"{name!r} ({detail})" for name, detail in details.items()]
    rest = f" and {len(parts) - _MOST_NAMED} more" if len(parts) > _MOST_NAMED else ""
    return ", ".join(parts[:_MOST_NAMED]) + rest
