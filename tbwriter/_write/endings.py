"""Tell how an attempt ended, from an exception or from the state of the ending process.

No hook is installed: the interpreter leaves an uncaught exception in `sys.last_value`.
"""

import signal
import sys
import traceback
from collections.abc import Hashable, Iterator
from types import CodeType, FrameType
from typing import NamedTuple

_LONGEST_TRACEBACK = 1 << 16  # characters
_LONGEST_ERROR = 2000
_NAMES = ("SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]  # that end jobs
_SIGNAL_CODES = range(129, 128 + 65)


class Ending(NamedTuple):
    status: str
    error: str = ""
    traceback: str = ""


FINISHED = Ending("finished")
INTERRUPTED = Ending("killed")


def ending_of(error: BaseException | None) -> Ending:
    if error is None or isinstance(error, GeneratorExit):
        return FINISHED
    if isinstance(error, SystemExit):
        if error.code is None or error.code == 0:
            return FINISHED
        killed = isinstance(error.code, int) and error.code in _SIGNAL_CODES
    else:
        killed = not isinstance(error, Exception)
    report = traceback.TracebackException.from_exception(error)
    # A syntax error begins with indented lines of source, and notes may follow the message.
    lines = [line for line in report.format_exception_only() if not line.startswith(" ")]
    summary = _shortened("".join(lines[:1]).strip(), _LONGEST_ERROR)
    whole = _shortened("".join(report.format()), _LONGEST_TRACEBACK)
    return Ending("killed" if killed else "failed", summary, whole)


def uncaught_exception() -> BaseException | None:
    """The exception that is ending the program, if one is."""
    error = getattr(sys, "last_value", None)
    if error is None or error.__traceback__ is None or hasattr(sys, "ps1"):  # a prompt goes on
        return None
    # Test runners and debuggers leave exceptions there too, which they caught on the way up.
    return error if error.__traceback__.tb_frame.f_back is None else None


def ending_of_child() -> Ending | None:
    """In a `multiprocessing` child whose target has ended, what its exit code says.

    `multiprocessing` catches the target's exception, and keeps only the code, in a local variable.
    """
    for frame in _stack():
        module = frame.f_globals.get("__name__")
        if (module, frame.f_code.co_name) == ("multiprocessing.process", "_bootstrap"):
            if (code := frame.f_locals.get("exitcode")) is None:
                return None
            status = "killed" if code in _SIGNAL_CODES else "failed"
            return Ending(status, f"the process ended with exit code {code}") if code else FINISHED
    return None


def identity(error: BaseException) -> Hashable:
    """Recognises an exception later without keeping its frames, and their tensors, alive."""
    origin = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)][-1:]
    return id(error), type(error), *origin


def with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception, and those during whose handling it was raised."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def running_handlers() -> dict[int, CodeType]:
    """The handlers that have called us, by signal."""
    handlers = {n: h for n in _SIGNALS if callable(h := signal.getsignal(n))}
    codes = {n: getattr(getattr(h, "func", h), "__code__", None) for n, h in handlers.items()}
    callers = {frame.f_code for frame in _stack()} if any(codes.values()) else set()
    return {number: code for number, code in codes.items() if code is not None and code in callers}


def is_being_preempted() -> bool:
    """Whether we are called by the handler of SIGTERM, or by another one that exits."""
    return any(
        number == signal.SIGTERM or not {"exit", "SystemExit"}.isdisjoint(code.co_names)
        for number, code in running_handlers().items()
    )


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame is not None:
        yield frame
        frame = frame.f_back


def _shortened(text: str, most: int) -> str:
    text = text.encode(errors="backslashreplace").decode()
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most} characters left out]\n{text[-most // 2 :]}"
