"""Log whatever a framework reports: nested, of any kind, and on any device."""

from tbwriter._errors import for_each
from tbwriter._write.any_value import Metrics, add_any, leaves
from tbwriter._write.device_values import is_device_number
from tbwriter._write.tags import SCALARS
from tbwriter._write.writer import SummaryWriter, run_of


def log_metrics(writer: SummaryWriter, metrics: Metrics, step: int) -> None:
    """Log each leaf as `add_any` does. A bad one raises once the others are logged.

    Tensors of one number are passed on unread and together, so the writer decides when to fetch
    them, and does so in one transfer.
    """
    values, kind_of = dict(leaves(metrics)), run_of(writer).tags.kind_of
    tensors = {
        tag: value
        for tag, value in values.items()
        if is_device_number(value) and kind_of(tag) in (None, SCALARS)
    }

    def add(tag: str | None) -> None:
        if tag is not None:
            add_any(writer, tag, values[tag], step)
        elif tensors:
            writer.log(tensors, step)

    for_each([None, *(tag for tag in values if tag not in tensors)], add)
