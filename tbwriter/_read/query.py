"""What a reader is asked for, as one value that passes unchanged through every layer."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from tbwriter._errors import check_choice
from tbwriter._read.tag_filter import TagFilter, Tags

Purge = Literal["marked", "never", "rewind"]


@dataclass(frozen=True)
class Query:
    tags: TagFilter = field(default_factory=TagFilter)
    purge: Purge = "marked"

    @classmethod
    def of(cls, tags: Tags = None, purge: Purge = "marked") -> "Query":
        """Check a user's arguments."""
        check_choice("purge", purge, get_args(Purge))
        return cls(TagFilter.of(tags), purge)
