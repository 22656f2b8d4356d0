"""Lay out `tbwriter status`. What does not fit into a run's row goes on lines below it."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tbwriter._analysis.groups import differing, flat
from tbwriter._cli.output import printable
from tbwriter._cli.terminal import padded, shortened, sparkline, width_of
from tbwriter._read.trends import Trend
from tbwriter._series import Damage

SPARKLINE_WIDTH = 8
_GAP, _INDENT = "  ", "  "
_NARROWEST_NAME = 18
_WIDEST_HEADER, _WIDEST_VALUE = 20, 24
_LINES_OF_HPARAMS = 2
_HPARAMS_IN_NAME = re.compile(r" [^ /=]+=[^ /]+")


@dataclass
class Row:
    name: str
    status: str
    age: float | None  # seconds since the last write
    step: int | None
    hparams: dict[str, Any]
    info: dict[str, Any]
    trends: dict[str, Trend]
    damage: list[Damage]

    def not_finite(self) -> dict[str, Trend]:
        """The tags whose last value is not finite: first those that once were, earliest first."""
        bad = [item for item in self.trends.items() if item[1].not_finite_since is not None]
        return dict(
            sorted(bad, key=lambda item: (not item[1].was_finite, item[1].not_finite_since))
        )


class _Column(NamedTuple):
    header: str
    cells: list[str]  # empty where a run has no value
    right: bool = False

    @property
    def width(self) -> int:
        return _widest([self._title, *self.cells])

    @property
    def _title(self) -> str:
        return shortened(self.header, _WIDEST_HEADER, head=0.3)

    def lines(self) -> list[str]:
        width = self.width
        return [padded(cell or "-", width, right=self.right) for cell in [self._title, *self.cells]]


def table(rows: Sequence[Row], tags: Sequence[str], width: int) -> list[str]:
    whole, own, bare = _ever_shorter_names(rows)
    columns = [
        _Column("status", [row.status for row in rows]),
        _Column("age", [_age(row.age) for row in rows], right=True),
        _Column("step", ["" if row.step is None else str(row.step) for row in rows], right=True),
    ]
    room = width - min(_NARROWEST_NAME, _widest(["run", *bare]))
    tags_below = _place([_tag_column(rows, tag) for tag in tags], columns, room)
    hparams_below = _place(_hparam_columns(rows), columns, room)
    name_width = max(width - _room_for(columns), 3)
    names = next((each for each in (whole, own) if _widest(each) <= name_width), bare)
    short = [shortened(name, name_width, head=0.35) for name in names]
    looks = [(name, repr(row.hparams)) for name, row in zip(short, rows, strict=True)]
    uses = Counter(looks)
    grid = zip(*(column.lines() for column in [_Column("run", short), *columns]), strict=True)
    header, *body = (_GAP.join(cells).rstrip() for cells in grid)
    lines, inner = [header], width - len(_INDENT)
    for index, row in enumerate(rows):
        below = [shortened(own[index], inner, head=0.2)] if uses[looks[index]] > 1 else []
        below += _wrapped(_pairs(tags_below, index), inner, len(tags))
        below += _wrapped(_pairs(hparams_below, index), inner, _LINES_OF_HPARAMS)
        below += map(printable, _alerts(row))
        lines += [body[index], *(_INDENT + line for line in below)]
    return [shortened(line, width) for line in lines]


def _place(wanted: Sequence[_Column], columns: list[_Column], room: int) -> list[_Column]:
    """Add to `columns` those that fit, and return the others."""
    left: list[_Column] = []
    for column in wanted:
        (columns if _room_for([*columns, column]) <= room else left).append(column)
    return left


def _room_for(columns: Sequence[_Column]) -> int:
    return sum(column.width + len(_GAP) for column in columns)


def _ever_shorter_names(rows: Sequence[Row]) -> list[list[str]]:
    """The names in full, without their common directory, and then without hyperparameters."""
    whole = [printable(row.name) for row in rows]
    shared = len(os.path.commonprefix([name.split("/")[:-1] for name in whole]))  # noqa: RUF071
    own = [name.split("/", shared)[-1] for name in whole]
    pairs = zip(own, rows, strict=True)
    return [whole, own, [_HPARAMS_IN_NAME.sub("", n) if row.hparams else n for n, row in pairs]]


def _widest(texts: Sequence[str]) -> int:
    return max(map(width_of, texts))


def _tag_column(rows: Sequence[Row], tag: str) -> _Column:
    trends = [row.trends.get(tag) for row in rows]
    values = [f"{trend.value:.4g}" if trend else "" for trend in trends]
    width = max(map(len, values))
    cells = [
        f"{value:>{width}} {sparkline(trend.history(SPARKLINE_WIDTH))}" if trend else ""
        for value, trend in zip(values, trends, strict=True)
    ]
    return _Column(printable(tag), cells)


def _hparam_columns(rows: Sequence[Row]) -> list[_Column]:
    sets = [flat(row.hparams) for row in rows]
    return [
        _Column(printable(name), [_value(each[name]) if name in each else "" for each in sets])
        for name in differing(sets)
    ]


def _value(value: Any) -> str:
    text = str(float(f"{value:.6g}")) if isinstance(value, float) else str(value)
    return shortened(printable(text) or "''", _WIDEST_VALUE, head=0.4)


def _age(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{int(seconds)}s"


def _pairs(columns: Sequence[_Column], index: int) -> list[str]:
    return [f"{each.header}={each.cells[index].lstrip()}" for each in columns if each.cells[index]]


def _wrapped(words: Sequence[str], width: int, most: int) -> list[str]:
    """The last line takes all that remains, and is cut off later."""
    lines: list[str] = []
    for word in words:
        if lines and (len(lines) == most or width_of(lines[-1] + _GAP + word) <= width):
            lines[-1] += _GAP + word
        else:
            lines.append(word)
    return lines


def _alerts(row: Row) -> Iterator[str]:
    if bad := row.not_finite():
        tag, trend = next(iter(bad.items()))
        others = f" (and {len(bad) - 1} more not finite)" if len(bad) > 1 else ""
        yield f"! {tag} is {trend.value} since step {trend.not_finite_since}{others}"
    if row.status == "failed":
        # The first line of a long message names the exception.
        message = [line.strip() for line in row.info.get("error", "").strip().split("\n")]
        yield from (f"! {line}" for line in message[:1] + message[1:][-1:] if line)
    if row.damage:
        yield f"! not all could be read (see tbwriter check): {row.damage[0].reason}"
