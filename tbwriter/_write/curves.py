"""`add_scalars`: one tag, with a sub-run for each curve."""

from collections.abc import Callable, Mapping
from time import time
from typing import Any

from tbwriter._errors import BadTypeError, for_each
from tbwriter._signals import reraise_interrupt
from tbwriter._values import as_tag, brief, flatten
from tbwriter._write.scalars import NOT_FAST, Scalars, check_moment, plain_time
from tbwriter._write.sub_runs import check_sub_run_name


class Curves:
    """The curves of one run's charts."""

    def __init__(self, scalars: Scalars) -> None:
        self._own = scalars
        self._charts: dict[str, dict[Any, Scalars]] = {}  # by tag, and by a flat mapping's key

    def add_quickly(self, tag: str, values: Any, step: Any, walltime: Any) -> bool:
        """Log numbers that are on the host to known curves. Says whether that was the case."""
        if type(values) is not dict:
            return False
        readers, points, due = self._own.number_readers.on_host, [], False
        try:
            chart, now = self._charts[tag], time() if walltime is None else plain_time(walltime)
            if type(step) is not int:
                step = 0 if step is None else int(readers[type(step)](step))
            for key, value in values.items():
                if type(value) is not float:
                    value = readers[type(value)](value)
                scalars = chart[key]
                due = due or len(scalars.rows) >= scalars.machine.limit
                points.append((scalars, scalars.pack(now, step, scalars.ids[tag], value)))
        except NOT_FAST as error:
            reraise_interrupt(error)
            return False
        if due:
            for_each(points, _append_and_attend)
        else:
            for scalars, row in points:
                scalars.rows.append(row)
        return bool(points)

    def add(
        self, tag: str, values: Any, step: Any, walltime: Any, sub_run: Callable[[str], Any]
    ) -> None:
        """Log by the careful path. `sub_run` gives the `RunWriter` of a name."""
        tag = as_tag(tag)
        _, walltime = check_moment(tag, 0, walltime)
        leaves = leaves_of(values, "tag_scalar_dict")
        names = [check_sub_run_name(f"{tag.replace('/', '_')}_{key}") for key in leaves]
        numbers, step = self._own.take(list(leaves), leaves.values(), step, name=repr(tag))
        for_each(
            zip(names, numbers, strict=True),
            lambda curve: sub_run(curve[0]).scalars.add_taken(tag, curve[1], step, walltime),
        )
        if type(values) is dict and not any(isinstance(v, Mapping) for v in values.values()):
            curves = (sub_run(name).scalars for name in names)
            if len(names) == len(values):  # unless two keys, such as 1 and "1", share a curve
                self._charts.setdefault(tag, {}).update(zip(values, curves, strict=True))


def _append_and_attend(point: tuple[Scalars, bytes]) -> None:
    scalars, row = point
    scalars.rows.append(row)
    if len(scalars.rows) > scalars.machine.limit:
        scalars.buffer.attend()


def leaves_of(values: Any, argument: str) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise BadTypeError(f"{argument} must be a mapping, not {brief(values)}")
    return {as_tag(tag): value for tag, value in flatten(values)}
