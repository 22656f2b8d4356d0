"""The arguments from which `gymnasium.make(env.spec)` builds a wrapper again."""

from typing import Any


class SharedArguments(dict[str, Any]):
    """Arguments whose deep copy shares their values.

    Each outer wrapper makes a deep copy of the spec, and a copied writer would count on its own.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> "SharedArguments":
        return SharedArguments(self)
