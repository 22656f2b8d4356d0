"""The `tags` argument: a name, a glob, or a list of them."""

import fnmatch
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property

from tbwriter._errors import BadTypeError
from tbwriter._values import one_or_many

Tags = str | Iterable[str] | None
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class TagFilter:
    """Selects the tags in `names`, or all if that is None, and those that match one of `globs`."""

    names: frozenset[str] | None = None
    globs: tuple[str, ...] = ()

    @classmethod
    def of(cls, tags: Tags) -> "TagFilter":
        """Each pattern counts as a name, and also as a glob if it looks like one."""
        if tags is None:
            return cls()
        patterns = one_or_many(tags)
        texts = [pattern for pattern in patterns if isinstance(pattern, str)]
        if len(texts) < len(patterns):
            raise BadTypeError(f"tags must be a name, a glob or a list of them, not {tags!r}")
        return cls(frozenset(texts), tuple(filter(_WILDCARD.search, texts)))

    def among(self, tags: Container[str]) -> "TagFilter":
        """The filter for a run with these tags. A pattern that is one of them is not a glob."""
        globs = tuple(glob for glob in self.globs if glob not in tags)
        return self if globs == self.globs else TagFilter(self.names, globs)

    def names_exactly(self, tag: str) -> bool:
        return self.names is None or tag in self.names

    def selects(self, tag: str) -> bool:
        return self.names_exactly(tag) or bool(self.globs and self._any_glob.match(tag))

    @cached_property
    def _any_glob(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.globs)))


def matches_any(pattern: str, tags: Iterable[str]) -> bool:
    """Whether a name or a glob selects at least one of the tags."""
    return any(map(TagFilter.of(pattern).selects, tags))
