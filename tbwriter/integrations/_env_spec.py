"""The arguments from which `gymnasium.make(env.spec)` builds a wrapper again."""

from typing import Any


class SharedArguments(dict[str, Any]):
    """Each outer wrapper makes a deep copy of the spec. A copied writer would count on its own."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "SharedArguments":
        return SharedArguments(self)
