"""Give tags their ids, and pack checked values into rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tbwriter._errors import warn
from tbwriter._format.arrays import Array
from tbwriter._format.scalar_encoder import RowEncoder, Style
from tbwriter._format.scalar_rows import pack_ids, pack_rows, row_format
from tbwriter._write.destination import Notify
from tbwriter._write.tags import SCALARS, TagBook


class Layout(NamedTuple):
    """How to pack the row of some tags: `pack(walltime, step, ids, *numbers)`."""

    tags: tuple[str, ...]
    ids: bytes
    pack: Callable[..., bytes]


class RowPacker:
    """The rows of one style.

    Attributes:
        ids: the encoder's id of each tag that was claimed.
    """

    def __init__(self, encoder: RowEncoder, book: TagBook, style: Style) -> None:
        self.ids: dict[str, int] = {}
        self.double = style is Style.DOUBLE
        self._encoder, self._book, self._style = encoder, book, style

    def claim(self, tags: Sequence[str]) -> None:
        """Tie valid tags to scalars, all or none."""
        if new := [tag for tag in tags if tag not in self.ids]:
            self._book.claim((tag, SCALARS) for tag in new)
            for tag in new:
                self.ids[tag] = self._encoder.add_tag(tag, self._style)

    def layout(self, tags: tuple[str, ...]) -> Layout:
        self.claim(tags)
        ids = pack_ids([self.ids[tag] for tag in tags])
        return Layout(tags, ids, row_format(len(tags), self.double).pack)

    def row(
        self, layout: Layout, numbers: Sequence[Any], step: int, time: float, notify: Notify = warn
    ) -> bytes:
        """`notify` is told of a number that is too large for float32."""
        doubles = numbers if self.double else ()
        if not all(-3e38 < number < 3e38 for number in numbers):
            numbers = [
                self._book.narrow(tag, number, notify, kept=self.double)
                for tag, number in zip(layout.tags, numbers, strict=True)
            ]
        return layout.pack(time, step, layout.ids, *numbers, *doubles)

    def rows(
        self,
        tags: tuple[str, ...],
        columns: Sequence[Array],
        steps: Array,
        times: Array | float,
        notify: Notify = warn,
    ) -> list[bytes]:
        """A row for each step, from a column for each tag."""
        narrow = [self.narrowed(*pair, notify) for pair in zip(tags, columns, strict=True)]
        doubles = np.array(columns, np.float64).T if self.double else None
        return pack_rows(times, steps, self.layout(tags).ids, np.array(narrow).T, doubles)

    def narrowed(self, tag: str, column: Array, notify: Notify = warn) -> Array:
        """A column as float32."""
        if column.dtype == np.float32:
            return column
        with np.errstate(over="ignore", invalid="ignore"):
            narrow = column.astype(np.float32)
        infinite = column[np.isinf(narrow)]
        for too_large in infinite[np.isfinite(infinite)][:1]:
            self._book.narrow(tag, float(too_large), notify, kept=self.double)
        return narrow
