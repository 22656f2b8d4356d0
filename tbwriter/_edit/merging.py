"""Decide which steps of each tag each piece of a job gives to their merged copy.

A piece wins from its tag's lowest step to its highest. TensorBoard needs each tag's steps in order,
so an earlier piece that reaches beyond a later one is read again, in one more *round*.
"""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tbwriter._limits import HIGHEST_STEP, LOWEST_STEP


class Span(NamedTuple):
    """Steps from `low` to `high`, both included."""

    low: int
    high: int

    def joined(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))


ALL_STEPS, NO_STEPS = Span(LOWEST_STEP, HIGHEST_STEP), Span(1, 0)
Spans = Mapping[str, Span]  # by tag


class Turn(NamedTuple):
    """One pass over a piece.

    Attributes:
        spans: the steps to take of each tag; None for all.
        is_first: whether to take what has no step too, such as hyperparameters.
        shift: what to add to the steps.
    """

    piece: int
    spans: Spans | None = None
    is_first: bool = True
    shift: int = 0

    def span_of(self, tag: str) -> Span:
        return ALL_STEPS if self.spans is None else self.spans.get(tag, NO_STEPS)


def later_wins(pieces: Sequence[Spans]) -> Iterator[Turn]:
    shares: dict[str, list[tuple[Span, int]]] = defaultdict(list)
    for piece, spans in enumerate(pieces):
        for tag, span in spans.items():
            left = [(rest, owner) for old, owner in shares[tag] for rest in _without(old, span)]
            shares[tag] = [*left, (span, piece)]
    queues = {tag: deque(sorted(own)) for tag, own in shares.items()}
    for round_number in itertools.count():
        for piece in range(len(pieces)):
            due = {tag: q.popleft()[0] for tag, q in queues.items() if q and q[0][1] == piece}
            if due or not round_number:
                yield Turn(piece, due, is_first=not round_number)
        if not any(queues.values()):
            return


def one_after_another(pieces: Sequence[Spans]) -> Iterator[Turn]:
    """For steps that count seconds: each piece counts on from the last, as in a resumed run."""
    unused = 0
    for piece, spans in enumerate(pieces):
        shift = max(unused - min((span.low for span in spans.values()), default=unused), 0)
        unused = max([unused, *(span.high + shift + 1 for span in spans.values())])
        yield Turn(piece, shift=shift)


def _without(span: Span, other: Span) -> list[Span]:
    below = Span(span.low, min(span.high, other.low - 1))
    above = Span(max(span.low, other.high + 1), span.high)
    return [rest for rest in (below, above) if rest.low <= rest.high]
