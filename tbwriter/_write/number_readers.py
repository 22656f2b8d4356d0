"""How the fast paths get the number of a value, by its type.

A type is learned when the careful path first meets it. A reader raises a built-in error where it
must not read, such as on a device, and the call then takes the careful path.
"""

from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from typing import Any

from tbwriter._values import PLAIN_NUMBERS, as_number
from tbwriter._write.device_values import is_foreign_array
from tbwriter._write.frameworks import Framework, framework_of, is_plain_tensor, needs_every_rank

_Readers = dict[type, Callable[[Any], Any]]

_PLAIN: _Readers = {kind: int if issubclass(kind, Integral) else float for kind in PLAIN_NUMBERS}


class NumberReaders:
    """The readers of one writer.

    Attributes:
        on_host: they make no transfer from JAX's or torch's devices.
        for_one: for a call of one value. They wait for a device if the writer does.
    """

    def __init__(self, *, waits: bool, discards: bool) -> None:
        self.on_host, self.for_one = dict(_PLAIN), dict(_PLAIN)
        self._waits, self._discards = waits, discards
        self._met: set[type] = {*_PLAIN, type(None)}

    def read_all(self, values: Iterable[Any]) -> list[Any]:
        readers = self.on_host
        return [readers[type(value)](value) for value in values]

    def meet(self, values: Iterable[Any]) -> None:
        for value in values:
            if type(value) not in self._met:
                self._met.add(type(value))
                if not (needs_every_rank(value) or (self._discards and is_foreign_array(value))):
                    self._learn(value)

    def _learn(self, value: Any) -> None:
        kind, framework = type(value), framework_of(value)
        on_host: Callable[[Any], Any]
        anywhere: Callable[[Any], Any] = _number_of
        if is_plain_tensor(value):
            on_host, anywhere = _item_if_on_cpu, kind.item
        elif framework is not None:
            on_host = partial(_item_in_place, framework, self._waits)
        else:
            on_host = anywhere
        self.on_host[kind], self.for_one[kind] = on_host, anywhere if self._waits else on_host


def _number_of(value: Any) -> int | float:
    return as_number(value, "a value")  # the careful path will name it


def _item_if_on_cpu(tensor: Any) -> Any:
    if not tensor.is_cpu:
        raise KeyError(tensor.device)
    return tensor.item()


def _item_in_place(framework: Framework, wait: bool, value: Any) -> Any:
    if (arrays := framework.read_in_place((value,), wait=wait)) is None:
        raise KeyError(framework)
    return arrays[0].item()
