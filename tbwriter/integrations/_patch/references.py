"""Put one class in the place of another that a program has begun to use."""

import gc
from collections.abc import Iterator
from typing import Any


def replace_class(original: Any, ours: type) -> None:
    """Every new instance will be one of ours, and every old one will pass for one.

    | What has the original | What happens |
    |---|---|
    | a module's variable | It is rebound. |
    | a subclass | It now derives from ours. |
    | an instance, also of a subclass | It keeps the original's methods, in front of ours. |
    | anything else, such as a `partial` | Calling the original gives one of ours. |
    """
    holders = gc.get_referrers(original, *_descendants(original))
    for subclass in original.__subclasses__():
        subclass.__bases__ = tuple(ours if b is original else b for b in subclass.__bases__)
    earlier = _class_like(original, (original, ours), __repr__=original.__repr__)
    for holder in holders:
        kind = type(holder)
        if kind is dict and "__builtins__" in holder:
            holder.update({name: ours for name, value in list(holder.items()) if value is original})
        elif kind is original:
            holder.__class__ = earlier
        elif issubclass(kind, ours):
            holder.__class__ = _class_like(kind, (kind, earlier))

    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        return ours(*args, **kwargs) if cls is original else object.__new__(cls)

    original.__new__ = staticmethod(new)


def _descendants(cls: Any) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _descendants(subclass)


def _class_like(model: type, bases: tuple[type, ...], **members: Any) -> type:
    return type(model.__name__, bases, {"__module__": model.__module__, **members})
