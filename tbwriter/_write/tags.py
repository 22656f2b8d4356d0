"""What a run's writer remembers about its tags."""

import math
from collections.abc import Callable, Iterable

from tbwriter._errors import BadValueError

SCALARS = "scalars"
_FLOAT32_LIMIT = 2.0**128 - 2.0**103  # from here on, a number rounds to infinity


class TagBook:
    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}  # a kind is the name of a TensorBoard plugin
        self._overflowed: set[str] = set()

    def kind_of(self, tag: str) -> str | None:
        return self._kinds.get(tag)

    def claim(self, claims: Iterable[tuple[str, str]]) -> None:
        """Tie each tag to its kind, or none of them. TensorBoard breaks on a tag of two kinds."""
        new: dict[str, str] = {}
        for tag, kind in claims:
            known = self._kinds.get(tag) or new.setdefault(tag, kind)
            if known != kind:
                raise BadValueError(
                    f"the tag {tag!r} holds {known} and cannot take {kind} too; use another tag"
                )
        self._kinds.update(new)

    def narrow(self, tag: str, number: float, warn: Callable[[str], None], *, kept: bool) -> float:
        """Bring a number into float32's range. `kept` says that its float64 is stored too."""
        if not _FLOAT32_LIMIT <= abs(number) < math.inf:
            return number
        if tag not in self._overflowed:
            self._overflowed.add(tag)
            fate = (
                "TensorBoard shows it as infinite"
                if kept
                else "it is logged as infinite; double_precision=True would keep it for read_tb"
            )
            warn(f"the value {number!r} of {tag!r} is too large for float32: {fate}")
        return math.copysign(math.inf, number)
