"""The `tags` argument: a name, a glob, or a list of them."""

from collections.abc import Container, Iterable
from fnmatch import fnmatchcase

from tbwriter._errors import BadTypeError

Tags = str | Iterable[str] | None


class TagFilter:
    def __init__(self, tags: Tags) -> None:
        if tags is None:
            self.patterns = None
            return
        self.patterns = (
            list(tags) if isinstance(tags, Iterable) and not isinstance(tags, str) else [tags]
        )
        if not all(isinstance(pattern, str) for pattern in self.patterns):
            raise BadTypeError(f"tags must be a name, a glob or a list of them, not {tags!r}")

    def selects(self, tag: str, all_tags: Container[str] = ()) -> bool:
        """Whether to read `tag`. A pattern that is itself among `all_tags` is not a glob."""
        return self.patterns is None or any(
            pattern == tag or (pattern not in all_tags and fnmatchcase(tag, pattern))
            for pattern in self.patterns
        )
